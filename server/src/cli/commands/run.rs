use std::net::SocketAddr;

use clap::{Args, ValueEnum};
use ensue::{Database, Operator};
use futures_util::FutureExt;
use serde_json::json;
use tokio::net::TcpListener;

use crate::{
    Access,
    cli::{
        Program, Result, Setup,
        stop::{self, Stop},
    },
    router,
};

#[derive(Args, Default)]
pub(in crate::cli) struct Run {
    /// Run one half, in place of both
    #[arg(long, value_name = "HALF")]
    only: Option<Half>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Half {
    Worker,
    Web,
}

impl Run {
    pub(super) async fn perform<DB: Database>(
        self,
        mut setup: Setup,
        mut program: impl Program<DB>,
    ) -> Result {
        let has_worker = self.only != Some(Half::Web);
        // First, so that a second copy that was started by mistake touches nothing.
        let listener = match self.only {
            Some(Half::Worker) => None,
            Some(Half::Web) | None => Some(listen(setup.listen).await?),
        };
        let ensue = setup.build(&mut program).await?;
        let stop = stop::on_signal()?;

        let address = listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let dashboard = address.map(|address| format!("http://{address}"));
        let text =
            dashboard.as_ref().map_or("The worker is running.".to_owned(), |url| format!("Dashboard: {url}"));
        setup.output.report(json!({ "dashboard": dashboard, "worker": has_worker }), text)?;

        if let Some(listener) = listener {
            tokio::spawn(serve(listener, ensue.operator(), stop.clone()));
        }
        let worker = has_worker.then(|| tokio::spawn(ensue.run_until(stop.clone().cancelled_owned())));
        let work = async {
            let _stop_if_it_panics = stop.drop_guard_ref();
            match worker {
                Some(worker) => worker.await,
                None => stop.cancelled().map(Ok).await,
            }
        };
        let beside = async {
            let outcome = stop.run_until_cancelled(program.beside(&ensue)).await;
            outcome.transpose().inspect_err(|_| stop.cancel())
        };
        let (worked, beside) = tokio::join!(work, beside);
        super::close(&ensue).await;
        worked.map_err(|error| format!("the worker ended: {error}"))?;
        beside.map(drop)
    }
}

async fn listen(address: SocketAddr) -> Result<TcpListener, String> {
    let listener = TcpListener::bind(address).await;
    listener
        .map_err(|error| format!("cannot listen on {address}: {error}; choose another address with --listen"))
}

/// Nothing waits for it: an open page always has a response under way, and an action is one transaction.
async fn serve(listener: TcpListener, operator: Operator, stop: Stop) -> std::io::Result<()> {
    let service = router(operator, Access::loopback()).into_make_service_with_connect_info::<SocketAddr>();
    axum::serve(listener, service).with_graceful_shutdown(stop.cancelled_owned()).await
}
