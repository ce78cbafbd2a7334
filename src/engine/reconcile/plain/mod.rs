//! The reconciler of plain work. It gives each labelled Job, pod or gang of pods a Wrapper, keeps that Wrapper in step
//! with the work, and tells the work why it waits.
//!
//! Everything else is done by the Wrapper's own steps, which suspend and resume the work. A Wrapper may touch its work
//! only after this reconciler has confirmed that it stands for that work.

mod backlog;
mod condition;
mod drivers;
mod objects;
mod pods;
mod survey;

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{Existing, ItemSpec, Reason, Span, Time, Why, WrapperSpec, kueue, names};
use muster_dialects::{KubeEvent, read_spec};
use muster_workload::plain::{WantedWrapper, wrapper_name};
use muster_workload::view::{Key, Raw};
use serde::Deserialize;
use serde_json::json;

use self::backlog::Backlog;
use self::drivers::DriverReads;
pub use self::survey::{Check, Others};
use self::survey::{Finding, LiveWrapper, Survey};
use super::outbox::Outbox;
use super::{plain_events, removal};
use crate::cache::{Cache, work_key};
use crate::protocol::{Action, Collection, Reply, Request};
use crate::settings::Settings;
use crate::watches::ObjectUpdate;

/// How long the garbage collector gets to delete the Wrapper of a deleted object. The same time lets the watch of objects
/// catch up with that of Wrappers.
const GC_GRACE: Span = Span::seconds(5);
/// The same for a Wrapper whose owner the watch does not show at all. That watch may be stalled, and if the owner is
/// really gone, the garbage collector needs no help.
const UNSEEN_OWNER_GRACE: Span = Span::seconds(120);
/// A Wrapper that has gone is not made again at once, since the deletion of its object may be about to show.
const BEFORE_RECREATION: Span = Span::seconds(1);

/// What is known of a piece of work that has a Wrapper.
struct Wrapped {
    wrapper: Key,
    /// Since when the Wrapper has had no work to stand for.
    unneeded_since: Option<Time>,
    /// The work's CRD has no room for conditions.
    drops_conditions: bool,
}

pub struct PlainWork {
    settings: Arc<Settings>,
    /// By the key of the work.
    wrapped: BTreeMap<Key, Wrapped>,
    /// The key of the work, by that of its Wrapper.
    work_of: BTreeMap<Key, Key>,
    /// When the Wrapper of a piece of work was seen to go.
    unwrapped_at: BTreeMap<Key, Time>,
    backlog: Backlog,
    driver_reads: DriverReads,
}

fn existing_of(wrapper: &Raw) -> Option<Existing> {
    #[derive(Deserialize)]
    struct Spec {
        items: (Item,),
    }
    #[derive(Deserialize)]
    struct Item {
        existing: Option<Existing>,
    }
    read_spec::<Spec>(wrapper).ok()?.items.0.existing
}

fn wrapper_path(wrapper: &Raw) -> String {
    Collection::of(&WrapperSpec::NAMES).object_path(&wrapper.meta.namespace, &wrapper.meta.name)
}

