//! A real HTTP server whose answers the test controls.

use std::{collections::VecDeque, path::Path, sync::Arc};

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs},
};

type Rule = Box<dyn Fn(&str) -> u16 + Send>;

#[derive(Clone, Default)]
pub(crate) struct Receiver {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, String)>>>,
    answers: Arc<Mutex<VecDeque<Response>>>,
    rule: Arc<Mutex<Option<Rule>>>,
}

impl Receiver {
    pub(crate) async fn start() -> Self {
        let (receiver, listen) = Self::not_yet_listening();
        listen();
        receiver
    }

    /// It refuses connections until the function is called.
    pub(crate) fn not_yet_listening() -> (Self, impl FnOnce()) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let receiver =
            Self { url: format!("http://{}/hook", socket.local_addr().unwrap()), ..Self::default() };
        let router = Router::new()
            .route("/hook", post(Self::receive))
            .route("/hook/{*rest}", post(Self::receive))
            .layer(DefaultBodyLimit::disable())
            .with_state(receiver.clone());
        (receiver, || drop(tokio::spawn(axum::serve(socket.listen(128).unwrap(), router).into_future())))
    }

    /// Gives it a second URL, with a certificate from a new authority whose own is written to a file.
    pub(crate) async fn behind_tls(&self, ca_file: &Path) -> String {
        let (acceptor, listener) =
            (Self::tls_acceptor(ca_file), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let (url, plain) = (format!("https://{}/hook", listener.local_addr().unwrap()), self.url.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let Ok(mut secure) = acceptor.accept(socket).await else { continue };
                let mut plain = TcpStream::connect(plain.split('/').nth(2).unwrap()).await.unwrap();
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut secure, &mut plain).await });
            }
        });
        url
    }

    /// For 127.0.0.1, with a certificate from a new authority whose own is written to a file.
    pub(crate) fn tls_acceptor(ca_file: &Path) -> TlsAcceptor {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        std::fs::write(ca_file, authority.pem()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config =
            config.with_single_cert(vec![certificate.into()], key.serialize_der().try_into().unwrap());
        TlsAcceptor::from(Arc::new(config.unwrap()))
    }

    /// Queues an answer. With none queued, it answers 200.
    pub(crate) fn answer(&self, answer: impl IntoResponse) {
        self.answers.lock().push_back(answer.into_response());
    }

    /// From now on gives each body the status that this says, unless an answer is queued.
    pub(crate) fn judge(&self, rule: impl Fn(&str) -> u16 + Send + 'static) {
        *self.rule.lock() = Some(Box::new(rule));
    }

    pub(crate) fn requests(&self) -> Vec<(HeaderMap, String)> {
        self.requests.lock().clone()
    }

    pub(crate) fn bodies(&self) -> Vec<String> {
        self.requests().into_iter().map(|(_, body)| body).collect()
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        self.requests()
            .iter()
            .map(|(headers, _)| headers["idempotency-key"].to_str().unwrap().to_owned())
            .collect()
    }

    async fn receive(State(receiver): State<Self>, headers: HeaderMap, body: String) -> Response {
        let status = receiver.rule.lock().as_ref().map_or(200, |rule| rule(&body));
        receiver.requests.lock().push((headers, body));
        receiver.answers.lock().pop_front().unwrap_or(StatusCode::from_u16(status).unwrap().into_response())
    }
}
