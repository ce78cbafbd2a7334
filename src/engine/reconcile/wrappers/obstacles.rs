//! What blocks a wrapper, apart from a lack of room.

use muster_api::crd::Names;
use muster_api::{GroupKind, Reason, State, Why, names};
use muster_dialects::schedule;
use muster_dispatch::Queues;
use muster_workload::item::{Item, ValidatedItems};
use muster_workload::lifecycle::{ObjectState, Verdict};
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::entry::Entry;
use super::store::Store;
use super::{existing, gang, nesting};
use crate::cache::{Cache, Index, KindError, Kinds, NEW_CRD_GRACE};
use crate::policy_check::REMEDY;
use crate::reconcile::config_maps;
use crate::reconcile::outbox::Outbox;
use crate::reconcile::priority;
use crate::reconcile::queue_access::check_access;
use crate::translated_spec::SpecFault;

pub struct Obstacles {
    /// What keeps a waiting wrapper from being queued, or an edit that makes any wrapper start afresh.
    pub first: Option<Verdict>,
    /// An attempt lacks a ConfigMap or a kind for now, or a wrapper lacks its plain work. It must not advance, or it
    /// would take its items for missing, or forget that it is preempting.
    pub is_stalled: bool,
}

/// Something in the cluster that keeps a waiting wrapper from being queued.
pub struct Obstacle {
    pub why: Why,
    /// The name of an earlier wrapper whose objects must go first.
    awaited_name: Option<SmolStr>,
}

/// Finds the first obstacle, and asks for whatever will show that it has gone.
pub fn check(
    entry: &mut Entry,
    validated: &ValidatedItems,
    others: &Store,
    cache: &Cache,
    queues: &Queues,
    out: &mut Outbox,
) -> Obstacles {
    let unread = check_config_maps(entry, out).map(Verdict::Wait);
    let unavailable = unread
        .clone()
        .or_else(|| check_kinds(entry, validated, cache.kinds(), out));
    let is_stalled = existing::awaits_check(entry)
        || (entry.record.state.is_active()
            && (matches!(unavailable, Some(Verdict::Wait(_))) || existing::is_unconfirmed(entry)));
    let mut first = None;
    if entry.record.state == State::Pending {
        // Plain work never fails for a fault that its user can mend. If its status is too large, only a failure can be
        // stored.
        let refuse = if entry.existing.is_some() && entry.size_fault().is_none() {
            Verdict::Wait
        } else {
            Verdict::Refuse
        };
        first = unread
            .or_else(|| existing::obstacle(entry).map(Verdict::Wait))
            .or_else(|| invalid_spec(entry).map(refuse))
            .or(unavailable)
            .or_else(|| {
                let (key, Obstacle { why, awaited_name }) = (
                    out.key(),
                    in_cluster(entry, others, cache, queues)
                        .into_iter()
                        .next()?,
                );
                if let Some(name) = awaited_name {
                    out.work().wait_for_name(key, name);
                }
                Some(Verdict::Wait(why))
            });
    }
    Obstacles {
        first: entry
            .rerun_revision()
            .map(|revision| Verdict::Edited(revision.to_owned()))
            .or(first),
        is_stalled,
    }
}

pub fn invalid_spec(entry: &Entry) -> Option<Why> {
    entry
        .spec
        .fault
        .as_ref()
        .map(SpecFault::to_string)
        .or_else(|| entry.size_fault())
        .map(|fault| Why::new(Reason::InvalidSpec, fault))
}

/// Reads the ConfigMaps that the spec depends on. An attempt that has begun does not wait for one that has been
/// deleted.
fn check_config_maps(entry: &Entry, out: &mut Outbox) -> Option<Why> {
    let (spec, reads, state) = (&entry.spec, &entry.config_maps, entry.record.state);
    if state != State::Pending && !state.is_active() && !entry.record.is_keeping_room() {
        return None;
    }
    let is_required =
        |name: &String| state == State::Pending && spec.required_config_maps.contains(name);
    let is_awaited =
        |name: &&String| !reads.is_read(name) || (reads.is_absent(name) && is_required(name));
    let awaited = Vec::from_iter(spec.config_maps.iter().filter(is_awaited));
    awaited.iter().for_each(|name| config_maps::read(name, out));
    let name = awaited.first()?;
    let is_absent = reads.is_absent(name) || !names::is_plain_name(name);
    let problem = if is_absent {
        "does not exist"
    } else {
        "has not been read yet"
    };
    Some(Why::new(
        Reason::InputMissing,
        format!("the ConfigMap {name} {problem}"),
    ))
}

