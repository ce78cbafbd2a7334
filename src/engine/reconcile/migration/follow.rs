//! Does for an inherited object what its old operator would: follows its run, updates its status, and finalizes it.

use std::sync::Arc;

use muster_api::{Span, labels};
use muster_dialects::migration::{InheritedState, Next, Progress};
use muster_dialects::spark::ROLE_LABEL;
use muster_dispatch::Dispatcher;
use muster_workload::view::Pod;
use tracing::info;

use super::edits::{self, Edit};
use super::inherited::Inherited;
use super::parts;
use crate::cache::{Cache, Kinds};
use crate::protocol::{Action, Collection, Request};
use crate::reconcile::outbox::Outbox;
use crate::settings::Settings;

/// Returns false once the object can be run as a wrapper.
pub fn follow(
    known: &mut Inherited,
    pods: &[Arc<Pod>],
    settings: &Settings,
    cache: &Cache,
    dispatcher: &Dispatcher,
    out: &mut Outbox,
) -> bool {
    let (key, clock, kinds, object) = (out.key(), out.clock(), cache.kinds(), known.tree());
    let quiet_since = *known.quiet_since.get_or_insert(clock.now);
    let progress = known.predecessor.progress(&object, pods);
    let has_begun = matches!(progress, Progress::Running(_) | Progress::Ended { .. });
    let edit = if has_begun {
        edits::check(known, settings, cache, dispatcher, out)
    } else {
        Edit::None
    };
    let status = match progress {
        _ if matches!(edit, Edit::Unchecked) => return true,
        _ if matches!(edit, Edit::Valid)
            && let Some(status) = known.predecessor.invalidated(&object) =>
        {
            status
        }
        Progress::New => return false,
        Progress::Waiting(parts) => {
            let Some(parts) = parts::read(known, parts, settings, kinds, out) else {
                return true;
            };
            return parts::delete(&parts, kinds, out) || pods.iter().any(|pod| pod.is_live());
        }
        Progress::Running(parts) => {
            let Some(parts) = parts::read(known, parts, settings, kinds, out) else {
                return true;
            };
            let remains = InheritedState {
                parts: &parts,
                pods,
                quiet_since,
                is_listed: known.is_listed,
                clock,
            };
            let mut status = match known.predecessor.follow(&object, &remains) {
                Next::Status(status) => status,
                Next::Wait => object["status"].clone(),
                Next::DeleteParts => {
                    parts::delete(&parts, kinds, out);
                    return true;
                }
                Next::ListDrivers => {
                    out.send(Action::ConfirmAbsent("driver".into()), || {
                        list_drivers(known)
                    });
                    return true;
                }
            };
            edits::add_to_status(known, &edit, &mut status);
            // Any other change is stored first, or a stop could overwrite the end of a run that has really finished.
            let why = suspension(known).or_else(|| dispatcher.eviction(key).cloned());
            let why = why.filter(|_| status == object["status"]);
            why.and_then(|why| known.predecessor.stopped(&object, &why, clock.now))
                .unwrap_or(status)
        }
        Progress::Ended { at, .. } => {
            known.readings.clear();
            let end = at.zip(known.dialect.time_to_live(&known.object));
            if end.is_some_and(|(at, seconds)| clock.passed(at + Span::seconds(seconds.max(0)))) {
                out.send(Action::Delete(key.uid.clone()), || {
                    Request::delete_unchanged(known.path(), &known.object.meta)
                });
            }
            return true;
        }
    };
    if status != object["status"] {
        out.send(Action::Status, || {
            info!(namespace = %key.namespace, name = %known.object.meta.name, "updating an inherited object");
            Request::status(known.dialect.names(), &known.object.meta, status)
        });
    }
    true
}

fn list_drivers(known: &Inherited) -> Request {
    let meta = &known.object.meta;
    let selector = format!(
        "{}={},{ROLE_LABEL}=driver",
        known.predecessor.pod_label(),
        meta.name
    );
    Request::list(
        &Collection::all("v1", "pods").path(&meta.namespace),
        &[("labelSelector", &selector)],
    )
}

fn suspension(known: &Inherited) -> Option<String> {
    let is_suspended = known
        .object
        .meta
        .label_or_annotation(labels::SUSPEND)
        .is_some_and(|text| text.trim() == "true");
    is_suspended.then(|| format!("the annotation {} is true", labels::SUSPEND))
}

/// For an object that is being deleted: deletes the parts that the garbage collector would leave, and then removes the
/// old operator's finalizer, which nothing else would remove.
pub fn finalize(known: &mut Inherited, settings: &Settings, kinds: &Kinds, out: &mut Outbox) {
    let unowned = known.predecessor.unowned(&known.tree());
    if parts::read(known, unowned, settings, kinds, out)
        .is_none_or(|parts| parts::delete(&parts, kinds, out))
    {
        return;
    }
    let meta = &known.object.meta;
    let mut finalizers = meta.finalizers.iter().enumerate();
    if let Some((position, name)) =
        finalizers.find(|(_, name)| known.predecessor.finalizers().contains(&&***name))
    {
        out.send(Action::RemoveFinalizer(name.into()), || {
            Request::remove_finalizer(&known.path(), &meta.uid, position, name)
        });
    }
}
