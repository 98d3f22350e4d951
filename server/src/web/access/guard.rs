//! The two layers that guard the routes. One checks where a request comes from, and the other who sent it.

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

use super::{Access, AccessMode, AccessState, Identity, Role, header, sessions::Unknowable, sign_in, site};
use crate::web::{api, metrics, mount::BasePath, problem::Problem};

/// Someone whom [`authorise`] has let through. A route's handler needs one to act through the `Operator`.
#[derive(Clone)]
pub(in crate::web) struct Visitor {
    /// The name of the user or token. With loopback access, nobody has a name.
    name: Option<String>,
    role: Role,
    is_signed_in: bool,
}

/// What a request needs its sender's role to allow.
#[derive(Clone, Copy)]
enum Permission {
    AnyRole,
    Read,
    Publish,
    Act,
    Erase,
}

/// The kind of client that sent a request, which decides the form of a refusal.
#[derive(PartialEq)]
enum ClientKind {
    Browser,
    /// A page that calls a server function.
    Script,
    Program,
}

/// Refuses other machines and other sites, and notes where the router is mounted.
pub(in crate::web) async fn admit(State(access): State<Access>, request: Request, next: Next) -> Response {
    let (mut request, body) = request.into_parts();
    let machine =
        if matches!(access.mode(), AccessMode::Loopback) { site::check_loopback(&request) } else { Ok(()) };
    if let Err(reason) = machine.and_then(|()| site::check_same_site(&request)) {
        return ClientKind::of(&request).refuse(StatusCode::FORBIDDEN, reason);
    }
    match BasePath::of(&request) {
        Ok(base) => request.extensions.insert(base),
        Err(reason) => return ClientKind::of(&request).refuse(StatusCode::BAD_REQUEST, reason),
    };
    next.run(Request::from_parts(request, body)).await
}

/// Refuses a request whose sender is unknown, or has a role that does not allow it.
pub(in crate::web) async fn authorise(
    State(AccessState { access, database }): State<AccessState>,
    Extension(BasePath(base)): Extension<BasePath>,
    request: Request,
    next: Next,
) -> Response {
    let (mut request, body) = request.into_parts();
    let visitor = match Visitor::of(&request, &access, &database).await {
        Ok(Some(visitor)) => visitor,
        Ok(None) => return refuse_stranger(&request, &access, &base),
        Err(Unknowable) => {
            let reason = "The database does not answer, so your session cannot be checked. Try again.";
            return ClientKind::of(&request).refuse(StatusCode::SERVICE_UNAVAILABLE, reason);
        }
    };
    if let Err(reason) = Permission::of(&request).check(visitor.role) {
        if visitor.is_signed_in
            && request.method == Method::GET
            && ClientKind::of(&request) == ClientKind::Browser
        {
            // This user may see no page, and so has no button to sign out with. The form lets them sign in as someone
            // else.
            let form = SignIn { base, refusal: Some(reason.to_owned()), ..SignIn::default() };
            return (StatusCode::FORBIDDEN, sign_in::page(form)).into_response();
        }
        return ClientKind::of(&request).refuse(StatusCode::FORBIDDEN, reason);
    }
    request.extensions.insert(visitor);
    next.run(Request::from_parts(request, body)).await
}

fn refuse_stranger(request: &Parts, access: &Access, base: &str) -> Response {
    let client = ClientKind::of(request);
    let reason = match (access.authenticator(), &client) {
        (None, _) => "Sign in to the application that this is a part of.",
        (Some(_), ClientKind::Browser) => {
            let page = request.uri.path_and_query().filter(|_| request.method == Method::GET);
            return Redirect::to(&SignIn::address(base, page.map_or("/", |page| page.as_str())))
                .into_response();
        }
        (Some(_), ClientKind::Script) => ensue_app::SIGNED_OUT,
        (Some(authenticator), ClientKind::Program) if authenticator.credentials.is_generated => {
            "Send this server's token, as `Authorization: Bearer TOKEN`. The command `dashboard --token` prints it, \
             and it changes at each start. For one that lasts, add a [tokens.NAME] section to the config."
        }
        (Some(_), ClientKind::Program) if request.headers.contains_key("authorization") => {
            "This server has no such token. Send one from its config, as `Authorization: Bearer TOKEN`."
        }
        (Some(_), ClientKind::Program) => "Send a token, as `Authorization: Bearer TOKEN`, or sign in.",
    };
    client.refuse(StatusCode::UNAUTHORIZED, reason)
}

