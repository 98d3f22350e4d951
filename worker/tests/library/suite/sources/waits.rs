//! A source that keeps a poller waiting shows as that poller's trouble.

use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};

use super::*;

mod on_servers {
    use super::*;

    on_each_server![a_lock_and_a_silence_each_show_their_cause];

    async fn a_lock_and_a_silence_each_show_their_cause(world: World, mut source: Source) {
        let (other_world, mut other) = (world.another().await, Source::open(source.url.clone()).await);
        let locked = source.items(1).await.overlap(HOUR);
        source.sql("CREATE TABLE free (id integer PRIMARY KEY, updated_at STAMP)").await;
        let (url, is_silent) = relay(&source.url).await;
        let programs =
            [program(&world, locked).await, program(&other_world, source.poller("free").source(url)).await];
        let workers = programs.each_ref().map(Worker::start);
        for ensue in &programs {
            until(true, async || poller_status(ensue).await.swept_at.is_some()).await;
        }

        other.sql(source.pick(["", "BEGIN; LOCK TABLE items", "LOCK TABLES items WRITE"])).await;
        is_silent.send_replace(true);
        let trouble = async |ensue| poller_status(ensue).await.trouble.unwrap_or_default();
        until(true, async || trouble(&programs[0]).await.starts_with("`items` is locked (")).await;
        until(true, async || {
            trouble(&programs[1]).await.contains("cannot read its source: no answer has come")
        })
        .await;

        other.sql(source.pick(["", "COMMIT", "UNLOCK TABLES"])).await;
        is_silent.send_replace(false);
        for (ensue, worker) in programs.iter().zip(workers) {
            until("", async || trouble(ensue).await).await;
            worker.stop().await;
        }
    }
}

/// Gives a URL that leads to the same database, and a switch that holds back all that passes.
async fn relay(url: &str) -> (String, watch::Sender<bool>) {
    let server = url.split(['@', '/']).nth(3).unwrap().to_owned();
    let (listener, is_silent) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), watch::Sender::new(false));
    let (url, switch) =
        (url.replace(&server, &listener.local_addr().unwrap().to_string()), is_silent.subscribe());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, mut switch) = (TcpStream::connect(&server).await.unwrap(), switch.clone());
            tokio::spawn(async move {
                let mut copy = std::pin::pin!(tokio::io::copy_bidirectional(&mut near, &mut far));
                while switch.wait_for(|is_silent| !is_silent).await.is_ok() {
                    tokio::select! {
                        _ = &mut copy => return,
                        _ = switch.changed() => {}
                    }
                }
            });
        }
    });
    (url, is_silent)
}
