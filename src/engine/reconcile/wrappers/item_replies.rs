//! Turns the replies to creates, reads and deletions of items into feedback, which the wrapper's next step observes.

use std::sync::Arc;

use muster_api::{GroupKind, Reason, Span, Why};
use muster_workload::item::Item;
use muster_workload::lifecycle::ObjectState;
use muster_workload::view::{Object, Raw, Uid};

use super::entry::Entry;
use super::store::Store;
use crate::cache::{Cache, Kinds, wrapper_key};
use crate::protocol::{Action, Permanent, Reply, Request, RequestError, Transient};
use crate::reconcile::outbox::Outbox;

/// How long the cache may take to show an object before it is read live.
const CACHE_LAG: Span = Span::seconds(5);

pub fn read_live(attempt: u32, item: &Item, kinds: &Kinds, out: &mut Outbox) {
    let namespace = &out.key().namespace;
    out.try_send(Action::Read(attempt, item.name.as_str().into()), || {
        let target = item.target.as_ref()?;
        Some(Request::get(
            kinds
                .collection(&target.kind)?
                .object_path(namespace, &target.name),
        ))
    });
}

/// Takes the reply to a create, a dry run or a read of an item of the latest attempt. Returns the item's object if that
/// is a pod which the cache lacks.
pub fn take(
    store: &mut Store,
    action: &Action,
    name: &str,
    reply: &Reply,
    cache: &Cache,
    out: &mut Outbox,
) -> Option<Raw> {
    let key = out.key();
    store.get_mut(key)?.expand_records();
    let entry = store.get(key)?;
    let (attempt, status) = (entry.record.attempt, entry.record.item(name)?);
    let (kind, raw) = (
        GroupKind::of(&status.api_version, &status.kind),
        reply.object(),
    );
    let object = raw
        .as_ref()
        .map(|raw| Arc::new(Object::new(kind.clone(), raw)));
    let what = format!("{} {}", status.kind, status.object_name);
    let refused = |error: RequestError| {
        let message = format!(
            "the API server refused {} {what}: {error}",
            status.api_version
        );
        ObjectState::Refused(Why::new(Reason::ItemRefused, message))
    };
    let seen = |object: &Arc<Object>| match cache
        .index()
        .object(&object.uid)
        .filter(|cached| cached.as_item().is_some())
    {
        Some(_) => ObjectState::Unknown,
        None => ObjectState::LastSeen(object.clone(), out.clock().now + CACHE_LAG),
    };
    let object_state = match (action, reply.error(), &object) {
        (
            Action::DryRunItem(..),
            Some(
                error @ RequestError::Permanent(
                    Permanent::BadRequest | Permanent::NotFound | Permanent::Invalid,
                    _,
                ),
            ),
            _,
        ) => refused(error),
        (Action::DryRunItem(..), ..) if status.due_at.is_some() => return None,
        (Action::DryRunItem(..), ..) => ObjectState::Checked,
        (Action::Create(..), _, Some(object)) => seen(object),
        (Action::Create(..), Some(RequestError::Transient(Transient::Conflict, _)), _) => {
            read_live(
                attempt,
                entry
                    .spec
                    .validated
                    .items
                    .iter()
                    .find(|item| item.name == name)?,
                cache.kinds(),
                out,
            );
            return None;
        }
        (Action::Create(..), Some(error @ RequestError::Permanent(..)), _) => refused(error),
        (Action::Create(..), Some(error), _) => {
            ObjectState::Delayed(format!("{what} cannot be created yet: {error}"))
        }
        (Action::Read(..), ..) if reply.is_not_found() => ObjectState::Absent,
        (Action::Read(..), _, Some(object)) => {
            let creator = object
                .as_item()
                .map(|member| (wrapper_key(&key.namespace, member), member.attempt));
            if object.uid == status.uid || creator == Some((key.clone(), attempt)) {
                seen(object)
            } else if !status.uid.is_empty() {
                ObjectState::Absent
            } else if object.deleting
                || creator
                    .is_some_and(|(wrapper, _)| wrapper == *key || store.get(&wrapper).is_none())
            {
                ObjectState::Delayed(format!("waiting for an earlier {what} to go"))
            } else {
                ObjectState::Refused(Why::new(
                    Reason::NameTaken,
                    format!("{what} already exists, and is not this wrapper's"),
                ))
            }
        }
        _ => return None,
    };
    let uncached_pod =
        raw.filter(|_| kind == GroupKind::POD && matches!(object_state, ObjectState::LastSeen(..)));
    let feedback = store.get_mut(key)?.item_feedback(name);
    feedback.object_state = object_state;
    if let (Action::Create(..), Reply::Done { warnings, .. }) = (action, reply) {
        feedback.warnings.clone_from(warnings);
    }
    uncached_pod
}

/// Forgets an object that only a reply had shown, once it is known to be gone. No watch event would say so.
pub fn take_deletion(entry: &mut Entry, uid: &Uid, reply: &Reply) {
    if reply.error().is_none() || reply.is_not_found() || reply.is_conflict() {
        for feedback in entry.feedback.values_mut() {
            if matches!(&feedback.object_state, ObjectState::LastSeen(object, _) if object.uid == *uid)
            {
                feedback.object_state = ObjectState::Unknown;
            }
        }
    }
}
