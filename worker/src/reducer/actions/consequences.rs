//! The consequences of making a generation hot. The status shows this list, and swaps and rollbacks check it.

use ensue_model::Consequence;

use super::Generations;
use crate::{
    Result,
    db::Conn,
    reducer::queries::mirrors,
    runtime::{
        lanes::Lane,
        operator::confirmation::{counted, risk, side_effect},
        queue::{counts, undeployed},
        tracks::{Track, TrackRole},
        worker::workers,
    },
};

/// A generation that might be made hot, with what is needed to compare it with the hot one.
pub(in crate::reducer) struct SwapCandidate<'a> {
    pub(in crate::reducer) all: &'a Generations,
    pub(in crate::reducer) next: &'a Track,
    pub(in crate::reducer) lane: &'a Lane,
    pub(in crate::reducer) hot_lane: &'a Lane,
    /// The event types of the failed messages that wait for another release, each with its count.
    pub(in crate::reducer) undeployed: Vec<(String, u64)>,
    pub(in crate::reducer) failed: u64,
    /// How many more models the sinks have refused of this generation than of the hot one.
    pub(in crate::reducer) refused: u64,
    /// Whether a live worker has the generation's code.
    pub(in crate::reducer) is_served: bool,
    /// Whether this process has the generation's code.
    pub(in crate::reducer) has_code: bool,
}

impl<'a> SwapCandidate<'a> {
    pub(super) async fn read(
        conn: &mut Conn<'_>,
        (all, next): (&'a Generations, &'a Track),
        (hot_lane, lane): (&'a Lane, &'a Lane),
        has_code: bool,
    ) -> Result<Self> {
        Ok(Self {
            undeployed: undeployed::by_track(conn).await?.remove(&next.id).unwrap_or_default(),
            failed: counts::by_track(conn).await?.remove(&next.id).unwrap_or_default().failed,
            refused: mirrors::refused(conn).await?.excess_over(next.id, hot_lane.track),
            is_served: workers::alive(conn).await?.iter().any(|worker| worker.can_run(next)),
            all,
            next,
            lane,
            hot_lane,
            has_code,
        })
    }

    /// Whether a rollback would have to take the generation as it is, because no worker has its code and nor does this
    /// process.
    pub(super) fn cannot_catch_up(&self) -> bool {
        self.next.role != TrackRole::Cold && !self.is_served && !self.has_code
    }

    pub(in crate::reducer) fn consequences(&self) -> Vec<Consequence> {
        // The risks in a generation's models are not listed while it has yet to catch up. Most of them show only at the
        // end of the log, and a rollback begins by retrying what has failed.
        let will_catch_up = match self.next.role {
            TrackRole::Retired => !self.cannot_catch_up(),
            TrackRole::Returning if self.cannot_catch_up() => false,
            _ => !self.lane.caught_up,
        };
        let mut all = if will_catch_up { Vec::new() } else { self.risks_of_its_models() };
        all.extend(self.lacks_pruned());
        all.extend(self.stands_still());
        if self.next.role == TrackRole::Retired && will_catch_up && self.failed > 0 {
            let text = self
                .about(&format!("has {}, which it tries again first", counted(self.failed, "failed event")));
            all.push(side_effect(format!("retries:{}", self.failed), text));
        }
        all.extend(self.all.side_effects(self.next));
        all
    }

    fn risks_of_its_models(&self) -> Vec<Consequence> {
        let waiting: u64 = self.undeployed.iter().map(|(_, count)| count).sum();
        let (failed, refused) = (self.failed.saturating_sub(waiting), self.refused);
        let types: Vec<_> = self.undeployed.iter().map(|(event_type, _)| event_type.as_str()).collect();
        let failures = match failed {
            1 => "failed on an event, so that key's model is out of date".to_owned(),
            _ => format!("failed on {failed} events, so those keys' models are out of date"),
        };
        let risks = [
            (failed > 0, format!("failed:{failed}"), failures),
            (
                waiting > 0,
                format!("undeployed:{waiting}"),
                format!(
                    "waits for a release that handles {}, so some models are out of date",
                    types.join(", ")
                ),
            ),
            (
                self.lane.tally.models == 0 && self.hot_lane.tally.models > 0,
                "empty".to_owned(),
                "is empty, and the hot one is not".to_owned(),
            ),
            (
                refused > 0,
                format!("refused:{refused}"),
                format!("has models that a sink refuses, {refused} more than the hot one"),
            ),
        ];
        risks
            .into_iter()
            .filter(|(applies, ..)| *applies)
            .map(|(_, code, why)| risk(code, self.about(&why)))
            .collect()
    }

    fn lacks_pruned(&self) -> Option<Consequence> {
        let (start, hot) = (self.next.starts_after, self.all.in_role(TrackRole::Live)?);
        (start > hot.starts_after).then(|| {
            risk(
                "pruned",
                self.about(&format!("lacks the events up to position {start}, which have been pruned")),
            )
        })
    }

    /// Returns the risk that the generation would get no more events once it is hot, since its version is not deployed.
    fn stands_still(&self) -> Option<Consequence> {
        let Track { observer, version, generation, .. } = self.next;
        let code = if self.next.is_projection() {
            "the projection".to_owned()
        } else {
            format!("version {version} of")
        };
        let text = if self.cannot_catch_up() {
            format!(
                "no worker has {code} `{observer}`, so generation {generation} would stand still at position \
                 {}, where the hot one is at {}",
                self.lane.cursor, self.hot_lane.cursor
            )
        } else if !self.is_served && !self.next.is_projection() && !self.all.versions.contains(version) {
            self.about(&format!("would stand still, since version {version} is no longer deployed"))
        } else {
            return None;
        };
        Some(risk("stands-still", text))
    }

    fn about(&self, what: &str) -> String {
        format!("generation {} of `{}` {what}", self.next.generation, self.next.observer)
    }
}

impl Generations {
    /// Returns what else changes when `next` is made hot: the generations that are deleted, and any ordered swap that
    /// is called off.
    pub(super) fn side_effects(&self, next: &Track) -> Vec<Consequence> {
        let deletion = |track: Track| {
            let Track { generation, version, role, .. } = track;
            let of_version =
                if track.is_projection() { String::new() } else { format!(", of version {version},") };
            let which = if role == TrackRole::Live { "the hot" } else { "the retired" };
            let text = format!("{which} generation {generation}{of_version} is deleted for good");
            side_effect(format!("deletes-{generation}"), text)
        };
        let ordered =
            self.in_role(TrackRole::Cold).filter(|cold| cold.id != next.id && cold.swap_order.is_some());
        let called_off = ordered.map(|Track { generation, .. }| {
            side_effect(
                format!("calls-off-{generation}"),
                format!("the order to swap in generation {generation} is called off, but stands until the rollback is done"),
            )
        });
        self.surplus(next).into_iter().map(deletion).chain(called_off).collect()
    }
}
