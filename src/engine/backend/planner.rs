//! One step of one wrapper under a back end: reads the back end's objects, and plans what to do about them.

use std::sync::Arc;

use muster_api::State;
use muster_workload::item::AttemptAdditions;
use muster_workload::view::{Object, Phase};
use serde_json::{Value, json};

use super::plan::{Operation, Plan, PlanInput};
use super::submission::Submission;
use super::system::{Answer, StatusUpdate};
use super::{extra_pods, registry, workload};

/// Lowers the object's minimum as pods end. A gang scheduler that still waited for those would place no later pod.
fn relaxed(
    input: &PlanInput,
    submission: &Submission,
    (object, tree): &(Arc<Object>, Value),
) -> Option<Operation> {
    let counted = || {
        submission
            .groups()
            .zip(input.left.groups())
            .filter(|(submitted, _)| submitted.at_once() > 0)
    };
    let needed: u32 = counted()
        .map(|(submitted, left)| submitted.at_once().min(left.count))
        .sum();
    // No pod of a gang is bound until all of them have a node.
    let runs = counted()
        .flat_map(|(_, left)| &left.pods)
        .any(|pod| pod.phase == Phase::Running);
    let is_placed = runs || input.record.state != State::Starting;
    let spec = registry::of(submission.backend.name).relax(tree, needed.max(1), is_placed)?;
    let metadata = json!({"resourceVersion": tree["metadata"]["resourceVersion"]});
    Some(Operation::PatchSpec(
        object.clone(),
        json!({"metadata": metadata, "spec": spec}),
    ))
}

pub fn plan(input: &PlanInput) -> Plan {
    let mut plan = Plan::default();
    let name = input
        .record
        .backend
        .as_ref()
        .map_or("", |backend| &backend.object_name);
    let (own, mut others): (Vec<_>, Vec<_>) = input
        .objects
        .iter()
        .cloned()
        .partition(|object| object.name == name);
    let own = own
        .into_iter()
        .next()
        .map(|object| (object.clone(), object.tree()));
    match input.submission {
        Some(submission) if input.record.state == State::Pending => {
            plan_waiting(&mut plan, input, submission, own.as_ref(), &others)
        }
        Some(submission) => plan_running(&mut plan, input, submission, own.as_ref(), &mut others),
        // Deleting an object now would let the back end give away room that pods still use.
        None if input.has_live_pods => others.clear(),
        None => plan_ended(&mut plan, input, own.as_ref()),
    }
    plan.operations.extend(
        others
            .into_iter()
            .filter(|object| !object.deleting)
            .map(Operation::Delete),
    );
    plan
}

fn set_additions(plan: &mut Plan, input: &PlanInput, submission: &Submission, object: &Value) {
    let backend = registry::of(submission.backend.name);
    let additions = if submission.backend.integrated {
        Ok(Vec::new())
    } else {
        backend.additions(submission, object, input.flavors)
    };
    match additions {
        Ok(additions) => {
            let names = submission
                .groups()
                .map(|submitted| (submitted.item.name.clone(), submitted.group.name.clone()));
            let groups = names.zip(additions).collect();
            plan.additions = Some(AttemptAdditions {
                groups,
                prevent_double_charge: backend.prevent_double_charge(),
                ..AttemptAdditions::default()
            });
        }
        Err(error) => plan.waits = Some(error.to_string()),
    }
}

