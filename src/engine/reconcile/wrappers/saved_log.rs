//! Saves the log of a failed pod before a retry removes it, for `muster logs --previous`.
//!
//! The log goes into a Secret, because it may hold what those who can read a wrapper's status must not see.

use std::sync::Arc;

use muster_api::{Reason, Span, State, labels, names};
use muster_workload::view::{Pod, Uid};
use serde_json::json;

use super::entry::{Entry, SavedLog};
use crate::protocol::{Action, Collection, Reply, Request};
use crate::reconcile::outbox::Outbox;
use crate::reconcile::removal;

const MAX_BYTES: usize = 256 * 1024;
const LOG_QUERY: &str = "tailLines=2000&limitBytes=4194304";
/// A node that does not answer must not hold up the retry.
const TIMEOUT: Span = Span::seconds(5);

fn tail(log: &str) -> &str {
    &log[log.ceil_char_boundary(log.len().saturating_sub(MAX_BYTES))..]
}

/// Returns whether the removal of the attempt must wait for the log.
pub fn save(entry: &Entry, pods: &[Arc<Pod>], out: &mut Outbox) -> bool {
    let (key, clock, record) = (out.key(), out.clock(), &entry.record);
    if record.state != State::Requeuing || record.reason != Reason::ItemFailed {
        return false;
    }
    // Of a failed item, the pod that failed first is the likeliest to have the cause.
    let has_failed = |pod: &Pod| {
        let member = pod
            .member
            .as_ref()
            .filter(|member| member.attempt == record.attempt);
        member
            .and_then(|member| record.item(&member.item))
            .is_some_and(|item| item.reason == Reason::ItemFailed)
    };
    let failed = pods
        .iter()
        .filter(|pod| pod.deleted.is_none() && has_failed(pod));
    let failed =
        failed.filter_map(|pod| Some((pod.failure.as_ref()?, pod.failed_container.as_ref()?, pod)));
    let Some((_, container, pod)) = failed.min_by_key(|(failure, ..)| *failure) else {
        return false;
    };
    match &entry.saved_log {
        SavedLog::Done(uid) if *uid == pod.uid => return false,
        _ if clock.passed(clock.excluding_downtime(record.since) + TIMEOUT) => return false,
        SavedLog::Read(uid, log) if *uid == pod.uid => out.send(Action::SaveLog(uid.clone()), || {
            let (name, mut owner) = (names::saved_log_name(&key.uid), entry.owner.reference());
            (owner["controller"], owner["blockOwnerDeletion"]) = (false.into(), false.into());
            let annotations = json!({labels::POD: pod.name, labels::ATTEMPT: record.attempt.to_string()});
            let secret = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": name, "annotations": annotations, "ownerReferences": [owner]},
                "data": {labels::SAVED_LOG_KEY: k8s_openapi::ByteString(log.clone().into_bytes())},
            });
            Request::apply(&Collection::all("v1", "secrets").object_path(&key.namespace, &name), &secret)
        }),
        _ => out.send(Action::ReadLog(pod.uid.clone()), || {
            Request::get(format!("{}/log?container={container}&{LOG_QUERY}", removal::pod_path(pod)))
        }),
    }
    true
}

pub fn take_reply(entry: &mut Entry, action: &Action, uid: &Uid, reply: &Reply) {
    entry.saved_log = match (action, reply) {
        (Action::ReadLog(_), Reply::Done { body, .. })
            if entry.record.state == State::Requeuing =>
        {
            SavedLog::Read(uid.clone(), tail(body).to_owned())
        }
        _ => SavedLog::Done(uid.clone()),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_keeps_its_end_and_whole_characters() {
        let log = format!("{}the end", "é".repeat(MAX_BYTES));
        assert_eq!(
            (
                tail(&log).len(),
                tail(&log).ends_with("éthe end"),
                tail("short")
            ),
            (MAX_BYTES - 1, true, "short")
        );
    }
}
