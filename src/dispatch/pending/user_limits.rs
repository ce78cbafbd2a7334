//! Holds the gangs that are beyond `perUser` outside the line.
//!
//! A user's gangs are in line only as far as all of them could start together within the limits. So a cycle need not
//! know of these limits, and a gang that waits for its own user's work reserves nothing that colleagues could use.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::{Reason, Resources, Time, Why};
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::queues::PendingQueues;
use crate::ledger::{Ledger, UserUsage};
use crate::model::{ChargedQueues, PendingGang};

/// A preemptor first, then by priority and age.
type Place = (Reverse<(bool, i32)>, Time, SmolStr, Key);

#[derive(Clone, Debug)]
struct Waiting {
    queues: ChargedQueues,
    request: Resources,
    /// `None` while the gang is in line.
    held: Option<Arc<Why>>,
}

#[derive(Clone, Debug, Default)]
pub struct UserLimits {
    by_user: BTreeMap<SmolStr, BTreeMap<Place, Waiting>>,
    changed: BTreeSet<SmolStr>,
    /// For the users to whom it matters: whether each of their gangs in line was known never to fit. Such a gang takes
    /// nothing of the limits, or it would hold up its user's other work for ever.
    never_fitting: BTreeMap<SmolStr, Vec<(Key, bool)>>,
}

fn place(key: &Key, pending: &PendingGang) -> Place {
    let sort_key = &pending.sort_key;
    let urgency = Reverse((pending.preempting, sort_key.priority));
    (urgency, sort_key.since, sort_key.name.clone(), key.clone())
}

/// The message for the gangs behind one that is held. They wait too, or small gangs would keep a large one out for ever.
/// It names no gang, so that it stays true while a sweep moves up.
fn behind(why: &Why) -> Why {
    let message = format!("earlier work of its user waits, because {}", why.message);
    Why::new(Reason::UserLimitReached, message)
}

impl UserLimits {
    /// Returns whether the gang has such limits.
    pub fn add(&mut self, ledger: &Ledger, key: &Key, pending: &PendingGang) -> bool {
        let user = &pending.sort_key.user;
        let mut limits = ledger.queues().user_limits(&pending.queues);
        let Some(gang) = pending
            .gang
            .as_ref()
            .filter(|_| !user.is_empty() && limits.next().is_some())
        else {
            return false;
        };
        let waiting = Waiting {
            queues: pending.queues.clone(),
            request: gang.request(),
            held: None,
        };
        let own = self.by_user.entry(user.clone()).or_default();
        own.insert(place(key, pending), waiting);
        self.changed.insert(user.clone());
        true
    }

    pub fn remove(&mut self, key: &Key, pending: &PendingGang) {
        let user = &pending.sort_key.user;
        if let Some(own) = self.by_user.get_mut(user) {
            own.remove(&place(key, pending));
            if own.is_empty() {
                self.by_user.remove(user);
            }
            self.changed.insert(user.clone());
        }
    }

    pub fn why(&self, key: &Key, pending: &PendingGang) -> Option<&Why> {
        let own = self.by_user.get(&pending.sort_key.user)?;
        own.get(&place(key, pending))?.held.as_deref()
    }

    /// Returns the gangs that must be in line or outside it, or that have a new message, each with whether it is held.
    pub fn update(&mut self, ledger: &mut Ledger, pending: &PendingQueues) -> Vec<(Key, bool)> {
        let mut users = std::mem::take(&mut self.changed);
        users.append(&mut ledger.take_changed_users());
        let is_outdated = |(key, known): &(Key, bool)| pending.never_fits(key, ledger) != *known;
        let outdated = self
            .never_fitting
            .iter()
            .filter(|(_, gangs)| gangs.iter().any(is_outdated));
        users.extend(outdated.map(|(user, _)| user.clone()));
        let mut changes = Vec::new();
        for user in users {
            self.update_user(&user, ledger, pending, &mut changes);
        }
        changes
    }

    fn update_user(
        &mut self,
        user: &SmolStr,
        ledger: &Ledger,
        pending: &PendingQueues,
        changes: &mut Vec<(Key, bool)>,
    ) {
        self.never_fitting.remove(user);
        let Some(own) = self.by_user.get_mut(user) else {
            return;
        };
        let (mut usage, idle) = (
            UserUsage::of(ledger, user),
            UserUsage::idle(ledger.queues(), user),
        );
        let (mut full, mut in_line) = (Vec::<(ChargedQueues, Arc<Why>)>::new(), Vec::new());
        for ((.., key), waiting) in own.iter_mut() {
            let (queues, request) = (&waiting.queues, &waiting.request);
            let held = if let Some((_, why)) = full.iter().find(|(known, _)| known == queues) {
                Some(why.clone())
            } else if let Err(too_large) = idle.check_room(queues, request, true) {
                Some(Arc::new(too_large))
            } else if pending.never_fits(key, ledger) {
                in_line.push((key.clone(), true));
                None
            } else if let Err(why) = usage.check_room(queues, request, true) {
                full.push((queues.clone(), Arc::new(behind(&why))));
                Some(Arc::new(why))
            } else {
                usage.add_in_line(queues, request);
                in_line.push((key.clone(), false));
                None
            };
            if held != waiting.held || (held.is_none() && pending.queued(key).is_none()) {
                changes.push((key.clone(), held.is_some()));
            }
            waiting.held = held;
        }
        if !full.is_empty() || in_line.iter().any(|(_, never_fits)| *never_fits) {
            self.never_fitting.insert(user.clone(), in_line);
        }
    }
}
