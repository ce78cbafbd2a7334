//! Takes a released pod through the scheduling gate: nominates its planned node, and then removes the gate.
//!
//! A pod's `gate` goes from Closed to Lifting when it is released, to Nominated on the nomination's reply, and to Open
//! when the watch shows it without the gate. The pod is charged from Lifting on.

use std::sync::Arc;

use muster_api::{kueue, labels};
use muster_workload::item::{Renderer, prefer_node};
use muster_workload::view::{Gate, Pod};
use serde_json::{Value, json};

use super::outbox::Outbox;
use super::removal;
use crate::cache::{Cache, Index};
use crate::protocol::{Action, Request};

/// Sends the next request for a pod that has been released. Only a clean-up pod has no `renderer`.
pub fn lift(pod: &Pod, renderer: Option<&Renderer>, out: &mut Outbox) {
    match (pod.gate, &pod.node) {
        _ if !pod.is_live() || pod.deleted.is_some() => {}
        (Gate::Lifting, Some(node)) if pod.honours_nomination && renderer.is_some() => out
            .send(Action::Nominate(pod.uid.clone()), || {
                removal::patch_pod_status(pod, json!({"nominatedNodeName": node}))
            }),
        (Gate::Lifting | Gate::Nominated, _) => ungate(pod, renderer, None, out),
        _ => {}
    }
}

/// As `lift`, in one request: the pod prefers its planned node, and is not nominated for it.
pub fn lift_with_preference(pod: &Pod, renderer: &Renderer, out: &mut Outbox) {
    if pod.gate == Gate::Lifting && pod.is_staying() {
        ungate(pod, Some(renderer), pod.node.as_deref(), out);
    }
}

fn ungate(pod: &Pod, renderer: Option<&Renderer>, preferred_node: Option<&str>, out: &mut Outbox) {
    out.send(Action::Ungate(pod.uid.clone()), || {
        let of_kueue = kueue::GATES.into_iter().filter(|_| pod.has_kueue_gates);
        let gates = [labels::GATE].into_iter().chain(of_kueue);
        let gates = gates.map(|name| json!({"name": name, "$patch": "delete"}));
        let mut patch = json!({"spec": {"schedulingGates": Value::from_iter(gates)}});
        renderer.inspect(|renderer| add_placement(&mut patch, pod, renderer));
        preferred_node.and_then(|node| prefer_node(&mut patch, node));
        Request::patch(&removal::pod_path(pod), &pod.uid, patch)
    })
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

/// The pod once its nomination has been carried out or refused. A nomination is only a hint, so a refusal does not stop the pod.
pub fn nominated(pod: Option<&Arc<Pod>>) -> Option<Pod> {
    pod.filter(|pod| pod.gate == Gate::Lifting).map(|pod| Pod {
        gate: Gate::Nominated,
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
