//! The `migrate` command.

use clap::Args;
use ensue::Database;
use serde_json::json;

use crate::cli::{Program, Result, Setup};

#[derive(Args)]
pub(in crate::cli) struct MigrateArgs {
    /// Print the SQL that is still to run, and change nothing
    #[arg(long)]
    pub(super) print: bool,
}

impl MigrateArgs {
    pub(super) async fn perform<DB: Database>(
        self,
        mut setup: Setup,
        mut program: impl Program<DB>,
    ) -> Result {
        if self.print {
            let (builder, pool) = setup.inspect(&mut program).await?;
            let sql = builder.migration_sql().await;
            super::close(&pool).await;
            let sql = sql.map_err(|error| setup.locate(error))?;
            let text = if sql.is_empty() { "-- The tables are up to date." } else { sql.trim_end() };
            return setup.output.report(json!({ "sql": sql }), text);
        }
        let ensue = setup.build(&mut program).await?;
        let status = ensue.operator().status().await?;
        super::close(ensue.pool()).await;

        let observers = status.observers.iter().map(|observer| observer.name.as_str());
        let pollers = status.pollers.iter().map(|poller| poller.name.as_str());
        let schedules = status.schedules.iter().map(|schedule| schedule.name.as_str());
        let names: Vec<_> = observers.chain(pollers).chain(schedules).collect();
        let listed = if names.is_empty() { "nothing yet".to_owned() } else { names.join(", ") };
        let text = format!("The tables are up to date. Registered: {listed}.");
        setup.output.report(json!({ "registered": names }), text)
    }
}
