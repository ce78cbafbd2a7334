//! Takes a released pod through the scheduling gate, and steers it to its planned node.
//!
//! A pod's `gate` goes from Closed to Lifting when it is released, to Nominated on the nomination's reply, and to Open
//! when the watch shows it without the gate. The pod is charged from Lifting on.

use std::sync::Arc;

use muster_api::{Labelled, Reason, WrapperStatus, kueue, labels};
use muster_dispatch::Dispatcher;
use muster_workload::item::{Renderer, prefer_node};
use muster_workload::resources::HOSTNAME;
use muster_workload::view::{Gate, Pod, Uid};
use serde_json::{Value, json};

use super::outbox::Outbox;
use super::removal;
use crate::cache::{Cache, Index};
use crate::protocol::{Action, Reply, Request};

/// What the pods of one attempt get as they pass the gate.
pub struct Attempt<'a> {
    pub renderer: &'a Renderer<'a>,
    pub record: &'a WrapperStatus,
    pub dispatcher: &'a Dispatcher,
}

/// Sends the next request for a pod that has been released. Only a clean-up pod has no `attempt`.
pub fn lift(
    pod: &Pod,
    attempt: Option<&Attempt>,
    may_skip_nomination: impl Fn() -> bool,
    out: &mut Outbox,
) {
    // Once one of the two ways has been taken, the pod stays on it. A pod that has preferences of its own gets none for
    // its planned node, so it needs the nomination.
    let has_sent = |action: fn(Uid) -> Action| !out.may_send(action(pod.uid.clone()));
    let skips_nomination = || {
        has_sent(Action::Ungate)
            || (!has_sent(Action::Nominate) && !pod.has_node_preference && may_skip_nomination())
    };
    match (pod.gate, &pod.node) {
        _ if !pod.is_staying() => {}
        // Another scheduler might never clear the nomination, and an autoscaler adds no node for a pod that has one.
        (Gate::Lifting, Some(node))
            if pod.uses_default_scheduler && attempt.is_some() && !skips_nomination() =>
        {
            out.send(Action::Nominate(pod.uid.clone()), || {
                removal::patch_pod_status(pod, json!({"nominatedNodeName": node}))
            })
        }
        (Gate::Lifting | Gate::Nominated, _) => ungate(pod, attempt, out),
        _ => {}
    }
}

fn ungate(pod: &Pod, attempt: Option<&Attempt>, out: &mut Outbox) {
    out.send(Action::Ungate(pod.uid.clone()), || {
        let of_kueue = kueue::GATES.into_iter().filter(|_| pod.has_kueue_gates);
        let gates = [labels::GATE].into_iter().chain(of_kueue);
        let gates = gates.map(|name| json!({"name": name, "$patch": "delete"}));
        let mut patch = json!({"spec": {"schedulingGates": Value::from_iter(gates)}});
        if let Some(attempt) = attempt {
            add_placement(&mut patch, pod, attempt.renderer);
            add_planned_node(&mut patch, pod, attempt);
            if !pod.has_scale_down_setting {
                attempt.renderer.protect_from_scale_down(&mut patch);
            }
        }
        Request::patch(&removal::pod_path(pod), &pod.uid, patch)
    })
}

/// Whether a pod must run on its planned node, and does not only prefer it.
///
/// A preference can lose against the scheduler's other scores, so it is not enough without a nomination. But either way
/// can fail: a scheduler may ignore every hint, or refuse the planned node for a reason that Muster does not see. So each
/// attempt that times out at its start makes the next one take the other way.
fn requires_planned_node(is_nomination_refused: bool, record: &WrapperStatus) -> bool {
    let latest = record.history.iter().rev();
    let timeouts = latest.take_while(|past| past.reason == Reason::StartTimeout);
    is_nomination_refused != (timeouts.count() % 2 == 1)
}

fn add_planned_node(patch: &mut Value, pod: &Pod, attempt: &Attempt) {
    let Some(name) = &pod.node else {
        return;
    };
    let node = attempt.dispatcher.node(name);
    match node.and_then(|node| node.labels.label(HOSTNAME)) {
        Some(host) if requires_planned_node(pod.is_nomination_refused, attempt.record) => {
            patch["spec"]["nodeSelector"][HOSTNAME] = host.into()
        }
        // The patch would replace the pod's own preferences.
        _ if pod.has_node_preference => {}
        _ => drop(prefer_node(patch, name)),
    }
}

