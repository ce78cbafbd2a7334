//! Reads and deletes the objects that the old operator made for an inherited object.
//!
//! They lack Muster's labels, so no watch has them. They are read live, soon after the object's pods change and then
//! ever more rarely.

use muster_api::{GroupKind, Span, Time, names};
use muster_dialects::migration::{LiveRead, Part};
use smol_str::SmolStr;

use super::inherited::Inherited;
use crate::cache::Kinds;
use crate::protocol::{Action, Request};
use crate::reconcile::outbox::Outbox;
use crate::settings::Settings;

const SHORTEST_GAP: Span = Span::seconds(1);
const LONGEST_GAP: Span = Span::seconds(30);

/// `None` until all have been read.
pub fn read(
    known: &mut Inherited,
    parts: Vec<Part>,
    settings: &Settings,
    kinds: &Kinds,
    out: &mut Outbox,
) -> Option<Vec<(Part, LiveRead)>> {
    let (key, clock) = (out.key(), out.clock());
    let quiet_since = known.quiet_since.unwrap_or(clock.now);
    let gap_after = |read_at: Time| (read_at - quiet_since).clamp(SHORTEST_GAP, LONGEST_GAP);
    let is_due = !parts.is_empty() && clock.passed(known.read_at + gap_after(known.read_at));
    if is_due {
        known.read_at = clock.now;
        out.requeue_after(gap_after(clock.now));
    }
    let read = |part: Part| {
        let id = SmolStr::from(format!("{}/{}", part.kind, part.name));
        let is_allowed = part.kind == GroupKind::POD
            || settings.allowed.check(&part.kind).is_ok()
            || known.dialect.own_kinds().contains(&part.kind);
        let is_readable = is_allowed
            && names::is_plain_name(&part.name)
            && out.require_kind(kinds, &part.kind, quiet_since).is_ok();
        let Some(collection) = kinds.collection(&part.kind).filter(|_| is_readable) else {
            return Some((part, LiveRead::Unknown));
        };
        if is_due || !known.readings.contains_key(&id) {
            out.send(Action::Read(0, id.clone()), || {
                Request::get(collection.object_path(&key.namespace, &part.name))
            });
        }
        Some((part, known.readings.get(&id)?.clone()))
    };
    // Collecting into an `Option` at once would stop at the first unread part, and not ask for the others.
    Vec::from_iter(parts.into_iter().map(read))
        .into_iter()
        .collect()
}

/// Returns whether any part is still there.
pub fn delete(parts: &[(Part, LiveRead)], kinds: &Kinds, out: &mut Outbox) -> bool {
    let namespace = &out.key().namespace;
    for (part, reading) in parts {
        if let LiveRead::Present(object) = reading
            && object["metadata"]["deletionTimestamp"].is_null()
            && let Some(uid) = object["metadata"]["uid"].as_str()
        {
            out.try_send(Action::Delete(uid.into()), || {
                Some(Request::delete(
                    kinds
                        .collection(&part.kind)?
                        .object_path(namespace, &part.name),
                    uid,
                    None,
                ))
            });
        }
    }
    parts
        .iter()
        .any(|(_, reading)| matches!(reading, LiveRead::Present(_)))
}
