//! The checks of what may be wrong for a time, but not for long. That time counts only once the faults are over and a
//! process leads.

use std::collections::BTreeMap;

use muster_api::{Reason, Span, Time};
use muster_workload::view::Uid;

use super::world::World;

/// A victim's protection, its capped grace period and the teardown timeout, one after another.
const RECLAIM: Span = Span::seconds(3000);
/// A stalled watch, and a status that is put off.
const REPORT: Span = Span::seconds(60);

pub struct Wrong {
    deadline: Time,
    words: String,
}

#[derive(Default)]
pub struct Lasting {
    /// By check, wrapper and attempt.
    wrongs: BTreeMap<(&'static str, Uid, u32), Wrong>,
    /// The version of the store that they were found in.
    version: u64,
}

impl World {
    fn find_wrongs(&mut self) {
        let (now, mut found) = (self.now(), BTreeMap::new());
        for known in self.payers().filter(|known| known.exists) {
            let (id, record) = (&known.object.id, &known.record);
            let mut note = |check, limit: Span, words: String| {
                let key = (check, known.object.uid.clone(), record.attempt);
                let deadline = self
                    .audit
                    .lasting
                    .wrongs
                    .get(&key)
                    .map_or(now + limit, |earlier| earlier.deadline);
                found.insert(
                    key,
                    Wrong {
                        deadline,
                        words: format!("for {limit}, {words}"),
                    },
                );
            };
            if self.is_owed_room(known) {
                note(
                    "a guarantee holds",
                    RECLAIM,
                    format!("{id} has waited, {}: {}", record.reason, record.message),
                );
            }
            if let Some((up, needed)) = self
                .shortfall(known)
                .filter(|_| record.reason == Reason::PodsUp)
            {
                note(
                    "PodsUp is true",
                    REPORT,
                    format!("{id} has said so with {up} of {needed} pods"),
                );
            }
        }
        self.audit.lasting = Lasting {
            wrongs: found,
            version: self.store.version(),
        };
    }

    /// Nothing changes from now until `next`.
    pub fn check_pause(&mut self, next: Time) {
        if self.now() < self.calm_from || self.replicas.leader.is_none() {
            return self.audit.lasting = Lasting::default();
        }
        if self.audit.lasting.version != self.store.version() {
            self.find_wrongs();
        }
        let late = self
            .audit
            .lasting
            .wrongs
            .iter()
            .filter(|(_, wrong)| wrong.deadline < next);
        for (check, words) in
            Vec::from_iter(late.map(|((check, ..), wrong)| (*check, wrong.words.clone())))
        {
            self.fail(check, words);
        }
    }
}
