//! A proxy from a loopback address to a Unix socket, whose connections can be cut.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Result;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream, UnixStream},
    sync::watch,
    task::JoinHandle,
};

pub(super) struct Link {
    pub(super) address: SocketAddr,
    target: PathBuf,
    cuts: watch::Sender<Cut>,
    accepting: JoinHandle<()>,
    /// A bound socket that keeps the port while nothing listens on it.
    _reservation: TcpSocket,
}

/// An order to cut connections. They forward nothing more, and are closed after the silence.
#[derive(Clone, Copy, Default)]
struct Cut {
    silence: Duration,
    /// One connection in so many is cut, and the others go on.
    one_in: u64,
}

impl Link {
    pub(super) fn to(target: PathBuf) -> Result<Self> {
        let reservation = bound(([127, 0, 0, 1], 0).into())?;
        let (address, cuts) = (reservation.local_addr()?, watch::Sender::default());
        let accepting = tokio::spawn(accept(bound(address)?.listen(512)?, target.clone(), cuts.clone()));
        Ok(Self { address, target, cuts, accepting, _reservation: reservation })
    }

    pub(super) fn cut(&self, one_in: u64, silence: Duration) {
        self.cuts.send_replace(Cut { silence, one_in });
    }

    /// Refuses all connections for as long as `meanwhile` takes.
    pub(super) async fn down<T>(&mut self, meanwhile: impl Future<Output = Result<T>>) -> Result<T> {
        self.close().await;
        let outcome = meanwhile.await;
        self.open_to(self.target.clone())?;
        outcome
    }

    /// Ends all connections, and refuses new ones.
    pub(super) async fn close(&mut self) {
        self.accepting.abort();
        let _ = (&mut self.accepting).await;
        self.cut(1, Duration::ZERO);
        // Each connection holds a receiver of `cuts`, so this waits until all of them are closed.
        self.cuts.closed().await;
    }

    /// Takes connections again after `close`.
    pub(super) fn open_to(&mut self, target: PathBuf) -> Result<()> {
        self.accepting =
            tokio::spawn(accept(bound(self.address)?.listen(512)?, target.clone(), self.cuts.clone()));
        self.target = target;
        Ok(())
    }
}

fn bound(address: SocketAddr) -> Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn accept(listener: TcpListener, target: PathBuf, cuts: watch::Sender<Cut>) {
    for number in 0.. {
        if let Ok((client, _)) = listener.accept().await {
            tokio::spawn(forward(client, target.clone(), number, cuts.subscribe()));
        }
    }
}

async fn forward(
    mut client: TcpStream,
    target: PathBuf,
    number: u64,
    mut cuts: watch::Receiver<Cut>,
) -> Result<()> {
    client.set_nodelay(true)?;
    let mut server = UnixStream::connect(target).await?;
    let own_cut = async {
        loop {
            cuts.changed().await?;
            let cut = *cuts.borrow_and_update();
            if number.is_multiple_of(cut.one_in) {
                return anyhow::Ok(cut);
            }
        }
    };
    let cut = tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => return Ok(()),
        cut = own_cut => cut?,
    };
    tokio::time::sleep(cut.silence).await;
    Ok(())
}
