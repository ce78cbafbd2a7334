//! Under Kueue, a pod beyond its group's booking stays gated until a Workload of its own is admitted.

use std::sync::Arc;

use muster_dispatch::{PodRequirements, TaskGroupBooking};
use muster_workload::view::{Object, Pod};

use super::plan::{Operation, Plan, PlanInput};
use super::submission::{Submission, SubmittedGroup};
use super::system::Answer;
use super::{kueue, workload};

const POD_SET: &str = "extra";

/// Plans the extra pods of one group, whose booking is now `left`. The Workloads that are in use are taken out of
/// `others`. Returns how many of its booked pods the group needs no more.
pub fn admit(
    plan: &mut Plan,
    input: &PlanInput,
    submission: &Submission,
    submitted: SubmittedGroup,
    left: &TaskGroupBooking,
    gangs_workload: &serde_json::Value,
    others: &mut Vec<Arc<Object>>,
) -> u32 {
    let own = |pod: &Pod| {
        let name = submission.name_for(&pod.uid);
        let found = others
            .iter()
            .find(|object| object.name == name)
            .map(|object| (object.clone(), object.tree()));
        (name, found)
    };
    let pods: Vec<_> = left.pods.iter().map(|pod| (pod, own(pod))).collect();
    let is_booked = |(pod, (_, found)): &&(&Arc<Pod>, (_, Option<(_, serde_json::Value)>))| {
        pod.is_ungated()
            && found
                .as_ref()
                .is_none_or(|(_, tree)| !workload::is_reserved(tree))
    };
    let booked = pods.iter().filter(is_booked).count() as u32;
    let staying = pods
        .iter()
        .filter(is_booked)
        .filter(|(pod, _)| pod.deleted.is_none())
        .count() as u32;
    // A booking can rise again after a scale-down, but quota that Kueue has been given back stays with Kueue.
    let covered = submitted
        .booking
        .count
        .saturating_sub(workload::given_back(gangs_workload, &submitted.name()));
    let mut free = left.count.min(covered).saturating_sub(staying);
    let mut allowed = left
        .max
        .unwrap_or(u32::MAX)
        .saturating_sub(left.active_pods().count() as u32);
    let base = plan
        .additions
        .as_ref()
        .and_then(|additions| additions.of(&submitted.item.name, &submitted.group.name))
        .cloned();

    for (pod, (name, found)) in pods
        .into_iter()
        .filter(|(pod, _)| pod.is_ungated() || pod.is_gated())
    {
        let answer = found
            .as_ref()
            .map(|(_, tree)| (tree, workload::answer(tree)));
        let has_room = pod.is_ungated() || allowed > 0;
        allowed -= u32::from(pod.is_gated() && allowed > 0);
        let is_kept = match answer {
            Some((tree, Answer::Granted)) => {
                plan.report(
                    found.as_ref(),
                    workload::progress(tree, pod.ready, [].into_iter(), input.now),
                );
                match kueue::admitted(tree, POD_SET, pod.info.requests(), input.flavors) {
                    Ok(additions) => plan.additions.iter_mut().for_each(|all| {
                        all.pods.insert(pod.uid.clone(), additions.clone());
                    }),
                    Err(error) => keep_gated(plan, pod, error.to_string()),
                }
                true
            }
            Some((_, Answer::Revoked(_))) if pod.is_ungated() => {
                plan.operations.extend(
                    pod.deleted
                        .is_none()
                        .then(|| Operation::DeletePod(pod.clone())),
                );
                true
            }
            _ if pod.is_ungated() || !has_room => {
                plan.gated_pods
                    .extend(pod.is_gated().then(|| pod.uid.clone()));
                false
            }
            _ if free > 0 => {
                free -= 1;
                false
            }
            Some((_, answer)) => {
                keep_gated(
                    plan,
                    pod,
                    if let Answer::Waiting(words) = &answer {
                        words.clone()
                    } else {
                        String::new()
                    },
                );
                matches!(answer, Answer::Waiting(_))
            }
            None => {
                // The pod's template may already have the selector of the gang's flavor, so Kueue must pick one that
                // agrees.
                let mut requirements = PodRequirements {
                    info: pod.info.clone(),
                    ..PodRequirements::clone(&left.requirements)
                };
                requirements
                    .node_selector
                    .extend(base.iter().flat_map(|base| base.node_selector.clone()));
                let set = kueue::pod_set(POD_SET, 1, pod.info.requests(), &requirements);
                plan.operations.push(Operation::Create(
                    submission.identify(kueue::workload(submission, vec![set]), &name),
                ));
                keep_gated(plan, pod, String::new());
                false
            }
        };
        others.retain(|object| !is_kept || object.name != name);
    }
    submitted
        .booking
        .count
        .saturating_sub(left.count.max(booked))
}

fn keep_gated(plan: &mut Plan, pod: &Pod, words: String) {
    if pod.is_gated() {
        plan.gated_pods.insert(pod.uid.clone());
        let message = format!(
            "pod {} is beyond the booking, and waits for Kueue: {words}",
            pod.name
        );
        plan.pods_wait
            .get_or_insert(message.trim_end_matches([':', ' ']).to_owned());
    }
}
