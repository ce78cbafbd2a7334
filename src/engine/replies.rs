//! What the API server's replies mean.

use std::sync::Arc;

use muster_api::{GroupKind, Reason, Span, Time, Why};
use muster_workload::lifecycle::{Clock, ObjectState};
use muster_workload::view::{Gate, Key, Object, Pod, Raw};
use tracing::{debug, error, warn};

use super::Engine;
use super::entry::StatusRefusal;
use super::protocol::{Act, Purpose, Reply, Source};
use super::writer::Outcome;

/// How long the cache may take to show an object before it is read live.
const CACHE_LAG: Span = Span::seconds(5);
const AFTER_REFUSAL: Span = Span::seconds(30);

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct ConfigMap {
    data: muster_api::Labels,
}

/// Whether trying the same create again can never work.
pub fn is_permanent(code: u16, message: &str) -> bool {
    const PASSING: [&str; 6] = [
        "exceeded quota",
        "status unknown for quota",
        "error looking up service account",
        "being terminated",
        "is terminating",
        "not yet ready",
    ];
    match code {
        403 => !PASSING.iter().any(|words| message.contains(words)),
        _ => matches!(code, 400 | 404 | 405 | 413 | 415 | 422),
    }
}

fn is_pod(object: &Raw) -> bool {
    #[derive(serde::Deserialize)]
    struct Head {
        kind: String,
    }
    object.read::<Head>().is_ok_and(|head| head.kind == GroupKind::POD.kind)
}

impl Engine {
    pub(super) fn replied(&mut self, purpose: &Purpose, reply: Reply, now: Time) {
        let Purpose { key, act } = purpose;
        let outcome = match (&reply, act) {
            (Reply::Done { .. } | Reply::Refused { code: 404, .. }, Act::Read(..))
            | (_, Act::Nominate(_) | Act::Check(..) | Act::Event(_))
            | (_, Act::CheckPod(..) | Act::ReadEvents(..) | Act::ReadLog(_) | Act::SaveLog(_)) => Outcome::Known,
            (
                Reply::Done { .. },
                Act::Status | Act::QueueStatus(_) | Act::SubtreeStatus | Act::Create(..) | Act::Input(_),
            ) => Outcome::Known,
            (Reply::Done { .. }, _) | (Reply::Refused { code: 404, .. }, Act::Delete(_) | Act::Force(..)) => {
                Outcome::AwaitsWatch
            }
            _ => Outcome::Failed,
        };
        self.writer.finish(purpose, outcome, &reply, now);
        self.metrics.replied(&act.method(), reply.code());
        match &reply {
            Reply::Refused { code: 403, message } if let Some(at) = message.find(" is forbidden: User ") => {
                error!(namespace = %key.namespace, "Muster lacks a right:{}", &message[at + " is forbidden:".len()..])
            }
            // The words of a refusal can quote a user's object, so they go to its status and not into the log.
            Reply::Refused { code, .. } if matches!(code, 404 | 409) => {
                debug!(namespace = %key.namespace, ?act, code, "refused")
            }
            Reply::Refused { code, .. } => {
                warn!(namespace = %key.namespace, uid = %key.uid, ?act, code, "the API server refused a request")
            }
            Reply::Lost(cause) => {
                warn!(namespace = %key.namespace, uid = %key.uid, ?act, "a request got no answer: {cause}")
            }
            Reply::Done { .. } => {}
        }
        // A successor must not lead while it still takes this pod for one that is not charged.
        if let Act::Ungate(_) | Act::Join(_) = act
            && let Some(pod) = reply.object()
        {
            self.note_version(Source::Pods, &pod.meta);
        }
        match act {
            Act::QueueStatus(name) => return self.publisher.queue_replied(name, reply.object().as_ref(), now),
            Act::SubtreeStatus => return self.subtree_replied(key, reply.object(), now),
            _ if self.is_schedule(key) => return self.schedule_replied(key, act, reply),
            _ if self.is_inherited(key) => return self.inherited_replied(key, act, &reply),
            Act::Event(_) => return,
            Act::Input(name) => {
                let data = reply.object().map(|object| object.read::<ConfigMap>().unwrap_or_default().data);
                if let Some(entry) = self
                    .entries
                    .get_mut(key)
                    .filter(|_| data.is_some() || matches!(reply, Reply::Refused { code: 404, .. }))
                {
                    entry.take_input(name, data);
                }
            }
            Act::ReadLog(uid) | Act::SaveLog(uid) => self.log_replied(key, act, uid, reply),
            Act::ReadEvents(attempt, item) | Act::CheckPod(attempt, item)
                if self.entries.get(key).is_some_and(|entry| entry.record.attempt == *attempt) =>
            {
                self.cause_replied(key, act, item, &reply);
            }
            Act::CheckEdit(..) if let Some(entry) = self.entries.get_mut(key) => {
                entry.stale |= entry.edit_check.as_mut().is_some_and(|check| check.take_reply(act, &reply));
            }
            Act::Hand(_) => self.handed(key, reply),
            Act::Status => self.status_replied(key, &reply, now),
            Act::Create(attempt, item) | Act::Check(attempt, item) | Act::Read(attempt, item)
                if self.entries.get(key).is_some_and(|entry| entry.record.attempt == *attempt) =>
            {
                self.item_replied(purpose, item, reply, now);
            }
            // Its wrapper was deleted while the pod was being created.
            Act::Create(..) if let Some(raw) = reply.object().filter(is_pod) => self.foresee_pod(&raw, now),
            // A nomination is only a hint, so the pod goes on without it.
            Act::Nominate(uid) => {
                let pod = self.index.pod(&Key { namespace: key.namespace.clone(), uid: uid.clone() });
                if let Some(pod) = pod.filter(|pod| pod.gate == Gate::Lifting) {
                    let nominated = Arc::new(Pod { gate: Gate::Nominated, ..Pod::clone(pod) });
                    self.dirty.extend(self.index.put_pod(nominated));
                }
            }
            Act::Delete(uid)
                if outcome == Outcome::AwaitsWatch || matches!(reply, Reply::Refused { code: 409, .. }) =>
            {
                for finding in self.entries.get_mut(key).into_iter().flat_map(|entry| entry.feedback.values_mut()) {
                    if matches!(&finding.object_state, ObjectState::LastSeen(object, _) if object.uid == *uid) {
                        finding.object_state = ObjectState::Unknown;
                    }
                }
            }
            _ => {}
        }
        self.dirty.insert(key.clone());
    }

