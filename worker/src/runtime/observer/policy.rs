//! The policy by which an observer's work tells the loop how to treat it.

/// The choices that the observer loop leaves to an observer's work. The loop never asks for an observer's kind.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Policy {
    /// Whether a failed event gets further attempts. If not, its first failure sends it to the journal.
    pub(crate) retries: bool,
    /// Whether a retry is a batch of its own. Work that would run it alone anyway says so, and the other runners then
    /// take the events that would have waited in its batch.
    pub(crate) retries_alone: bool,
    /// Whether a slow run gets a queue row, so that the cursor can pass it while other keys go on.
    pub(crate) queues_slow_runs: bool,
    /// Which failures the lane takes for signs of an outage. While it suspects one, it parks events. Once its circuit
    /// breaker has opened, it shows the outage as its trouble.
    pub(crate) breaker: BreakerPolicy,
    /// Whether the lane shows a run's error as its trouble. A lane's row holds one such text, so work that has
    /// something else to show there turns this off.
    pub(crate) shows_run_errors: bool,
    /// Whether the work is wrong unless it has had every event of its types. Its lane then refuses to start on a track
    /// that was registered with fewer types.
    pub(crate) needs_every_event: bool,
    /// Whether the work stores what it builds under each event's stream. That also gives the key of an event which this
    /// release has no code for.
    pub(crate) by_stream: bool,
    /// The most events a second while a cold generation catches up, unless an operator has set a rate.
    pub(crate) replay_rate: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum BreakerPolicy {
    #[default]
    Never,
    /// The work says when a service that it depends on cannot be reached. Any other failure is the event's own.
    OnUnreachable,
    /// All events go to one receiver, so any failure may be the receiver's.
    OnAnyFailure,
}

impl Default for Policy {
    fn default() -> Self {
        Self::USUAL
    }
}

impl Policy {
    pub(crate) const USUAL: Self = Self {
        retries: true,
        retries_alone: false,
        queues_slow_runs: true,
        breaker: BreakerPolicy::Never,
        shows_run_errors: true,
        needs_every_event: false,
        by_stream: false,
        replay_rate: None,
    };
}
