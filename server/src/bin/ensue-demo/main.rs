//! A small shop on Ensue's public API. Start reading at `builder`, below.

mod customers;
mod events;
mod gift_cards;
mod handlers;
mod reducers;
mod tables;
mod times;
mod warehouse;

use std::{mem, process::ExitCode};

use clap::Parser;
use ensue::{Backoff, Builder, Destination, Ensue, Handler, Poller, SequenceSink, sqlx::Pool};
use ensue_server::{BoxError, CommandLine, Program};
use tables::Tables;

/// A small shop on Ensue. With no command it invents customers, and serves the dashboard to watch them on.
#[derive(Parser)]
#[command(
    name = "ensue-demo",
    about = "A small shop on Ensue. With no command, it invents its own customers"
)]
struct Arguments {
    /// First delete the shop's tables and all that Ensue has stored
    #[arg(long)]
    reset: bool,

    #[command(flatten)]
    command_line: CommandLine,
}

struct Shop {
    reset: bool,
    invents_customers: bool,
    replay_rate: Option<u32>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { reset, command_line } = Arguments::parse();
    let shop = Shop { reset, invents_customers: !command_line.has_command(), replay_rate: None };
    command_line.named("ensue-demo").open_loopback().run_by_default().run_on_either(shop).await
}

impl<DB: Tables> Program<DB> for Shop {
    async fn migrate(&mut self, pool: &Pool<DB>) -> Result<(), BoxError> {
        if mem::take(&mut self.reset) {
            DB::reset(pool).await?;
        }
        DB::create(pool).await?;
        if self.invents_customers {
            // At this rate a replay takes some 15 seconds, which is slow enough to watch.
            self.replay_rate = Some((customers::invent_history(pool).await? / 15).try_into()?);
        }
        Ok(())
    }

    async fn builder(&mut self, pool: Pool<DB>) -> Result<Builder<DB>, BoxError> {
        if self.reset {
            return Err("--reset needs a command that migrates, such as `migrate`".into());
        }
        let warehouse = warehouse::open(pool.clone()).await?;
        if self.invents_customers {
            eprintln!("Warehouse: {warehouse}");
        }
        Ok(Ensue::builder(pool)
            .source("shop")
            .state(handlers::MailServer)
            .upcast(events::rename_stock_code())
            .handler(Handler::new("reserve-stock").on(handlers::reserve_stock))
            // A guest has given no address to send a receipt to.
            .handler(
                Handler::new("send-receipt").on(handlers::send_receipt).when("data.customer is not none"),
            )
            .handler(Handler::new("gift-card-balance").on(gift_cards::check_balance).guard())
            .reducer(reducers::invoices().replay_rate(self.replay_rate))
            .reducer(reducers::country_products().replay_rate(self.replay_rate))
            .reducer(reducers::customers_v1().replay_rate(self.replay_rate).hot_at_first())
            .reducer(reducers::customers_v2().replay_rate(self.replay_rate))
            .projection(reducers::revenue().replay_rate(self.replay_rate))
            .sink("customers", SequenceSink::new("customer-changes"))
            .destination(
                Destination::new("warehouse", warehouse)
                    .events(["shop.line_ordered"])
                    .backoff(Backoff::fixed(warehouse::OUTAGE / 2)),
            )
            .timer(times::abandoned_baskets())
            .schedule(times::sales_report())
            .poller(Poller::new("products").table("shop_products").watch(["name", "price"])))
    }

    async fn beside(&mut self, ensue: &Ensue<DB>) -> Result<(), BoxError> {
        if self.invents_customers {
            tokio::join!(
                customers::keep_shopping(ensue),
                customers::keep_browsing(ensue),
                customers::keep_using_gift_cards(ensue)
            );
        }
        Ok(())
    }
}