impl Visitor {
    /// Returns an operator whose actions are recorded under this visitor's name and the interface, like
    /// `ada (dashboard)`.
    pub(in crate::web) fn operator_for(&self, operator: &Operator, interface: &str) -> Operator {
        operator.by(self.name.as_ref().map_or(interface.to_owned(), |name| format!("{name} ({interface})")))
    }

    pub(in crate::web) fn visit(&self, BasePath(base): BasePath) -> Visit {
        let user = self.name.clone().filter(|_| self.is_signed_in);
        Visit {
            base,
            user,
            may_act: self.is_operator(),
            may_erase: Permission::Erase.check(self.role).is_ok(),
        }
    }

    /// Returns whether the visitor may take an operator's actions.
    pub(in crate::web) fn is_operator(&self) -> bool {
        Permission::Act.check(self.role).is_ok()
    }

    async fn of(request: &Parts, access: &Access, database: &Operator) -> Result<Option<Self>, Unknowable> {
        let known =
            |is_signed_in| move |Identity { name, role }| Self { name: Some(name), role, is_signed_in };
        Ok(match access.mode() {
            AccessMode::Loopback => Some(Self { name: None, role: Role::Operator, is_signed_in: false }),
            AccessMode::Credentials(authenticator) => match authenticator.bearer(request) {
                Some(bearer) => Some(known(false)(bearer)),
                None => authenticator.user(database, request).await?.map(known(true)),
            },
            AccessMode::Host(identify) => identify(request).map(known(false)),
        })
    }
}

impl Permission {
    /// Returns the permission that a request needs. Whatever is not known to be harmless needs an operator, so a new
    /// route is safe before it is listed here.
    fn of(request: &Parts) -> Self {
        let path = request.uri.path();
        match (&request.method, path.strip_prefix(api::ROOT)) {
            (&Method::GET | &Method::HEAD, Some("/openapi.json")) => Self::AnyRole,
            (&Method::GET | &Method::HEAD, _) => Self::Read,
            (&Method::POST, Some("/events" | "/timers" | "/timers/cancel")) => Self::Publish,
            (_, Some(route)) if is_under(api::ERASURES, route) => Self::Erase,
            _ if is_under(paths::ERASURES, path) => Self::Erase,
            (&Method::POST, Some(route)) if is_wait(route) => Self::AnyRole,
            (&Method::POST, Some("/projections/preview")) => Self::Read,
            (&Method::POST, _) if is_under(paths::FUNCTIONS, path) && path != paths::PERFORM => Self::Read,
            (&Method::POST, _) if path == paths::EDITOR => Self::Read,
            _ => Self::Act,
        }
    }

    fn check(self, role: Role) -> Result<(), &'static str> {
        match (self, role) {
            (Self::Erase, Role::Viewer | Role::Publisher | Role::Operator) => {
                Err("Erasing or exporting a person's data needs the role eraser.")
            }
            (_, Role::Operator | Role::Eraser)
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

impl ClientKind {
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
            // This JSON has the shape of a server function's own error, which the page shows in place.
            Self::Script => (status, Json(json!({ "reason": reason.trim_end_matches('.') }))).into_response(),
            Self::Program => Problem::new(status, reason).into_response(),
        }
    }
}

/// Whether a path within the API is `/observers/{name}/wait`.
fn is_wait(route: &str) -> bool {
    let after_name = route.strip_prefix("/observers/").and_then(|rest| rest.split_once('/'));
    matches!(after_name, Some((_, "wait")))
}

fn is_under(folder: &str, path: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
