//! Standing by and taking over. A standby keeps its caches filled, and decides nothing.
//!
//! A standby's caches may lag behind what the last leader did. If it had not seen an admission, it would give that room
//! away twice. So a leader stores how far its watches got, and its successor first catches up with that.

use std::collections::BTreeMap;

use muster_api::{Span, Time};

use crate::watches::Watches;

/// How long a watch gets to catch up, before its objects are listed again.
const CATCH_UP: Span = Span::millis(500);

/// For each watch of wrappers or pods, the latest resourceVersion that a leader knew of.
pub type Handover = BTreeMap<String, u64>;

/// Stands for every watch that a handover could name.
const EVERY_WATCH: &str = "*";

/// The handover to assume after a leader has died. It may have written anything since it last stored one.
pub fn unknown_handover() -> Handover {
    [(EVERY_WATCH.into(), u64::MAX)].into()
}

#[derive(Debug, Default, PartialEq)]
enum Phase {
    #[default]
    Standby,
    /// Until this deadline.
    CatchingUp(Handover, Time),
    /// The watches that stayed behind are being listed again.
    Relisting(Handover),
    Leading,
}

#[derive(Default)]
pub struct Leadership {
    phase: Phase,
    present_since: Time,
}

impl Leadership {
    pub fn start(&mut self, handover: Handover, now: Time) {
        let deadline = if handover.contains_key(EVERY_WATCH) {
            now
        } else {
            now + CATCH_UP
        };
        self.phase = Phase::CatchingUp(handover, deadline);
    }

    pub fn is_leading(&self) -> bool {
        self.phase == Phase::Leading
    }

    /// Since when this replica has led and the API server has answered. Timeouts do not count the time before.
    pub fn present_since(&self) -> Time {
        self.present_since
    }

    pub fn note_outage(&mut self, now: Time) {
        self.present_since = now;
    }

    /// A replica that has not caught up passes on the handover that it was given.
    pub fn handover(&self, watches: &Watches) -> Handover {
        match &self.phase {
            Phase::CatchingUp(handover, _) | Phase::Relisting(handover) => handover.clone(),
            _ => watches
                .positions()
                .filter(|at| at.version > 0)
                .map(|at| (at.name, at.version))
                .collect(),
        }
    }

    /// Returns true at the moment when the replica begins to lead.
    pub fn catch_up(&mut self, watches: &mut Watches, is_ready: bool, now: Time) -> bool {
        let (handover, deadline) = match &self.phase {
            Phase::CatchingUp(handover, deadline) => (handover, *deadline),
            Phase::Relisting(_) => (&Handover::new(), now),
            Phase::Standby | Phase::Leading => return false,
        };
        let behind = watches.positions().filter(|at| {
            let target = handover.get(&at.name).or(handover.get(EVERY_WATCH));
            target.is_some_and(|target| at.version < *target || !at.is_current)
        });
        let behind = Vec::from_iter(behind.map(|at| at.id.clone()));
        if behind.is_empty() && is_ready {
            (self.phase, self.present_since) = (Phase::Leading, now);
        } else if now >= deadline && !behind.is_empty() {
            self.phase = Phase::Relisting(handover.clone());
            behind.iter().for_each(|id| watches.relist(id));
        }
        self.is_leading()
    }

    pub fn catch_up_deadline(&self) -> Option<Time> {
        match &self.phase {
            Phase::CatchingUp(handover, deadline) if !handover.is_empty() => Some(*deadline),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Engine;
    use crate::protocol::{Event, Input, Output, Source, WatchId};
    use crate::testing::settings;
    use muster_workload::testing::raw;

    const PODS: WatchId = WatchId {
        source: Source::Pods,
        namespace: smol_str::SmolStr::new_static(""),
    };

    /// A standby in an empty cluster.
    fn standby() -> Engine {
        let mut engine = Engine::new(settings(&[]));
        for output in engine.run(Time::default()) {
            match output {
                Output::Watch(watch, _) => {
                    engine.handle(Input::Watched(watch, Event::Listed), Time::default())
                }
                Output::Discover(kind) => {
                    engine.handle(Input::Discovered(kind, Ok(None)), Time::default())
                }
                other => panic!("a standby asked for {other:?}"),
            }
        }
        assert!(
            engine.run(Time::default()).is_empty() && engine.is_ready() && !engine.is_leading()
        );
        engine.lead([("pods".into(), 7)].into(), Time::default());
        assert!(engine.run(Time::default()).is_empty() && !engine.is_leading());
        engine
    }

    fn only_reads_usage(outputs: &[Output]) -> bool {
        matches!(outputs, [Output::Send(purpose, _)] if purpose.action == crate::protocol::Action::ListUsage)
    }

    #[test]
    fn a_successor_leads_once_it_has_seen_what_the_last_leader_saw() {
        let mut engine = standby();
        let pod = raw("{metadata: {name: a, uid: a, resourceVersion: '7'}, spec: {}}");
        engine.handle(Input::Watched(PODS, Event::Applied(pod)), Time::default());
        assert!(only_reads_usage(&engine.run(Time::default())) && engine.is_leading());
        assert_eq!(engine.handover()["pods"], 7);
    }

    #[test]
    fn a_list_that_has_not_ended_proves_nothing_by_its_versions() {
        let mut engine = standby();
        let pod = raw("{metadata: {name: a, uid: a, resourceVersion: '7'}, spec: {}}");
        for (event, leads) in [
            (Event::Listing, false),
            (Event::Applied(pod), false),
            (Event::Listed, true),
        ] {
            engine.handle(Input::Watched(PODS, event), Time::default());
            engine.run(Time::default());
            assert_eq!(engine.is_leading(), leads);
        }
    }

    #[test]
    fn a_watch_that_stays_behind_is_listed_again_first() {
        let mut engine = standby();
        let later = engine.next_run().unwrap();
        assert!(matches!(&engine.run(later)[..], [Output::Watch(watch, _)] if *watch == PODS));
        assert!(!engine.is_leading() && engine.next_run().is_none());
        engine.handle(Input::Watched(PODS, Event::Listed), later);
        assert!(only_reads_usage(&engine.run(later)) && engine.is_leading());
    }
}