    fn status_replied(&mut self, key: &Key, reply: &Reply, now: Time) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        if let Some(object) = reply.object() {
            // A write that changed nothing makes no new version, so nothing else would say that it is shown.
            if let Some(sent) = entry.sent.take_if(|_| object.meta.version() == entry.object.meta.version()) {
                entry.shown = sent.fingerprint;
            }
            entry.refusal = None;
            let names = entry.owner.names;
            self.note_written(names, &object.meta);
            return self.wrapper_changed(key, Some(object), now);
        }
        entry.shown = 0;
        let Reply::Refused { code, message } = reply else { return };
        if reply.leaves_doubt() || matches!(code, 404 | 409 | 429) {
            return;
        }
        let message = format!("the API server refused its status: {message}");
        let is_new = entry.refusal.as_ref().is_none_or(|known| known.message != message);
        entry.refusal = Some(StatusRefusal { message: message.clone(), is_too_large: reply.is_too_large() });
        // A wrapper whose admission cannot be stored must not keep its room from others.
        if entry.is_being_admitted() && (*code >= 500 || is_permanent(*code, &message) || reply.is_too_large()) {
            entry.revert();
            entry.barred_until = now + AFTER_REFUSAL;
        }
        if is_new {
            self.tell_of_refused_status(key, message, now);
        }
    }

    fn item_replied(&mut self, Purpose { key, act }: &Purpose, name: &str, reply: Reply, now: Time) {
        self.entries.get_mut(key).into_iter().for_each(|entry| entry.unshelve_records());
        let Some(entry) = self.entries.get(key) else { return };
        let Some(status) = entry.record.item(name) else { return };
        let (attempt, meaning) = (entry.record.attempt, entry.meaning.clone());
        let (kind, raw) = (GroupKind::of(&status.api_version, &status.kind), reply.object());
        let object = raw.as_ref().map(|raw| Arc::new(Object::new(kind.clone(), raw)));
        let what = format!("{} {}", status.kind, status.object_name);
        let refused = |message: &str| {
            ObjectState::Refused(Why::new(
                Reason::ItemRefused,
                format!("the API server refused {} {what}: {message}", status.api_version),
            ))
        };
        let seen =
            |object: &Arc<Object>| match self.index.object(&object.uid).filter(|cached| cached.as_item().is_some()) {
                Some(_) => ObjectState::Unknown,
                None => ObjectState::LastSeen(object.clone(), now + CACHE_LAG),
            };
        let object_state = match (act, &reply, &object) {
            (Act::Check(..), Reply::Refused { code: 400 | 404 | 422, message }, _) => refused(message),
            (Act::Check(..), ..) if status.due_at.is_some() => return,
            (Act::Check(..), ..) => ObjectState::Checked,
            (Act::Create(..), _, Some(object)) => seen(object),
            (Act::Create(..), Reply::Refused { code: 409, .. }, _) => {
                let item = meaning.validated.items.iter().find(|item| item.name == name);
                return item.map_or((), |item| self.read_item(key, attempt, item, &Clock::at(now)));
            }
            (Act::Create(..), Reply::Refused { code, message }, _) if is_permanent(*code, message) => refused(message),
            (Act::Create(..), Reply::Refused { message, .. } | Reply::Lost(message), _) => {
                ObjectState::Delayed(format!("{what} cannot be created yet: {message}"))
            }
            (Act::Read(..), Reply::Refused { code: 404, .. }, _) => ObjectState::Absent,
            (Act::Read(..), _, Some(object)) => {
                let maker = object.as_item().map(|member| {
                    (Key { namespace: key.namespace.clone(), uid: member.wrapper.clone() }, member.attempt)
                });
                match maker {
                    _ if object.uid == status.uid || maker == Some((key.clone(), attempt)) => seen(object),
                    _ if !status.uid.is_empty() => ObjectState::Absent,
                    _ if object.deleting
                        || maker.is_some_and(|(maker, _)| maker == *key || !self.entries.contains_key(&maker)) =>
                    {
                        ObjectState::Delayed(format!("waiting for an earlier {what} to go"))
                    }
                    _ => ObjectState::Refused(Why::new(
                        Reason::NameTaken,
                        format!("{what} already exists, and is not this wrapper's"),
                    )),
                }
            }
            _ => return,
        };
        if let Some(raw) = raw.filter(|_| kind == GroupKind::POD && matches!(object_state, ObjectState::LastSeen(..))) {
            self.foresee_pod(&raw, now);
        }
        if let Some(entry) = self.entries.get_mut(key) {
            let finding = entry.feedback.entry(name.to_owned()).or_default();
            finding.object_state = object_state;
            if let (Act::Create(..), Reply::Done { warnings, .. }) = (act, reply) {
                finding.warnings = warnings;
            }
        }
    }
}
