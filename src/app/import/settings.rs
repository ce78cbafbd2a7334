//! A ClusterQueue's settings other than quota and flavors: its state, its policy and what it may preempt.

use muster_api::QueueState;
use serde_json::{Value, json};

use super::admission_checks::Checks;
use super::notes::Notes;
use super::wire::{
    AdmissionMode, ClusterQueue, Reclaim, StopPolicy, Strategy, WhileBorrowing, WithinQueue,
};

pub fn state_of(policy: StopPolicy) -> QueueState {
    match policy {
        StopPolicy::None => QueueState::Open,
        StopPolicy::Hold => QueueState::Held,
        StopPolicy::HoldAndDrain => QueueState::Draining,
    }
}

/// An admission check may stand for an approval, or send the work to another cluster. So no work starts without it.
pub fn state(title: &str, queue: &ClusterQueue, checks: &Checks, notes: &mut Notes) -> QueueState {
    let mut state = state_of(queue.stop_policy);
    for (field, names) in &checks.unmade {
        state = state.max(QueueState::Held);
        let message = format!(
            "Muster's only admission check is one ProvisioningRequest, whose AdmissionCheck and config must be imported too. So the Queue is {state:?}. Set its state to Open if its work may start without {}",
            Vec::from_iter(names.iter().copied()).join(", ")
        );
        notes.add(title, field, message);
    }
    state
}

pub fn policy(title: &str, queue: &ClusterQueue, notes: &mut Notes) -> Value {
    if queue.admission_scope.admission_mode == AdmissionMode::UsageBasedAdmissionFairSharing {
        let message = "the LocalQueues share one line, in the order of priority and age. To order them by past usage, give each a Queue below this one, and set usageHalfLife";
        notes.add(title, "spec.admissionScope", message);
    }
    if queue.concurrent_admission_policy.is_some() {
        let message = "Muster does not move running work to a better flavor";
        notes.add(title, "spec.concurrentAdmissionPolicy", message);
    }
    match queue.queueing_strategy {
        Strategy::Strict => json!({"name": "Strict"}),
        Strategy::BestEffort => json!({"name": "BestEffort"}),
    }
}

/// Where Muster has no equal, the Queue evicts less than Kueue did.
pub fn preemption(title: &str, queue: &ClusterQueue, notes: &mut Notes) -> Value {
    let (own, has_cohort) = (&queue.preemption, !queue.cohort_name.is_empty());
    if has_cohort && own.reclaim_within_cohort == Reclaim::LowerPriority {
        let message = "Muster cannot reclaim only from lower priorities, so the Queue does not reclaim. Set preemption.reclaim to true to reclaim from any priority";
        notes.add(title, "spec.preemption.reclaimWithinCohort", message);
    }
    if has_cohort && own.borrow_within_cohort.policy == WhileBorrowing::LowerPriority {
        let message = "work that would borrow evicts nothing in other queues";
        notes.add(title, "spec.preemption.borrowWithinCohort", message);
    }
    if own.within_cluster_queue == WithinQueue::LowerOrNewerEqualPriority {
        let message =
            "the Queue evicts work of lower priority, but not newer work of equal priority";
        notes.add(title, "spec.preemption.withinClusterQueue", message);
    }
    json!({
        "reclaim": has_cohort && own.reclaim_within_cohort == Reclaim::Any,
        "lowerPriority": own.within_cluster_queue != WithinQueue::Never,
    })
}
