//! A program with a guard, which neither binary has.

use ensue::{
    Context, Database, Ensue, Failure, Handler, RecordedEvent,
    sqlx::{Postgres, Sqlite},
    testing::Testing,
};

use super::Project;

impl Project {
    /// Runs a program whose guard `no-overdraft` refuses every `account.withdrawn`, until it has nothing left to do. The
    /// program then stops, and the guard stays in force.
    pub(crate) async fn run_guard(&self, allows_unguarded: bool) {
        if self.is_postgres() {
            run::<Postgres>(&self.url, allows_unguarded).await;
        } else {
            run::<Sqlite>(&self.url, allows_unguarded).await;
        }
    }
}

async fn run<DB: Database>(url: &str, allows_unguarded: bool) {
    let guard = Handler::<DB>::new("no-overdraft").on_any(["account.withdrawn"], refuse::<DB>);
    let builder = Ensue::builder(DB::open(url).await.unwrap());
    let ensue = builder.handler(guard.guard().allow_unguarded(allows_unguarded)).build().await.unwrap();
    ensue.drain().await.unwrap();
    // A process signs off when its worker stops. Otherwise it would count as live until its heartbeat had lapsed.
    ensue.run_until(async {}).await;
    ensue.pool().close().await;
}

async fn refuse<DB: Database>(_: RecordedEvent, _: Context<'_, DB>) -> Result<(), Failure> {
    Err(Failure::permanent("the balance is too low"))
}