fn check_kind(
    entry: &Entry,
    item: &Item,
    kind: &GroupKind,
    kinds: &Kinds,
    out: &mut Outbox,
) -> Result<(), KindError> {
    out.require_kind(kinds, kind, entry.spec.since)?;
    let is_musters = || {
        kinds
            .served_apis()
            .iter()
            .any(|names| names.group_kind() == *kind)
    };
    if item.is_wrapper && entry.record.state == State::Pending && !is_musters() {
        let is_past_grace = out.clock().passed(entry.spec.since + NEW_CRD_GRACE);
        return Err(KindError::ForeignCrd {
            kind: kind.clone(),
            is_past_grace,
        });
    }
    Ok(())
}

/// Checks that the kinds of the items can be used. In an attempt, an item whose kind is gone for good is gone too.
fn check_kinds(
    entry: &mut Entry,
    validated: &ValidatedItems,
    kinds: &Kinds,
    out: &mut Outbox,
) -> Option<Verdict> {
    let (record, mut verdict) = (entry.record.clone(), None);
    if record.state != State::Pending && !record.state.is_active() {
        return None;
    }
    for (item, status) in validated.items.iter().zip(&record.items) {
        let Some(Err(error)) = item
            .target
            .as_ref()
            .map(|target| check_kind(entry, item, &target.kind, kinds, out))
        else {
            continue;
        };
        let why = |reason| Why::new(reason, format!("item {:?}: {error}", item.name));
        match error.is_permanent() {
            true if record.state.is_active() => {
                let refused =
                    ObjectState::Refused(Why::new(Reason::ItemRefused, error.to_string()));
                entry.item_feedback(&item.name).object_state = if status.uid.is_empty() {
                    refused
                } else {
                    ObjectState::Absent
                };
            }
            _ if item.optional => {}
            true => return Some(Verdict::Refuse(why(Reason::ItemRefused))),
            false => verdict = Some(Verdict::Wait(why(Reason::KindUnavailable))),
        }
    }
    verdict
}

/// All that keeps a waiting wrapper from being queued, in the order in which it is reported.
pub fn in_cluster(entry: &Entry, others: &Store, cache: &Cache, queues: &Queues) -> Vec<Obstacle> {
    let (spec, record, namespace, index) = (
        &entry.spec,
        &entry.record,
        &entry.owner.namespace,
        cache.index(),
    );
    let mut found = Vec::new();
    if !cache.is_in_scope(namespace) {
        found.push(Why::new(
            Reason::NamespaceNotAllowed,
            format!("Muster starts no work in namespace {namespace}"),
        ));
    }
    if entry.outer_key().is_some() {
        found.extend(nesting::check_outer_booking(entry, others, index).err());
    } else {
        // A record that is older than its object came out of the backup too, and so has not been lost.
        let has_lost_record =
            record.attempt == 0 && Some(record.since) >= entry.object.meta.created;
        found.extend(spec.restored.clone().filter(|_| has_lost_record));
        found.extend(spec.translation.obstacle.clone());
        found.extend(missing_policy(entry, cache));
        for queue in [&record.queue].into_iter().chain(&record.additional_queues) {
            found.extend(of_queue(entry, queue, cache, queues));
        }
        let offered = &queues.effective_spec(&record.queue).flavors;
        let unknown = offered.unknown(&record.queue, &spec.translation.spec.flavors);
        let unknown = unknown.filter(|_| record.backend.is_none());
        found.extend(unknown.map(|message| Why::new(Reason::FlavorNotFound, message)));
    }
    let class = spec.translation.spec.priority_class_name.as_deref();
    let class =
        class.filter(|class| priority::of_class(class, &record.queue, cache, queues).is_none());
    found.extend(class.map(|class| {
        Why::new(
            Reason::ClassNotFound,
            format!("the PriorityClass {class} does not exist"),
        )
    }));
    found.extend(gang::with_builder(entry, cache, queues, |builder| {
        builder.obstacle(&spec.validated)
    }));
    let found = found.into_iter().map(|why| Obstacle {
        why,
        awaited_name: None,
    });
    found
        .chain(earlier_wrapper(entry, others, index))
        .chain(earlier_inner_wrapper(entry, others, index))
        .collect()
}