impl PlainWork {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            wrapped: BTreeMap::new(),
            work_of: BTreeMap::new(),
            unwrapped_at: BTreeMap::new(),
            backlog: Backlog::default(),
            driver_reads: DriverReads::default(),
        }
    }

    /// Takes a change of a Wrapper, which `is_new` if this is its first version. `leading_at` is the time, unless
    /// this replica is a standby. Returns the key of its work.
    pub fn wrapper_changed(
        &mut self,
        dialect: usize,
        ObjectUpdate { key, new, .. }: &ObjectUpdate,
        is_new: bool,
        leading_at: Option<Time>,
    ) -> Option<Key> {
        if *self.settings.dialects[dialect].names() != WrapperSpec::NAMES {
            return None;
        }
        let Some(wrapper) = new
            .as_ref()
            .filter(|wrapper| wrapper.meta.deleted.is_none())
        else {
            let work = self.work_of.remove(key)?;
            // After a relist, the Wrapper that has replaced this one may have been seen first.
            if self.wrapper_of(&work) == Some(key) {
                self.wrapped.remove(&work);
                self.unwrapped_at
                    .extend(leading_at.map(|now| (work.clone(), now)));
            }
            return Some(work);
        };
        let existing = is_new.then(|| existing_of(wrapper)).flatten();
        if let Some(existing) = existing.filter(|work| wrapper_name(work) == wrapper.meta.name) {
            let work = work_key(&key.namespace, &existing);
            let wrapped = Wrapped {
                wrapper: key.clone(),
                unneeded_since: None,
                drops_conditions: false,
            };
            self.wrapped.insert(work.clone(), wrapped);
            self.work_of.insert(key.clone(), work);
        }
        self.work_of.get(key).cloned()
    }

    pub fn work_of(&self, wrapper: &Key) -> Option<&Key> {
        self.work_of.get(wrapper)
    }

    pub fn wrapper_of(&self, work: &Key) -> Option<&Key> {
        Some(&self.wrapped.get(work)?.wrapper)
    }

    /// The keys that a new leader must reconcile.
    pub fn start(&mut self, cache: &Cache) -> Vec<Key> {
        self.backlog.start();
        let wrapped = self.wrapped.keys().cloned();
        wrapped.chain(cache.plain().keys(None)).collect()
    }

    /// Called when no key is left to reconcile.
    pub fn finish_pass(&mut self, now: Time) {
        self.backlog.finish_pass(now);
    }

    /// Set while a new leader must admit nothing: see `backlog.rs`.
    pub fn catch_up_deadline(&self) -> Option<Time> {
        self.backlog.deadline()
    }

    pub fn replied(&mut self, key: &Key, action: &Action, reply: &Reply, now: Time) {
        match (action, self.wrapped.get_mut(key)) {
            (Action::CreateWrapper, _) if reply.objection().is_some() => {
                self.backlog.remove(key, now)
            }
            (Action::ReadConfigMap(name), _) => self.driver_reads.take_reply(key, name, reply),
            (Action::SetCondition(..), Some(wrapped)) => {
                wrapped.drops_conditions |= condition::was_dropped(reply);
            }
            _ => {}
        }
    }

    /// Returns the work's Wrapper, and what that may do. With `is_status_due`, the work's condition is written.
    pub fn reconcile(
        &mut self,
        cache: &Cache,
        others: &dyn Others,
        is_status_due: bool,
        out: &mut Outbox,
    ) -> Option<(Key, Check)> {
        let key = out.key();
        self.remove_kueue_finalizer(cache, out);
        let live = self.wrapper_of(key).and_then(|wrapper| {
            let (raw, record) = others.wrapper(wrapper)?;
            let (item,): (ItemSpec,) = read_spec::<SingleItem>(raw).ok()?.items;
            let work = item.existing.clone()?;
            Some(LiveWrapper {
                raw,
                record,
                item,
                work,
            })
        });
        let survey = Survey {
            key,
            settings: &self.settings.plain,
            cache,
            others,
            live: live.as_ref(),
            has_wrapper: &|work| self.wrapped.contains_key(work),
            is_first_look: self.backlog.is_from_before(key),
            clock: out.clock(),
        };
        let read = self.driver_reads.take(key);
        let Finding {
            wanted,
            check,
            is_needed,
        } = if survey.is_pods() {
            pods::find(&survey, |driver| {
                self.driver_reads
                    .executors(read, (&self.settings.drivers, driver), &survey, out)
            })
        } else {
            objects::find(&survey)
        };
        let Some(live) = &live else {
            self.create(wanted, cache, out);
            return None;
        };
        self.backlog.remove(key, out.clock().now);
        out.writes().reset_backoff(key, Action::CreateWrapper);
        let wrapped = self.wrapped.get_mut(key)?;
        wrapped.unneeded_since =
            (!is_needed).then(|| wrapped.unneeded_since.unwrap_or(out.clock().now));
        let is_owner_unseen = !live.work.is_pods()
            && live.raw.meta.owners(&live.work.kind).next().is_some()
            && cache.plain().candidate(key).is_none();
        let grace = if is_owner_unseen {
            UNSEEN_OWNER_GRACE
        } else {
            GC_GRACE
        };
        // A Wrapper that has ended gives way at once to the next gang of the same name.
        let is_due = |since| matches!(check, Check::Replaced) || out.clock().passed(since + grace);
        if wrapped.unneeded_since.is_some_and(is_due) {
            out.send(Action::DeleteWrapper(live.raw.meta.uid.clone()), || {
                Request::delete(wrapper_path(live.raw), &live.raw.meta.uid, None)
            });
        } else if !wrapped.drops_conditions {
            condition::update(live, cache, is_status_due, out);
        }
        let is_outdated = wanted.is_some_and(|wanted| update(wanted, live, out));
        let check = match check {
            Check::Ready if is_outdated => Check::Waits(Why::new(
                Reason::Queued,
                "it was edited, and its Wrapper is being updated",
            )),
            check => check,
        };
        Some((wrapped.wrapper.clone(), check))
    }

    fn create(&mut self, wanted: Option<WantedWrapper>, cache: &Cache, out: &mut Outbox) {
        let (key, clock) = (out.key(), out.clock());
        let is_too_soon = |at: &Time| !clock.passed(*at + BEFORE_RECREATION);
        if wanted.is_some() && self.unwrapped_at.get(key).is_some_and(is_too_soon) {
            return;
        }
        self.unwrapped_at.remove(key);
        let Some(wanted) = wanted else {
            return self.backlog.remove(key, clock.now);
        };
        self.backlog.add(key);
        let refusal = out
            .refusals()
            .find(|(action, _)| **action == Action::CreateWrapper);
        let refusal = refusal.map(|(_, words)| KubeEvent {
            warning: true,
            reason: "WrapperRefused",
            message: format!(
                "it cannot wait in its queue, because the API server refuses its Wrapper: {words}"
            ),
        });
        // Only an Event can tell the user. It is repeated as rarely as the request.
        if out.may_send(Action::CreateWrapper) {
            plain_events::emit(wanted.work(), Vec::from_iter(refusal), cache, out);
        }
        out.send(Action::CreateWrapper, || {
            let path = Collection::of(&WrapperSpec::NAMES).path(&key.namespace);
            Request::create(&path, &wanted.object(), false)
        });
    }

    /// With Kueue gone, nothing else would ever remove it.
    fn remove_kueue_finalizer(&self, cache: &Cache, out: &mut Outbox) {
        let key = out.key();
        let has_it = cache.plain().candidate(key).is_some_and(|candidate| {
            candidate
                .raw
                .meta
                .finalizers
                .iter()
                .any(|name| name == kueue::FINALIZER)
        });
        if let Some(pod) = cache.index().pod(&key.namespace, &key.uid)
            && has_it
            && self.settings.plain.kueue_labels
            && cache.is_in_scope(&key.namespace)
        {
            let patch =
                json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [kueue::FINALIZER]}});
            out.send(Action::RemoveKueueFinalizer, || {
                Request::patch(&removal::pod_path(pod), &pod.uid, patch)
            });
        }
    }
}

#[derive(Deserialize)]
struct SingleItem {
    items: (ItemSpec,),
}

/// Returns whether the Wrapper differs from what is wanted.
fn update(wanted: WantedWrapper, live: &LiveWrapper, out: &mut Outbox) -> bool {
    let (meta, state) = (&live.raw.meta, live.record.state);
    let patch = wanted.patch(&live.item, &meta.annotations, state.has_begun());
    let Some(mut patch) = patch.filter(|_| !state.is_final()) else {
        return false;
    };
    // An admission may have been stored since, and its numbers of pods must stay.
    patch["metadata"]["resourceVersion"] = meta.resource_version.as_str().into();
    patch["metadata"]["uid"] = meta.uid.as_str().into();
    let change = names::digest(&patch.to_string(), 16);
    out.send(Action::UpdateWrapper(change.into()), || {
        Request::merge_patch(&wrapper_path(live.raw), &patch)
    });
    true
}
