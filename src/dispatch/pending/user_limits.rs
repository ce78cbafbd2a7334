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
use super::requeue::Unschedulable;
use crate::ledger::{Ledger, UserUsage};
use crate::model::{ChargedQueues, PendingGang};
use crate::nodes::{NodeSnapshot, ShortGroup};
use crate::queued_gang::{QueuedGang, TriedGang};

/// A preemptor first, then by priority and age.
type Place = (Reverse<(bool, i32)>, Time, SmolStr, Key);

#[derive(Clone, Debug)]
struct Waiting {
    queues: ChargedQueues,
    request: Resources,
    /// `None` while the gang is in line.
    held: Option<Arc<Why>>,
    /// Known once the gang has been in line. Such a gang takes nothing of the limits, or it would hold up its user's
    /// other work for ever.
    never_fits: Option<bool>,
}

#[derive(Clone, Debug, Default)]
pub struct UserLimits {
    by_user: BTreeMap<SmolStr, BTreeMap<Place, Waiting>>,
    changed: BTreeSet<SmolStr>,
    /// The event clock from which each `never_fits` holds.
    checked_at: u64,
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

/// Whether a gang is sure to be too large for its queues or for the empty nodes, in every flavor.
fn never_fits(ledger: &Ledger, queued: &Arc<QueuedGang>) -> bool {
    (0..queued.demand.variants().len()).all(|index| {
        let tried = TriedGang::new(ledger, queued.variant(index));
        let nodes = NodeSnapshot::emptied(ledger.nodes(), &tried.spec.pools);
        let mut needs = tried.needs.iter();
        needs.any(|need| need.limit.queue().is_some() && need.asked > need.hard)
            || ShortGroup::find(&nodes, &tried.queued.gang).is_some()
    })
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
            never_fits: None,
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
    /// It must be called again until it returns none.
    pub fn update(&mut self, ledger: &mut Ledger, pending: &PendingQueues) -> Vec<(Key, bool)> {
        let mut users = std::mem::take(&mut self.changed);
        users.append(&mut ledger.take_changed_users());
        let events = ledger.events();
        if Unschedulable::NeverFits.is_due_for_retry(events, self.checked_at, SmolStr::default) {
            self.checked_at = events.clock();
            users.extend(self.by_user.keys().cloned());
            let all = self.by_user.values_mut().flat_map(BTreeMap::values_mut);
            all.for_each(|waiting| waiting.never_fits = None);
        }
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
        let Some(own) = self.by_user.get_mut(user) else {
            return;
        };
        let (mut usage, idle) = (
            UserUsage::of(ledger, user),
            UserUsage::idle(ledger.queues(), user),
        );
        let (mut full, mut by_class) = (Vec::<(ChargedQueues, Arc<Why>)>::new(), BTreeMap::new());
        for ((.., key), waiting) in own.iter_mut() {
            let (queues, request) = (&waiting.queues, &waiting.request);
            waiting.never_fits = waiting.never_fits.or_else(|| {
                let (queued, class) = pending.queued(key).zip(pending.class_id(key))?;
                Some(
                    *by_class
                        .entry(class)
                        .or_insert_with(|| never_fits(ledger, queued)),
                )
            });
            let held = if let Some((_, why)) = full.iter().find(|(known, _)| known == queues) {
                Some(why.clone())
            } else if let Err(too_large) = idle.check_room(queues, request, true) {
                Some(Arc::new(too_large))
            } else if waiting.never_fits == Some(true) {
                None
            } else if let Err(why) = usage.check_room(queues, request, true) {
                full.push((queues.clone(), Arc::new(behind(&why))));
                Some(Arc::new(why))
            } else {
                usage.add_in_line(queues, request);
                None
            };
            if held != waiting.held || (held.is_none() && pending.queued(key).is_none()) {
                changes.push((key.clone(), held.is_some()));
                self.changed.extend(held.is_none().then(|| user.clone()));
            }
            waiting.held = held;
        }
    }
}