/// A retry of what has run before gains no right, so it needs no policy.
fn missing_policy(entry: &Entry, cache: &Cache) -> Option<Why> {
    let (record, meta) = (&entry.record, &entry.object.meta);
    let is_retry =
        record.attempt > record.attempts_before_edit && record.spec_hash == entry.spec.revision;
    // A schedule's runs are created with Muster's rights, so only the schedule's own policy has seen them.
    let is_from = |names: &Names| {
        names == entry.owner.names
            || (*names == schedule::NAMES && meta.owners(names.kind).next().is_some())
    };
    let (_, gap) = cache
        .policy_gaps()
        .iter()
        .find(|(names, _)| !is_retry && is_from(names))?;
    let message = format!(
        "Muster starts no new work while its admission policy is not in force: {gap}. An administrator must {REMEDY}"
    );
    Some(Why::new(Reason::PolicyMissing, message))
}

/// Why a queue does not admit the wrapper. A restart of work that has kept its room there is not new work.
fn of_queue(
    entry: &Entry,
    queue: &str,
    cache: &Cache,
    queues: &Queues,
) -> impl Iterator<Item = Why> {
    let (name, unseen) = (&entry.owner.namespace, Default::default());
    let (access, open) = (
        check_access(name, queue, cache, queues).err(),
        queues.check_open(queue).err(),
    );
    let is_new_work = access.is_none() && open.is_none() && !entry.record.keeps_room;
    let new_work = is_new_work.then(|| {
        queues
            .check_new_work(queue, name, cache.namespace(name).unwrap_or(&unseen))
            .err()
    });
    [access, open, new_work.flatten()].into_iter().flatten()
}

/// A deleted wrapper of the same name whose objects are still there would clash with this one's.
fn earlier_wrapper(entry: &Entry, others: &Store, index: &Index) -> Option<Obstacle> {
    // Plain work keeps its pods when its Wrapper is replaced.
    if entry.existing.is_some() {
        return None;
    }
    let is_deleted = |old: &Key| old.uid != entry.owner.uid && others.get(old).is_none();
    leftover(
        entry,
        &entry.owner.name,
        is_deleted,
        "an earlier wrapper of this name",
        index,
    )
}

/// An item that is a wrapper can be gone before its objects and pods are, and those belong to the last attempt too.
fn earlier_inner_wrapper(entry: &Entry, others: &Store, index: &Index) -> Option<Obstacle> {
    let was_item = |old: &Key| {
        others
            .get(old)
            .is_none_or(|inner| inner.outer_key() == Some(entry.key()))
    };
    let mut inner = entry
        .spec
        .validated
        .items
        .iter()
        .filter(|item| item.is_wrapper)
        .filter_map(|item| item.target.as_ref());
    inner.find_map(|target| {
        leftover(
            entry,
            &target.name,
            was_item,
            "an earlier wrapper among its items",
            index,
        )
    })
}

/// An object or a charged pod of a wrapper with this name.
fn leftover(
    entry: &Entry,
    name: &str,
    counts: impl Fn(&Key) -> bool,
    whose: &str,
    index: &Index,
) -> Option<Obstacle> {
    let name = SmolStr::from(names::shortened(name));
    let what = index
        .wrappers_named(&entry.owner.namespace, &name)
        .filter(counts)
        .find_map(|old| {
            let object = index
                .objects_of(&old)
                .find(|object| object.as_item().is_some())
                .map(ToString::to_string);
            object.or_else(|| {
                index
                    .pods_of(&old)
                    .find(|pod| pod.is_ungated())
                    .map(|pod| format!("Pod {}", pod.name))
            })
        })?;
    Some(Obstacle {
        why: Why::new(
            Reason::OldObjectsRemain,
            format!("{whose} still has {what}"),
        ),
        awaited_name: Some(name),
    })
}
