//! The plain work that a new leader finds without a Wrapper.
//!
//! Until all of it has one, the leader admits nothing. Work that runs would not be charged yet, and work that waits would
//! be admitted in the order in which it got its Wrapper.

use std::collections::BTreeSet;

use muster_api::{Span, Time};
use muster_workload::view::Key;

/// How long the leader waits for the next of the Wrappers that it has asked for.
const TIMEOUT: Span = Span::seconds(10);

#[derive(Default)]
pub struct Backlog {
    keys: BTreeSet<Key>,
    shrank_at: Time,
    /// The leader has yet to look at all work once.
    is_first_pass: bool,
}

impl Backlog {
    pub fn start(&mut self) {
        self.is_first_pass = true;
    }

    /// Notes that a Wrapper is being asked for. After the first pass, that holds up nothing.
    pub fn add(&mut self, key: &Key) {
        self.keys.extend(self.is_first_pass.then(|| key.clone()));
    }

    pub fn remove(&mut self, key: &Key, now: Time) {
        if self.keys.remove(key) {
            self.shrank_at = now;
        }
    }

    /// Whether work that has no Wrapper was there when this replica began to lead.
    pub fn is_from_before(&self, key: &Key) -> bool {
        self.is_first_pass || self.keys.contains(key)
    }

    /// Called when no key is left to reconcile.
    pub fn finish_pass(&mut self, now: Time) {
        if std::mem::take(&mut self.is_first_pass) {
            self.shrank_at = now;
        }
        if self.deadline().is_some_and(|at| at <= now) {
            self.keys.clear();
        }
    }

    /// Set while nothing may be admitted.
    pub fn deadline(&self) -> Option<Time> {
        (!self.keys.is_empty()).then(|| self.shrank_at + TIMEOUT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_of_the_first_pass_is_waited_for_and_only_while_wrappers_keep_coming() {
        let key = |uid: &str| Key {
            uid: uid.into(),
            ..Key::default()
        };
        let at = |seconds| Time::default() + Span::seconds(seconds);
        let mut backlog = Backlog::default();
        backlog.start();
        ["a", "b"]
            .into_iter()
            .for_each(|uid| backlog.add(&key(uid)));
        backlog.finish_pass(at(0));
        backlog.add(&key("later"));
        assert!(backlog.is_from_before(&key("a")) && !backlog.is_from_before(&key("later")));

        backlog.remove(&key("a"), at(9));
        backlog.finish_pass(at(18));
        assert_eq!(backlog.deadline(), Some(at(19)));
        backlog.finish_pass(at(19));
        assert_eq!(backlog.deadline(), None);
    }
}
