//! Carries many calls at once over a client's two pipes, and notices a client that no longer works.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufRead, AsyncWrite, AsyncWriteExt, Lines},
    sync::{Semaphore, mpsc, watch},
};

use super::{
    ClientEnd,
    messages::{ClientReply, ClientRequest, Envelope, ReplyBody},
};

/// How long a client has to end a call's connection, once it has been told to cancel the call.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
/// A cancelled call keeps its thread until its code returns. Beyond this many, only a new process gets them back.
const MAX_STUCK_CALLS: usize = 50;

pub(crate) struct ClientLink {
    /// The permits for handlers' runs. The engine holds runs back, so that none spends its time-out in the client's queue.
    pub(crate) threads: Semaphore,
    /// The run that has this lock may write to SQLite. It holds the time for which runs have written since their last rest.
    pub(crate) sqlite_turn: tokio::sync::Mutex<Duration>,
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    /// The calls that the client has not finished, including those that nobody waits for any more.
    unfinished: Mutex<BTreeMap<u64, mpsc::UnboundedSender<ReplyBody>>>,
    next_id: AtomicU64,
    end: watch::Sender<Option<ClientEnd>>,
}

/// One run or fold in the client. It is cancelled if it is dropped unfinished.
pub(crate) struct Call<'a> {
    pub(crate) id: u64,
    link: &'a ClientLink,
    replies: mpsc::UnboundedReceiver<ReplyBody>,
    needs_cancel: bool,
}

impl ClientLink {
    pub(super) fn start(
        input: Lines<impl AsyncBufRead + Unpin + Send + 'static>,
        output: impl AsyncWrite + Unpin + Send + 'static,
        threads: usize,
    ) -> Arc<Self> {
        let (outgoing, lines) = mpsc::unbounded_channel();
        let link = Arc::new(Self {
            threads: Semaphore::new(threads),
            sqlite_turn: tokio::sync::Mutex::default(),
            outgoing,
            unfinished: Mutex::default(),
            next_id: AtomicU64::new(1),
            end: watch::Sender::default(),
        });
        let own = link.clone();
        tokio::spawn(async move {
            own.end(tokio::select! {
                end = own.read(input) => end,
                () = write(lines, output) => ClientEnd::Gone,
            });
        });
        link
    }

    /// Makes a call, whose request the caller must then send.
    pub(crate) fn call(&self) -> Call<'_> {
        let (id, (sender, replies)) =
            (self.next_id.fetch_add(1, Ordering::Relaxed), mpsc::unbounded_channel());
        self.unfinished.lock().insert(id, sender);
        Call { id, link: self, replies, needs_cancel: true }
    }

    /// Returns the id of the oldest call that the client may still be working on.
    pub(crate) fn oldest_unfinished(&self) -> Option<u64> {
        self.unfinished.lock().keys().next().copied()
    }

    pub(super) async fn ended(&self) -> ClientEnd {
        let mut end = self.end.subscribe();
        end.wait_for(Option::is_some).await.ok().and_then(|end| end.clone()).unwrap_or(ClientEnd::Gone)
    }

    /// Ends the link, unless it has ended already. Calls that are under way then get no reply, so that the process ends
    /// with them still running, and the lanes count that as a crash.
    pub(crate) fn end(&self, end: ClientEnd) {
        self.end.send_modify(|first| _ = first.get_or_insert(end));
    }

    async fn read(&self, mut input: Lines<impl AsyncBufRead + Unpin>) -> ClientEnd {
        let broken =
            |cause: String| ClientEnd::Faulty(format!("the client has broken the protocol: {cause}"));
        loop {
            let ClientReply { id, body } = match input.next_line().await {
                Ok(None) => return ClientEnd::Gone,
                Err(error) => return broken(error.to_string()),
                Ok(Some(line)) => match serde_json::from_str(&line) {
                    Ok(reply) => reply,
                    // A client that dies may leave half a line.
                    Err(error) if error.is_eof() => return ClientEnd::Gone,
                    Err(error) => return broken(error.to_string()),
                },
            };
            let mut unfinished = self.unfinished.lock();
            let caller = if body.is_last() { unfinished.remove(&id) } else { unfinished.get(&id).cloned() };
            if let Some(caller) = caller {
                _ = caller.send(body);
            }
        }
    }
}

impl Call<'_> {
    pub(crate) fn send(&self, request: ClientRequest<'_>) {
        let mut line = serde_json::to_vec(&Envelope { id: self.id, request }).unwrap_or_default();
        line.push(b'\n');
        _ = self.link.outgoing.send(line);
    }

    pub(crate) async fn reply(&mut self) -> ReplyBody {
        let Some(reply) = self.replies.recv().await else { return std::future::pending().await };
        self.needs_cancel &= !reply.is_last();
        reply
    }

    /// Cancels a call that has outlived its time-out, and waits until the client has ended the call's connection.
    pub(crate) async fn cancel(mut self, name: &str) {
        self.send(ClientRequest::Cancel);
        self.needs_cancel = false;
        let confirmed = async { while matches!(self.reply().await, ReplyBody::Turn) {} };
        if tokio::time::timeout(CANCEL_TIMEOUT, confirmed).await.is_err() {
            let cause = format!("`{name}` has outlived its timeout, and the application does not stop it");
            return self.give_up(cause).await;
        }
        let stuck = self.link.unfinished.lock().values().filter(|caller| caller.is_closed()).count();
        if stuck >= MAX_STUCK_CALLS {
            self.give_up(format!(
                "{stuck} runs have outlived their timeouts and never returned, lately of `{name}`"
            ))
            .await
        }
    }

    /// Has the client ended, and waits for the process to follow.
    pub(crate) async fn give_up<T>(&self, cause: String) -> T {
        self.link.end(ClientEnd::Faulty(cause));
        std::future::pending().await
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if self.needs_cancel {
            self.send(ClientRequest::Cancel);
        }
    }
}

/// Writes lines until the pipe breaks. Lines that are waiting together go in one write.
async fn write(mut lines: mpsc::UnboundedReceiver<Vec<u8>>, mut output: impl AsyncWrite + Unpin) {
    let mut waiting = Vec::new();
    while lines.recv_many(&mut waiting, 64).await > 0 && output.write_all(&waiting.concat()).await.is_ok() {
        waiting.clear();
    }
}
