//! Standing by and taking over. A standby keeps its caches filled, and decides nothing.
//!
//! Its caches may lag behind what the last leader did, and an admission that it has not seen would be room that it
//! gives away twice. So a leader leaves word of how far it got, and its successor first catches up with that.

use std::collections::BTreeMap;

use muster_api::{Span, Time};

use super::Engine;
use super::protocol::{Api, Feed, Source};

/// How long a watch gets to catch up, before its objects are listed again.
const CATCH_UP: Span = Span::millis(500);

/// For each feed of wrappers or pods, the latest resourceVersion that a leader knew of.
pub type Handover = BTreeMap<String, u64>;

/// Stands for every feed that a handover could name.
const EVERY_FEED: &str = "*";

/// What to go by after a leader that has died: it may have done anything since it last left word.
pub fn unknown_handover() -> Handover {
    [(EVERY_FEED.into(), u64::MAX)].into()
}

#[derive(Debug, Default, PartialEq)]
pub enum Term {
    #[default]
    Standby,
    CatchingUp(Handover, Time),
    /// The feeds that stayed behind are being listed again.
    Listing(Handover),
    Leading,
}

impl Engine {
    fn feed_name(&self, feed: &Feed) -> Option<String> {
        match feed.source {
            Source::Pods => Some("pods".into()),
            Source::Objects(api @ Api::Dialect(_)) => {
                Some(format!("{}/{}", self.settings.names(api).definition_name(), feed.namespace))
            }
            _ => None,
        }
    }

    pub fn handover(&self) -> Handover {
        match &self.term {
            Term::CatchingUp(handover, _) | Term::Listing(handover) => handover.clone(),
            _ => {
                let used = self.feeds.iter().filter(|(_, state)| state.latest > 0);
                used.filter_map(|(feed, state)| Some((self.feed_name(feed)?, state.latest))).collect()
            }
        }
    }

    /// There is no way back: a leader that loses its lease exits.
    pub fn lead(&mut self, handover: Handover, now: Time) {
        let deadline = if handover.contains_key(EVERY_FEED) { now } else { now + CATCH_UP };
        self.term = Term::CatchingUp(handover, deadline);
    }

    pub fn is_leading(&self) -> bool {
        self.term == Term::Leading
    }

    pub(super) fn catch_up(&mut self, now: Time) {
        let (handover, deadline) = match &self.term {
            Term::CatchingUp(handover, deadline) => (handover, *deadline),
            Term::Listing(_) => (&Handover::new(), now),
            Term::Standby | Term::Leading => return,
        };
        let behind = self.feeds.iter().filter(|(feed, state)| {
            let known = self.feed_name(feed).and_then(|name| handover.get(&name).or(handover.get(EVERY_FEED)));
            known.is_some_and(|known| state.latest < *known || state.is_listing || state.trouble.is_some())
        });
        let behind: Vec<_> = behind.map(|(feed, _)| feed.clone()).collect();
        if behind.is_empty() && self.is_ready() {
            (self.term, self.present_since) = (Term::Leading, now);
            let wrappers = self.entries.keys().chain(self.inheritance.objects.keys());
            self.dirty.extend(wrappers.chain(self.index.families()).chain(self.schedules.keys()).cloned());
        } else if now >= deadline && !behind.is_empty() {
            self.term = Term::Listing(handover.clone());
            behind.iter().for_each(|feed| self.list_again(feed));
        }
    }

    pub(super) fn catch_up_deadline(&self) -> Option<Time> {
        match &self.term {
            Term::CatchingUp(handover, deadline) if !handover.is_empty() && self.is_ready() => Some(*deadline),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_workload::testing::raw;

    use super::super::protocol::{Event, Input, Output};
    use super::*;
    use crate::testing::settings;

    const PODS: Feed = Feed { source: Source::Pods, namespace: smol_str::SmolStr::new_static("") };

    /// A standby in an empty cluster.
    fn standby() -> Engine {
        let mut engine = Engine::new(settings(&[]));
        for output in engine.run(Time::default()) {
            match output {
                Output::Watch(feed, _) => engine.handle(Input::Watched(feed, Event::Listed), Time::default()),
                Output::Discover(kind) => engine.handle(Input::Discovered(kind, Ok(None)), Time::default()),
                other => panic!("a standby asked for {other:?}"),
            }
        }
        assert!(engine.run(Time::default()).is_empty() && engine.is_ready() && !engine.is_leading());
        engine.lead([("pods".into(), 7)].into(), Time::default());
        assert!(engine.run(Time::default()).is_empty() && !engine.is_leading());
        engine
    }

    #[test]
    fn a_successor_leads_once_it_has_seen_what_the_last_leader_saw() {
        let mut engine = standby();
        let pod = raw("{metadata: {name: a, uid: a, resourceVersion: '7'}, spec: {}}");
        engine.handle(Input::Watched(PODS, Event::Applied(pod)), Time::default());
        assert!(engine.run(Time::default()).is_empty() && engine.is_leading());
        assert_eq!(engine.handover()["pods"], 7);
    }

    #[test]
    fn a_list_that_has_not_ended_proves_nothing_by_its_versions() {
        let mut engine = standby();
        let pod = raw("{metadata: {name: a, uid: a, resourceVersion: '7'}, spec: {}}");
        for (event, leads) in [(Event::Listing, false), (Event::Applied(pod), false), (Event::Listed, true)] {
            engine.handle(Input::Watched(PODS, event), Time::default());
            engine.run(Time::default());
            assert_eq!(engine.is_leading(), leads);
        }
    }

    #[test]
    fn a_watch_that_stays_behind_is_listed_again_first() {
        let mut engine = standby();
        let later = engine.next_run().unwrap();
        assert!(matches!(&engine.run(later)[..], [Output::Watch(feed, _)] if *feed == PODS));
        assert!(!engine.is_leading() && engine.next_run().is_none());
        engine.handle(Input::Watched(PODS, Event::Listed), later);
        assert!(engine.run(later).is_empty() && engine.is_leading());
    }
}
