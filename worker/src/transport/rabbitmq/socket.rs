//! A connection on which all that arrives passes through [`frames`] before lapin reads it.
//!
//! lapin takes its socket's type from its runtime, so the socket comes with a runtime that is otherwise tokio's.

use std::{
    future::ready,
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use async_rs::{
    Runtime, Tokio,
    traits::Reactor,
    util::{DummyIO, RuntimeParts},
};
use futures_util::{AsyncRead, AsyncWrite, Stream};
use lapin::{
    AsyncTcpStream, Connection, ConnectionProperties,
    tcp::{AMQPUriTcpExt, OwnedTLSConfig},
    uri::AMQPUri,
};

use crate::transport::rabbitmq::frames;

pub(super) async fn connect(uri: AMQPUri, tls: OwnedTLSConfig) -> lapin::Result<Connection> {
    let (tokio, frame_max) = (Tokio::current(), Arc::new(OnceLock::new()));
    let runtime = Runtime::new(RuntimeParts::new(tokio.clone(), SocketReactor(tokio.clone())));
    let (plain, agreed) = (Runtime::new(tokio), frame_max.clone());
    let open = async move |uri: AMQPUri, _| {
        let stream = uri.connect_with_config_async(tls.as_ref(), &plain).await?;
        let (received, readable) = Default::default();
        Ok(AsyncTcpStream::Plain(Socket { stream, frame_max: frame_max.clone(), received, readable }))
    };
    let connection = Connection::connector(uri, runtime, open, ConnectionProperties::default()).await?;
    agreed.get_or_init(|| connection.configuration().frame_max() as usize);
    Ok(connection)
}

struct Socket {
    /// The TCP stream, with its TLS layer if it has one.
    stream: AsyncTcpStream<<Tokio as Reactor>::TcpStream>,
    /// The largest frame that was agreed with the broker. It is known once the login is over, and so before any message
    /// comes.
    frame_max: Arc<OnceLock<usize>>,
    /// The start of a frame that is not yet whole.
    received: Vec<u8>,
    /// The rewritten frames that lapin has not read yet.
    readable: Vec<u8>,
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, frame_max, received, readable } = self.get_mut();
        while readable.is_empty() {
            let count = ready!(Pin::new(&mut *stream).poll_read(context, buffer))?;
            if count == 0 {
                break;
            }
            received.extend(&buffer[..count]);
            let taken = frames::rewrite(received, frame_max.get().copied().unwrap_or(usize::MAX), readable);
            received.drain(..taken);
        }
        let count = readable.len().min(buffer.len());
        buffer[..count].copy_from_slice(readable.drain(..count).as_slice());
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(context)
    }
}

/// The reactor that gives lapin [`Socket`] as its type of socket. lapin asks it only for timers, because [`connect`]
/// opens the socket itself.
#[derive(Debug, Clone)]
struct SocketReactor(Tokio);

impl Reactor for SocketReactor {
    type TcpStream = Socket;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn register<H: Send + 'static>(
        &self,
        _: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<DummyIO, _>(io::ErrorKind::Unsupported.into())
    }

    fn tcp_connect_addr(&self, _: SocketAddr) -> impl Future<Output = io::Result<Socket>> + Send + 'static {
        ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
