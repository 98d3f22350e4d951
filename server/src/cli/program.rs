//! The trait through which a program adds its own code to the command line.

use ensue::{Builder, Database, Ensue, sqlx::Pool};

/// Any error. The command line prints it as one line.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What a program gives its [`CommandLine`](crate::CommandLine). The methods are called in this order.
#[expect(async_fn_in_trait, reason = "the command line runs on the main task, so nothing need be `Send`")]
pub trait Program<DB: Database> {
    /// Opens the pool.
    async fn open(&mut self, url: &str) -> Result<Pool<DB>, BoxError> {
        Ok(DB::open(url).await?)
    }

    /// Brings the program's own tables up to date. It is left out by the commands that only read, and where
    /// the config says `migrate = false`.
    async fn migrate(&mut self, _pool: &Pool<DB>) -> Result<(), BoxError> {
        Ok(())
    }

    /// Returns a builder with what the program declares. The config file's sections are added to that.
    async fn builder(&mut self, pool: Pool<DB>) -> Result<Builder<DB>, BoxError>;

    /// Does the program's own work during `run`. The future is dropped when `run` is told to stop, and its error stops
    /// `run`.
    async fn beside(&mut self, _ensue: &Ensue<DB>) -> Result<(), BoxError> {
        Ok(())
    }
}

/// A program that is only a function from pool to builder.
pub(super) struct BuilderFn<F>(pub(super) Option<F>);

impl<DB: Database, F: FnOnce(Pool<DB>) -> Builder<DB>> Program<DB> for BuilderFn<F> {
    async fn builder(&mut self, pool: Pool<DB>) -> Result<Builder<DB>, BoxError> {
        Ok(self.0.take().ok_or("a command builds its program only once")?(pool))
    }
}

/// A program with no code of its own, for either database. All that it runs comes from the config file.
impl<DB: Database> Program<DB> for () {
    async fn builder(&mut self, pool: Pool<DB>) -> Result<Builder<DB>, BoxError> {
        Ok(Ensue::builder(pool))
    }
}