fn plan_waiting(
    plan: &mut Plan,
    input: &PlanInput,
    submission: &Submission,
    own: Option<&(Arc<Object>, Value)>,
    others: &[Arc<Object>],
) {
    let (backend, status) = (registry::of(submission.backend.name), submission.backend);
    let Some(kind) = backend.kind().filter(|_| !status.object_name.is_empty()) else {
        return;
    };
    let which = format!("{} {}", kind.kind, status.object_name);
    let Some((object, tree)) = own else {
        // The back end would charge for both objects.
        if let Some(earlier) = others.first() {
            plan.is_replacing = true;
            return plan.waits = Some(format!(
                "{earlier} must be deleted before the {which} is created"
            ));
        }
        plan.operations.push(Operation::Create(
            submission.identify(backend.object(submission), &status.object_name),
        ));
        return plan.waits = Some(format!("the {which} is being created"));
    };
    let words = match backend.answer(tree) {
        _ if object.deleting => "it is being deleted".into(),
        Answer::Granted => return set_additions(plan, input, submission, tree),
        Answer::Waiting(words) => words,
        Answer::Revoked(words) => {
            plan.report(
                own,
                backend.report(tree, &StatusUpdate::PodsGone, input.now),
            );
            words
        }
        Answer::Finished => {
            plan.operations.push(Operation::Delete(object.clone()));
            "it is being replaced".into()
        }
    };
    let message = format!(
        "{} has not admitted the {which} to its queue {}: {words}",
        status.name, status.queue
    );
    plan.waits = Some(message.trim_end_matches([':', ' ']).to_owned());
}

fn plan_running(
    plan: &mut Plan,
    input: &PlanInput,
    submission: &Submission,
    own: Option<&(Arc<Object>, Value)>,
    others: &mut Vec<Arc<Object>>,
) {
    let (backend, status) = (registry::of(submission.backend.name), submission.backend);
    let Some(kind) = backend.kind().filter(|_| !status.object_name.is_empty()) else {
        return set_additions(plan, input, submission, &Value::Null);
    };
    let which = format!("{} {}", kind.kind, status.object_name);
    let mut revoke = |why: String| {
        others.clear();
        plan.revoked = Some(why);
    };
    let tree = match own
        .filter(|(object, _)| !object.deleting)
        .map(|(_, tree)| (tree, backend.answer(tree)))
    {
        Some((tree, Answer::Granted)) => tree,
        // Volcano takes room back by deleting pods, which the wrapper sees for itself.
        Some((tree, Answer::Waiting(_))) if !backend.takes_status_updates() => tree,
        Some((_, Answer::Revoked(words))) => {
            return revoke(format!("{} evicted the {which}: {words}", status.name));
        }
        Some(_) => return revoke(format!("{} no longer admits the {which}", status.name)),
        None => return revoke(format!("the {which} was deleted")),
    };
    set_additions(plan, input, submission, tree);
    plan.operations
        .extend(own.and_then(|own| relaxed(input, submission, own)));
    if backend.takes_status_updates() {
        let groups = submission.groups().zip(input.left.groups());
        let spare: Vec<_> = groups
            .map(|(submitted, left)| {
                extra_pods::admit(plan, input, submission, submitted, left, tree, others)
            })
            .collect();
        let update = StatusUpdate::Runs {
            submission,
            is_up: input.record.state != State::Starting,
            spare: &spare,
        };
        plan.report(own, backend.report(tree, &update, input.now));
    }
}

/// For a wrapper that has no pods and is not queued. A Workload is kept where it can be, for its history and its place
/// in Kueue's queue.
fn plan_ended(plan: &mut Plan, input: &PlanInput, own: Option<&(Arc<Object>, Value)>) {
    let Some(((object, tree), backend)) =
        own.and_then(|own| Some((own, registry::of_kind(&own.0.kind)?)))
    else {
        return;
    };
    let (record, answer) = (input.record, backend.answer(tree));
    let update = match (record.state, answer) {
        _ if !backend.takes_status_updates() => None,
        (state, _) if state.is_final() => Some(StatusUpdate::Finished {
            succeeded: state == State::Completed,
            message: &record.message,
        }),
        (State::Requeuing, Answer::Revoked(_)) => Some(StatusUpdate::PodsGone),
        (State::Requeuing, Answer::Waiting(_)) if !workload::is_reserved(tree) => return,
        _ => None,
    };
    plan.leftover = (record.state != State::Pending).then(|| object.to_string());
    match update {
        Some(update) => plan.report(own, backend.report(tree, &update, input.now)),
        None => plan
            .operations
            .extend((!object.deleting).then(|| Operation::Delete(object.clone()))),
    }
}
