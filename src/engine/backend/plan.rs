//! What a back end's step is given, and what it returns.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{Reason, Time, Why, WrapperStatus};
use muster_dispatch::Gang;
use muster_workload::item::AttemptAdditions;
use muster_workload::lifecycle::Verdict;
use muster_workload::view::{Object, Pod, Uid};
use serde_json::{Value, json};

use super::submission::Submission;
use super::system::Flavors;

pub struct PlanInput<'a> {
    pub record: &'a WrapperStatus,
    /// `None` unless the wrapper has a back end, and either runs or could be admitted.
    pub submission: Option<&'a Submission<'a>>,
    /// What is still booked of an attempt, with its pods.
    pub left: &'a Gang,
    /// The objects that Muster has made for this wrapper's back end, or for an earlier one.
    pub objects: &'a [Arc<Object>],
    pub has_live_pods: bool,
    pub flavors: &'a Flavors,
    pub now: Time,
}

/// A write that a plan asks for. Each is safe to repeat.
#[derive(Debug)]
pub enum Operation {
    /// The object lacks only `apiVersion` and `kind`.
    Create(Value),
    /// A merge patch of the status, for exactly this version of the object.
    PatchStatus(Arc<Object>, Value),
    /// A merge patch of the spec, likewise.
    PatchSpec(Arc<Object>, Value),
    Delete(Arc<Object>),
    DeletePod(Arc<Pod>),
}

#[derive(Debug, Default)]
pub struct Plan {
    /// Why a waiting wrapper may not be admitted, or why nothing of an attempt may be created yet.
    pub waits: Option<String>,
    /// The wrapper waits for the deletion of an earlier object, and not for the back end.
    pub is_replacing: bool,
    /// Why an attempt must end.
    pub revoked: Option<String>,
    pub additions: Option<AttemptAdditions>,
    /// The pods that must stay gated. `pods_wait` says why.
    pub gated_pods: BTreeSet<Uid>,
    pub pods_wait: Option<String>,
    /// An object whose room was granted for an attempt that has ended. The next attempt must not use that grant.
    pub leftover: Option<String>,
    pub operations: Vec<Operation>,
}

impl Plan {
    pub fn report(&mut self, own: Option<&(Arc<Object>, Value)>, status: Option<Value>) {
        self.operations
            .extend(own.zip(status).map(|((object, tree), status)| {
                let metadata = json!({"resourceVersion": tree["metadata"]["resourceVersion"]});
                Operation::PatchStatus(
                    object.clone(),
                    json!({"metadata": metadata, "status": status}),
                )
            }));
    }

    /// Adds what the back end says to the verdict of everything else.
    pub fn verdict(
        &self,
        record: &WrapperStatus,
        other: Verdict,
        has_no_obstacle: bool,
    ) -> Verdict {
        let reason = if self.is_replacing {
            Reason::OldObjectsRemain
        } else {
            Reason::BackendWaiting
        };
        let waits = |words: &String| Verdict::Wait(Why::new(reason, words));
        match (&self.revoked, &self.waits, &self.pods_wait) {
            _ if !has_no_obstacle || matches!(other, Verdict::Evict(_)) => other,
            // The pods have been told how long they have, and may be writing a checkpoint.
            _ if matches!(other, Verdict::Notice(_)) && record.eviction_notice.is_some() => other,
            (Some(why), ..) => Verdict::Evict(why.clone()),
            _ if matches!(other, Verdict::Notice(_)) => other,
            (_, Some(words), _) => waits(words),
            (.., Some(words)) if record.state.is_active() && other == Verdict::Nothing => {
                waits(words)
            }
            _ => other,
        }
    }
}
