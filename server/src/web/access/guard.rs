//! The two layers that every request passes: where it comes from, and then whom.

use axum::{
    Extension, Json,
    extract::{Request, State},
    http::{Method, StatusCode, request::Parts},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use ensue::Operator;
use ensue_app::{SignIn, Visit, paths};
use serde_json::json;

use super::{Access, Identity, Role, Rule, header, sign_in, site};
use crate::web::{api, metrics, mount::Base, problem::Problem};

/// Whom [`authorise`] has let through. A handler cannot reach the operator without one.
#[derive(Clone)]
pub(in crate::web) struct Visitor {
    /// On loopback, nobody has one.
    name: Option<String>,
    role: Role,
    is_signed_in: bool,
}

#[derive(Clone, Copy)]
enum Need {
    AnyRole,
    Read,
    Publish,
    Act,
}

/// Who is asking, which decides the form of a refusal.
#[derive(PartialEq)]
enum Client {
    Browser,
    /// A page that calls a server function.
    Script,
    Program,
}

/// Refuses other machines and other sites, and notes where the router is mounted.
pub(in crate::web) async fn admit(State(access): State<Access>, request: Request, next: Next) -> Response {
    let (mut request, body) = request.into_parts();
    let machine = if matches!(access.0, Rule::Loopback) { site::check_loopback(&request) } else { Ok(()) };
    if let Err(reason) = machine.and_then(|()| site::check_same_site(&request)) {
        return Client::of(&request).refuse(StatusCode::FORBIDDEN, reason);
    }
    match Base::of(&request) {
        Ok(base) => request.extensions.insert(base),
        Err(reason) => return Client::of(&request).refuse(StatusCode::BAD_REQUEST, reason),
    };
    next.run(Request::from_parts(request, body)).await
}

/// Refuses strangers, and those whose role does not cover the request.
pub(in crate::web) async fn authorise(
    State(access): State<Access>,
    Extension(Base(base)): Extension<Base>,
    request: Request,
    next: Next,
) -> Response {
    let (mut request, body) = request.into_parts();
    let Some(visitor) = Visitor::of(&request, &access) else {
        return refuse_stranger(&request, &access, &base);
    };
    if let Err(reason) = Need::of(&request).check(visitor.role) {
        if visitor.is_signed_in && request.method == Method::GET && Client::of(&request) == Client::Browser {
            // They can see no page, and so no button to sign out with.
            let form = SignIn { base, refusal: Some(reason.to_owned()), ..SignIn::default() };
            return (StatusCode::FORBIDDEN, sign_in::page(form)).into_response();
        }
        return Client::of(&request).refuse(StatusCode::FORBIDDEN, reason);
    }
    request.extensions.insert(visitor);
    next.run(Request::from_parts(request, body)).await
}

fn refuse_stranger(request: &Parts, access: &Access, base: &str) -> Response {
    let client = Client::of(request);
    let reason = match (access.door(), &client) {
        (None, _) => "Sign in to the application that this is a part of.",
        (Some(_), Client::Browser) => {
            let page = request.uri.path_and_query().filter(|_| request.method == Method::GET);
            return Redirect::to(&SignIn::address(base, page.map_or("/", |page| page.as_str())))
                .into_response();
        }
        (Some(_), Client::Script) => ensue_app::SIGNED_OUT,
        (Some(door), Client::Program) if door.credentials.is_generated => {
            "Send this server's token, as `Authorization: Bearer TOKEN`. The command `dashboard --token` prints it, \
             and it changes at each start. For one that lasts, add a [tokens.NAME] section to the config."
        }
        (Some(_), Client::Program) if request.headers.contains_key("authorization") => {
            "This server has no such token. Send one from its config, as `Authorization: Bearer TOKEN`."
        }
        (Some(_), Client::Program) => "Send a token, as `Authorization: Bearer TOKEN`, or sign in.",
    };
    client.refuse(StatusCode::UNAUTHORIZED, reason)
}

impl Visitor {
    /// The operator, with its actions recorded like `ada (dashboard)`.
    pub(in crate::web) fn acting(&self, operator: &Operator, face: &str) -> Operator {
        operator.by(self.name.as_ref().map_or(face.to_owned(), |name| format!("{name} ({face})")))
    }

    pub(in crate::web) fn visit(&self, Base(base): Base) -> Visit {
        let user = self.name.clone().filter(|_| self.is_signed_in);
        Visit { base, user, may_act: Need::Act.check(self.role).is_ok() }
    }

    fn of(request: &Parts, access: &Access) -> Option<Self> {
        let known =
            |is_signed_in| move |Identity { name, role }| Self { name: Some(name), role, is_signed_in };
        match &access.0 {
            Rule::Loopback => Some(Self { name: None, role: Role::Operator, is_signed_in: false }),
            Rule::Credentials(door) => {
                door.bearer(request).map(known(false)).or_else(|| door.user(request).map(known(true)))
            }
            Rule::Host(identify) => identify(request).map(known(false)),
        }
    }
}

impl Need {
    /// Whatever is not known to be harmless needs an operator, so a new route is safe before it is listed here.
    fn of(request: &Parts) -> Self {
        let path = request.uri.path();
        match (&request.method, path.strip_prefix(api::ROOT)) {
            (&Method::GET | &Method::HEAD, Some("/openapi.json")) => Self::AnyRole,
            (&Method::GET | &Method::HEAD, _) => Self::Read,
            (&Method::POST, Some("/events")) => Self::Publish,
            (&Method::POST, _) if is_under(paths::FUNCTIONS, path) && path != paths::PERFORM => Self::Read,
            _ => Self::Act,
        }
    }

    fn check(self, role: Role) -> Result<(), &'static str> {
        match (self, role) {
            (_, Role::Operator)
            | (Self::AnyRole, _)
            | (Self::Read, Role::Viewer)
            | (Self::Publish, Role::Publisher) => Ok(()),
            (Self::Read, _) => {
                Err("A publisher may only publish. Reading needs the role viewer or operator.")
            }
            (Self::Publish, _) => {
                Err("A viewer may only read. Publishing needs the role publisher or operator.")
            }
            (Self::Act, _) => Err("Only an operator may do this."),
        }
    }
}

impl Client {
    fn of(request: &Parts) -> Self {
        let path = request.uri.path();
        let is_plain_form = header(request, "accept").is_some_and(|types| types.contains("text/html"));
        if is_under(api::ALL_VERSIONS, path) || [metrics::PATH, paths::LIVE].contains(&path) {
            Self::Program
        } else if is_under(paths::FUNCTIONS, path) && !is_plain_form {
            Self::Script
        } else {
            Self::Browser
        }
    }

    fn refuse(self, status: StatusCode, reason: &str) -> Response {
        match self {
            Self::Browser => (status, reason.to_owned()).into_response(),
            // The shape of a server function's own error, which the page shows in place.
            Self::Script => (status, Json(json!({ "reason": reason.trim_end_matches('.') }))).into_response(),
            Self::Program => Problem::new(status, reason).into_response(),
        }
    }
}

fn is_under(folder: &str, path: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
