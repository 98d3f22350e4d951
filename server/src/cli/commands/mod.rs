//! The commands. The doc comments on their arguments are the help.

mod alerts;
mod backfill;
mod check;
mod completions;
mod control;
mod dashboard;
mod erase;
mod events;
mod forget;
mod hash_password;
mod init;
mod journal;
mod migrate;
mod reducers;
mod run;
mod status;
mod timers;
mod transfer;
mod try_destination;
mod wait;

use clap::Subcommand;
use ensue::{
    Database, Ensue, Registration,
    testing::{self, Testing},
};
pub(super) use hash_password::hash_password;
pub(super) use init::init;

use super::{Output, Program, Result, Setup, output, setup::close};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write a commented starter config
    Init,
    /// Print the hash of a password, for a user in the config
    HashPassword,
    /// Print a script that completes these commands in a shell
    Completions(completions::CompletionsArgs),
    /// Print an address that signs in to a running dashboard whose config has no credentials
    Dashboard(dashboard::DashboardArgs),
    #[command(flatten)]
    OnDatabase(DatabaseCommand),
}

#[derive(Subcommand)]
pub(super) enum DatabaseCommand {
    /// Migrate, then run the worker and the dashboard
    Run(run::RunArgs),
    /// Test the config, the upcasts and every connection, print timer rules' delays and schedules' next times, and change nothing
    Check,
    /// Bring the tables up to date, and register the observers
    Migrate(migrate::MigrateArgs),
    #[command(flatten)]
    Action(ActionCommand),
}

/// The commands that need only the built program.
#[derive(Subcommand)]
pub(super) enum ActionCommand {
    /// Store CloudEvents, one a line
    Import(transfer::ImportArgs),
    /// Print the events as CloudEvents, one a line: all of a sequence's, or one person's
    Export(transfer::ExportArgs),
    #[command(flatten)]
    OnEvents(events::EventCommand),
    /// Erase a person's data from chosen events and from every copy of them, which cannot be undone
    Erase(erase::EraseArgs),
    /// List the erasures, or show one's progress or receipt
    Erasures(erase::ErasuresArgs),
    /// Show each observer, poller, sink and schedule, and the timers
    Status(status::StatusArgs),
    #[command(flatten)]
    OnAlerts(alerts::AlertCommand),
    /// Print the request that a destination would make for an event, with its secrets starred, and send nothing
    Try(try_destination::TryArgs),
    /// Wait until an observer has finished the events of a publish
    Wait(wait::WaitArgs),
    #[command(flatten)]
    OnJournal(journal::JournalCommand),
    /// Switch a handler between sync and async
    Mode(control::ModeArgs),
    /// Stop an observer, poller, sink, timer rule or schedule; nothing is lost but the ticks that a schedule skips
    Pause(control::NameArgs),
    /// Let a paused observer, poller, sink, timer rule or schedule go on
    Resume(control::NameArgs),
    /// Have a poller poll at once
    Poll(control::NameArgs),
    /// Have a poller compare its whole table with what it has published
    Sweep(control::NameArgs),
    /// Publish the deletes that a poller has withheld since an edit of its filter, table or source
    ConfirmDeletes(control::ConfirmDeletesArgs),
    /// Publish a poller's rows again, or send every model to a sink again
    Resend(control::ResendArgs),
    /// Delete the cursor, messages, models and timers of something that no worker has any more, or lift a guard
    Forget(forget::ForgetArgs),
    /// Run a handler over past events, or send them to a destination, in the foreground
    Backfill(backfill::BackfillArgs),
    #[command(flatten)]
    OnReducer(reducers::ReducerCommand),
    #[command(flatten)]
    OnTimers(timers::TimerCommand),
    /// Migrate a client's test database, and give it the SQL of the test helpers
    #[command(hide = true)]
    TestSetUp,
    /// Run a worker on a client's test database until nothing is left to do
    #[command(hide = true)]
    TestDrain,
}

impl Command {
    pub(super) fn run() -> Self {
        Self::OnDatabase(DatabaseCommand::Run(run::RunArgs::default()))
    }
}

impl DatabaseCommand {
    /// Returns the name of a section that the command needs although it does not register it.
    pub(super) fn needed_section(&self) -> Option<&str> {
        match self {
            Self::Action(ActionCommand::Try(destination)) => Some(&destination.name),
            _ => None,
        }
    }

    pub(super) fn is_for_tests(&self) -> bool {
        matches!(self, Self::Action(ActionCommand::TestSetUp | ActionCommand::TestDrain))
    }