/// A pod that something else created lacks its queue's selector, tolerations and annotations. Kubernetes lets the
/// selector be added only while the pod is gated, so they go into the patch that removes the gate.
fn add_placement(patch: &mut Value, pod: &Pod, renderer: &Renderer) {
    let of_group = || {
        pod.member
            .as_ref()
            .and_then(|member| renderer.additions.of(&member.item, &member.group))
    };
    let additions = renderer.additions.pods.get(&pod.uid).or_else(of_group);
    if !renderer.tolerations.is_empty()
        || additions.is_some_and(|additions| !additions.tolerations.is_empty())
    {
        patch["spec"]["tolerations"] = json!(pod.tolerations);
    }
    if let Some(additions) = additions {
        additions.patch(patch);
    }
    renderer.add_queue_placement(patch);
    for (key, value) in pod.pin.as_deref().into_iter().flatten() {
        patch["spec"]["nodeSelector"][key] = value.as_str().into();
    }
    match pod.member.as_ref().filter(|_| pod.is_member_assumed) {
        Some(member) => renderer.add_membership(patch, &member.item, Some(&member.group)),
        None => renderer.add_queue_annotations(patch),
    }
}

/// The pod once its nomination has been answered. An API server that drops the field without an error has refused it too.
pub fn nominated(pod: Option<&Arc<Pod>>, reply: &Reply) -> Option<Pod> {
    pod.filter(|pod| pod.gate == Gate::Lifting).map(|pod| Pod {
        gate: Gate::Nominated,
        is_nomination_refused: !reply.object().is_some_and(|raw| Pod::is_nominated(&raw)),
        ..Pod::clone(pod)
    })
}

/// For a wrapper that will lift no more gates: its released pods that never passed, set back to Closed so that they
/// give their room back. A pod with a request in doubt may be running, and is left as it is.
pub fn regated(index: &Index, out: &Outbox) -> Vec<Pod> {
    let released = index
        .pods_of(out.key())
        .filter(|pod| matches!(pod.gate, Gate::Lifting | Gate::Nominated));
    released
        .filter(|pod| {
            out.is_settled(Action::Nominate(pod.uid.clone()))
                && out.is_settled(Action::Ungate(pod.uid.clone()))
        })
        .map(|pod| Pod {
            gate: Gate::Closed,
            node: None,
            pin: None,
            ..Pod::clone(pod)
        })
        .collect()
}

/// kube-scheduler clears a useless nomination only while it tries to preempt, which it never does for some pods. An
/// autoscaler adds no node for a pod that is nominated, so such a pod would wait for ever.
pub fn withdraw_nomination(pod: &Pod, cache: &Cache, out: &mut Outbox) {
    if pod.is_nomination_unschedulable
        && pod.is_ungated()
        && cache.never_preempts(&pod.info.priority_class)
    {
        out.send(Action::Unnominate(pod.uid.clone()), || {
            removal::patch_pod_status(pod, json!({"nominatedNodeName": null}))
        });
    }
}

#[cfg(test)]
mod tests {
    use muster_api::{PastAttempt, Time};

    use super::*;

    #[test]
    fn each_start_timeout_in_a_row_switches_between_preferring_and_requiring_the_node() {
        use Reason::{Preempted, StartTimeout};
        let cases: [(&[Reason], bool); 5] = [
            (&[], false),
            (&[StartTimeout], true),
            (&[StartTimeout, StartTimeout], false),
            (&[StartTimeout, Preempted], false),
            (&[StartTimeout, Preempted, StartTimeout], true),
        ];
        for (reasons, is_required) in cases {
            let past = |reason: &Reason| PastAttempt {
                reason: *reason,
                attempt: 1,
                admitted_at: Time::default(),
                ended_at: Time::default(),
                message: String::new(),
            };
            let record = WrapperStatus {
                history: reasons.iter().map(past).collect(),
                ..WrapperStatus::default()
            };
            let found = [false, true].map(|is_refused| requires_planned_node(is_refused, &record));
            assert_eq!(found, [is_required, !is_required], "{reasons:?}");
        }
    }
}
