//! Brings what waiting wrappers are told up to date: reasons, places and estimated starts. In a long line that is much
//! work, so it is done now and then, and in slices between which events are dealt with.

use muster_api::{Span, Time};
use muster_workload::view::Key;

use super::ledger::Dispatcher;
use super::line::Blocker;

/// About how many gangs one slice tries.
pub const SLICE: usize = 256;

impl Dispatcher {
    pub fn has_stale_explanations(&self) -> bool {
        self.is_explaining()
            || self.line.has_put_off()
            || !self.stale.is_empty()
            || self.line.has_explained()
            || self.forecast.outdated
            || self.queues.reshared
    }

    /// How long to leave between two refreshes, so that they take a small part of the time however long the line is.
    pub fn explanation_gap(&self) -> Span {
        Span::millis(((self.line.len() + self.nodes.hosts.len()) / 2) as i64)
    }

    /// Begins a refresh. While `is_explaining`, each slice is `reconsider`, a cycle, and `take_explained`.
    pub fn refresh_explanations(&mut self) {
        for blocker in std::mem::take(&mut self.stale) {
            // This one stands for a change that can concern any gang.
            self.line.outdate(Some(&blocker).filter(|blocker| **blocker != Blocker::Nodes));
        }
        self.queues.note_shares();
    }

    pub fn is_explaining(&self) -> bool {
        self.line.has_outdated() || self.forecast.is_under_way()
    }

    /// Has the next cycle try so many of the gangs whose explanations are out of date.
    pub fn reconsider(&mut self, most: usize) {
        self.line.wake_outdated(most);
    }

    /// The waiting wrappers whose reason, place or estimated start has changed since the last call.
    pub fn take_explained(&mut self, now: Time, most_tries: usize) -> Vec<Key> {
        let forecast = if self.line.has_outdated() { Vec::new() } else { self.update_forecast(now, most_tries) };
        [self.line.take_explained(), forecast].concat()
    }
}