    /// Returns what the command may register. Only the commands that deploy alter an existing registration, because any
    /// other may have been given a stale config.
    pub(super) fn registration(&self) -> Registration {
        let only = |name: &str| Registration::Only(name.to_owned());
        let action = match self {
            Self::Run(_) => return Registration::Run,
            Self::Migrate(migrate) if migrate.print => return Registration::Print,
            Self::Check | Self::Migrate(_) => return Registration::Migrate,
            Self::Action(action) => action,
        };
        match action {
            ActionCommand::Export(export) if export.selection.is_given() => Registration::Existing(None),
            ActionCommand::Erase(_) | ActionCommand::Erasures(erase::ErasuresArgs { wait: true, .. }) => {
                Registration::Existing(None)
            }
            ActionCommand::Export(_) | ActionCommand::Status(_) | ActionCommand::Erasures(_) => {
                Registration::ReadOnly
            }
            ActionCommand::OnAlerts(command) => command.registration(),
            ActionCommand::OnEvents(command) => command.registration(),
            ActionCommand::Import(_) => Registration::Missing,
            ActionCommand::TestSetUp | ActionCommand::TestDrain => Registration::Migrate,
            // These are not read-only, because they may have to give events their positions.
            ActionCommand::Wait(_) | ActionCommand::Try(_) => Registration::Existing(None),
            ActionCommand::Forget(named) => Registration::Existing(Some(named.name.clone())),
            ActionCommand::Pause(named)
            | ActionCommand::Resume(named)
            | ActionCommand::Poll(named)
            | ActionCommand::Sweep(named) => only(&named.name),
            ActionCommand::ConfirmDeletes(confirm) => only(&confirm.name),
            ActionCommand::Mode(switch) => only(&switch.name),
            ActionCommand::Resend(resend) => only(&resend.name),
            ActionCommand::Backfill(backfill) => only(&backfill.name),
            ActionCommand::OnJournal(command) => command.registration(),
            ActionCommand::OnTimers(command) => command.registration(),
            ActionCommand::OnReducer(command) => {
                command.changed_reducer().map_or(Registration::ReadOnly, only)
            }
        }
    }
}

pub(super) async fn perform<DB: Database>(
    command: DatabaseCommand,
    mut setup: Setup,
    mut program: impl Program<DB>,
) -> Result {
    setup.check_kind::<DB>()?;
    match command {
        DatabaseCommand::Run(run) => run.perform(setup, program).await,
        DatabaseCommand::Check => check::perform(setup, program).await,
        DatabaseCommand::Migrate(migrate) => migrate.perform(setup, program).await,
        DatabaseCommand::Action(action) => {
            let creates_file = setup.creates_file() && !matches!(action, ActionCommand::TestSetUp);
            let ensue = setup.build(&mut program).await?;
            let outcome = action.perform(&ensue, setup.output).await;
            close(ensue.pool()).await;
            // Without this note, a command that was run in the wrong folder would seem to have found an idle system.
            if creates_file && outcome.is_ok() {
                output::note(format_args!("There was no database at {}, so it is new.", setup.database.text));
            }
            outcome
        }
    }
}

impl ActionCommand {
    async fn perform<DB: Database>(self, ensue: &Ensue<DB>, output: Output) -> Result {
        let operator = &ensue.operator().by("command line");
        match self {
            Self::Import(import) => import.perform(ensue, output).await,
            Self::Export(export) => export.perform(ensue, operator).await,
            Self::Erase(erase) => erase.perform(operator, output).await,
            Self::Erasures(erasures) => erasures.perform(operator, output).await,
            Self::Status(status) => status.perform(operator, output).await,
            Self::OnAlerts(command) => command.perform(operator, output).await,
            Self::OnEvents(command) => command.perform(operator, output).await,
            Self::Try(destination) => destination.perform(operator, output).await,
            Self::Wait(wait) => wait.perform(operator, output).await,
            Self::OnJournal(command) => command.perform(operator, output).await,
            Self::Mode(switch) => switch.perform(operator, output).await,
            Self::Pause(named) => named.pause(operator, output).await,
            Self::Resume(named) => named.resume(operator, output).await,
            Self::Poll(named) => named.poll(operator, output).await,
            Self::Sweep(named) => named.sweep(operator, output).await,
            Self::ConfirmDeletes(confirm) => confirm.perform(operator, output).await,
            Self::Resend(resend) => resend.perform(operator, output).await,
            Self::Forget(forget) => forget.perform(operator, output).await,
            Self::Backfill(backfill) => backfill.perform(operator, output).await,
            Self::OnReducer(command) => command.perform(operator, output).await,
            Self::OnTimers(command) => command.perform(operator, output).await,
            Self::TestSetUp => Ok(testing::prepare_for_clients(ensue.operator()).await?),
            Self::TestDrain => Ok(ensue.drain().await?),
        }
    }
}
