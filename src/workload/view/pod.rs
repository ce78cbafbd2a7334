//! A pod: its requests, its node, and what has gone wrong with it.

use std::cmp::Ordering;
use std::sync::Arc;

use muster_api::{
    Labels, PodFailure, PodLoss, ReadError, SELECTABLE_ANNOTATIONS, Span, Time, Toleration, kueue,
    labels,
};
use serde::Deserialize;
use smol_str::SmolStr;

use super::checkpointing::Checkpointing;
use super::pod_status::Status;
use super::rank::Rank;
use super::{Membership, Phase, PodInfo, Raw, Uid};
use crate::resources::PodSpec;

pub const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
/// How long after the end of a grace period a working node has killed the pod and said so.
const STOP_MARGIN: Span = Span::seconds(30);

/// The state of Muster's scheduling gate on a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gate {
    #[default]
    Open,
    Closed,
    /// The dispatcher has admitted the pod, and the request that removes the gate is under way.
    Lifting,
    /// As `Lifting`, with the nomination of its node answered.
    Nominated,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: SmolStr,
    pub uid: Uid,
    pub version: u64,
    pub created: Time,
    /// When its grace period ends, once it is being deleted.
    pub deleted: Option<Time>,
    /// The grace period of its deletion. It is zero once the pod is deleted by force.
    pub grace: Span,
    /// The pod was force-deleted a while ago, and only a finalizer keeps its object. It counts against its node, but
    /// not its queue.
    pub abandoned: bool,
    /// When its first container ended.
    pub ended: Option<Time>,
    /// When it was first asked to stop.
    pub stop_asked: Option<Time>,
    /// Whether its first container ended before, in the same second as, or after the request to delete it.
    pub end_to_deletion: Option<Ordering>,
    pub member: Option<Membership>,
    /// The pod is plain work and is still gated, so `member` is known only to Muster. The pod gets the labels as its
    /// gate is removed.
    pub is_member_assumed: bool,
    /// Its condition `muster.dev/Admitted` says that it waits, or that pods of its gang do.
    pub is_said_to_wait: bool,
    /// Kueue's gates hold the pod, and Muster has taken them over.
    pub has_kueue_gates: bool,
    /// The pod that owns it, as a Spark driver does its executors.
    pub owner_pod: Option<Uid>,
    /// The annotations by which the pod can join a task group. They are dropped once it has joined and is past the
    /// gate.
    pub annotations: Labels,
    pub info: Arc<PodInfo>,
    pub phase: Phase,
    /// Its Ready condition.
    pub ready: bool,
    /// Set once it has failed, unless that is only because it was told to stop.
    pub failure: Option<PodFailure>,
    pub failed_container: Option<SmolStr>,
    /// It has the condition DisruptionTarget.
    pub is_disruption_target: bool,
    /// It is nominated for a node, and its scheduler has found that it fits none.
    pub is_nomination_unschedulable: bool,
    /// Muster has tried to nominate a node for it, and the API server has not stored that.
    pub is_nomination_refused: bool,
    pub gate: Gate,
    /// The node that it is bound to, nominated for, or planned for.
    pub node: Option<SmolStr>,
    /// The scheduler has bound it to `node`.
    pub is_bound: bool,
    /// Its index among the pods of its task group, if its controller gives it one.
    pub rank: Option<Rank>,
    /// Node labels that are added to the pod's node selector as its gate is removed.
    pub pin: Option<Box<Labels>>,
    /// The pod has the Job controller's tracking finalizer, so its Job counts it as failed if it is deleted.
    pub tracked: bool,
    pub uses_default_scheduler: bool,
    /// It has preferred node affinity.
    pub has_node_preference: bool,
    /// It has one of `labels::NO_SCALE_DOWN`, with any value.
    pub has_scale_down_setting: bool,
    /// `None` if it has neither annotation.
    pub checkpointing: Option<Box<Checkpointing>>,
    /// Kept only while it is gated, which is when a queue's tolerations can still be added.
    pub tolerations: Vec<Toleration>,
    /// Why the pod is not running: the reason and message from its status.
    pub trouble: Option<(String, String)>,
    /// Set if the pod was evicted or lost with its node, as opposed to ending by itself.
    pub loss: Option<PodLoss>,
}

#[derive(Deserialize)]
struct Wire {
    spec: PodSpec,
    #[serde(default)]
    status: Status,
}

impl Pod {
    /// `earlier` is the previous version of the pod. The kubelet's final delete moves `deletionTimestamp`, so only
    /// `earlier` knows when the pod was first asked to stop.
    pub fn read(raw: &Raw, earlier: Option<&Self>) -> Result<Self, ReadError> {
        let (meta, Wire { spec, status }) = (&raw.meta, raw.read()?);
        let (member, created) = (meta.membership(), meta.created.unwrap_or_default());
        let gated = spec
            .scheduling_gates
            .iter()
            .any(|gate| gate.name == labels::GATE);
        let node = [&spec.node_name, &status.nominated_node_name]
            .into_iter()
            .find(|name| !name.is_empty());
        let asked = meta
            .deleted
            .map(|deadline| deadline.before(Span::seconds(meta.grace_seconds)));
        let seen_stopping = earlier.and_then(|earlier| earlier.stop_asked);
        let stop_asked = seen_stopping.or(asked);
        let ends = status
            .container_statuses
            .iter()
            .filter_map(|container| container.state.terminated.as_ref());
        let end = ends
            .filter_map(|end| Some((end.finished_at?, end)))
            .min_by_key(|(at, _)| *at);
        let end_to_deletion = end.zip(stop_asked).map(|((at, end), asked)| {
            // If the pod was not seen before its deletion, only an exit code of SIGKILL or SIGTERM shows that the
            // deletion ended it.
            let signalled = matches!(end.exit_code, 137 | 143) && end.reason != "OOMKilled";
            if signalled
                && earlier.is_none_or(|earlier| earlier.end_to_deletion == Some(Ordering::Greater))
            {
                Ordering::Greater
            } else {
                at.cmp(&asked)
            }
        });
        let may_be_lost = member.is_some() && status.disruption() != Some(labels::PREEMPTION);
        let loss = may_be_lost
            .then(|| status.loss(&meta.name, created, meta.deleted.is_some()))
            .flatten();
        let told_to_stop = meta.deleted.is_some() && end_to_deletion != Some(Ordering::Less);
        let selectable = SELECTABLE_ANNOTATIONS
            .iter()
            .filter_map(|key| meta.annotations.get_key_value(*key));
        let mut info = PodInfo::new(
            &meta.namespace,
            meta.labels.clone(),
            &spec,
            status.size(&spec),
        );
        info.is_stopping = meta.deleted.is_some();
        let extended_claim = &status.extended_resource_claim_status.resource_claim_name;
        if info.devices.is_some() || extended_claim.is_some() {
            let devices = Arc::make_mut(info.devices.get_or_insert_default());
            devices.set_object_names(&status.resource_claim_statuses, extended_claim.clone());
        }
        Ok(Self {
            annotations: selectable
                .filter(|_| member.is_none() || gated)
                .map(|(k, v)| (k.clone(), v.clone()))
                .collect(),
            is_said_to_wait: status.is_said_to_wait(),
            ready: status.condition("Ready", "True").is_some(),
            failure: member.as_ref().and_then(|_| {
                status.failure(&meta.name, created, &spec, loss.as_ref(), told_to_stop)
            }),
            owner_pod: meta.owners("Pod").next().cloned(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            version: meta.version(),
            created,
            deleted: meta.deleted,
            grace: Span::seconds(meta.grace_seconds),
            abandoned: false,
            ended: end.map(|(at, _)| at),
            failed_container: member
                .as_ref()
                .and(status.failed_container())
                .map(SmolStr::from),
            is_disruption_target: status.disruption().is_some(),
            is_nomination_unschedulable: spec.node_name.is_empty()
                && node.is_some()
                && status.is_unschedulable(),
            stop_asked,
            end_to_deletion,
            info: Arc::new(info),
            is_bound: !spec.node_name.is_empty(),
            rank: Rank::of(meta),
            phase: status.phase,
            gate: if gated { Gate::Closed } else { Gate::Open },
            node: node.filter(|_| !gated).map(SmolStr::from),
            pin: None,
            tracked: meta.finalizers.iter().any(|name| name == JOB_TRACKING),
            uses_default_scheduler: spec.uses_default_scheduler(),
            has_node_preference: !spec.affinity.node_affinity.preferred.is_empty(),
            has_scale_down_setting: labels::NO_SCALE_DOWN
                .iter()
                .any(|(key, _)| meta.annotations.contains_key(*key)),
            checkpointing: Checkpointing::of(meta).map(Box::new),
            is_nomination_refused: false,
            trouble: member.as_ref().and_then(|_| status.trouble()),
            loss,
            tolerations: if gated { spec.tolerations } else { Vec::new() },
            member,
            is_member_assumed: false,
            has_kueue_gates: false,
        })
    }

    pub fn is_nominated(raw: &Raw) -> bool {
        #[derive(Deserialize)]
        struct OnlyStatus {
            status: Status,
        }
        raw.read()
            .is_ok_and(|OnlyStatus { status }| !status.nominated_node_name.is_empty())
    }

    /// Treats Kueue's gates as Muster's. A pod cannot be given another gate, so these must hold it until it is admitted.
    pub fn take_over_kueue_gates(&mut self, raw: &Raw) -> Result<(), ReadError> {
        let Wire { spec, .. } = raw.read()?;
        let mut gates = spec.scheduling_gates.iter();
        if gates.any(|gate| kueue::GATES.contains(&gate.name.as_str())) {
            (self.gate, self.node, self.tolerations) = (Gate::Closed, None, spec.tolerations);
            self.has_kueue_gates = true;
        }
        Ok(())
    }

    /// A pod that is told to stop may exit with code 0 without having done its work.
    pub fn has_succeeded_undisturbed(&self) -> bool {
        self.phase == Phase::Succeeded && self.deleted.is_none()
    }

    /// A pod counts until it is terminal or gone.
    pub fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Pending | Phase::Running)
    }

    /// Live, and not being deleted.
    pub fn is_staying(&self) -> bool {
        self.is_live() && self.deleted.is_none()
    }

    /// Live and past the gate, so that it is charged.
    pub fn is_ungated(&self) -> bool {
        self.is_live() && self.gate != Gate::Closed && !self.abandoned
    }

    /// When a deleted pod's kubelet should have stopped it. If it is still live then, it may never go by itself.
    pub fn overdue_at(&self) -> Option<Time> {
        self.deleted
            .filter(|_| self.is_live())
            .map(|deadline| deadline + STOP_MARGIN)
    }

    /// Whether the pod of a wrapper waits because its scheduler has found no node for it.
    pub fn is_unschedulable(&self) -> bool {
        let reason = self.trouble.as_ref().map(|(reason, _)| reason.as_str());
        self.is_staying() && reason == Some("Unschedulable")
    }

    pub fn is_gated(&self) -> bool {
        self.is_staying() && self.gate == Gate::Closed
    }

    /// Whether its labels name this attempt and item.
    pub fn is_of(&self, attempt: u32, item: &str) -> bool {
        self.member
            .as_ref()
            .is_some_and(|member| member.attempt == attempt && member.item == item)
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.member
            .as_ref()
            .is_some_and(|member| member.group == group)
    }

    pub fn namespace(&self) -> &SmolStr {
        &self.info.namespace
    }
}

#[cfg(test)]
mod tests {
    use muster_api::testing::amounts;
    use muster_api::{PODS, Reason};

    use super::*;
    use crate::testing::raw;

    fn pod(deleted: &str, status: &str) -> Pod {
        let spec = "{containers: [{name: a, resources: {requests: {cpu: 2}}}]}";
        let metadata = format!(
            "{{name: p, labels: {{muster.dev/wrapper-uid: w}}, deletionTimestamp: {deleted}}}"
        );
        Pod::read(
            &raw(&format!(
                "{{metadata: {metadata}, spec: {spec}, status: {status}}}"
            )),
            None,
        )
        .unwrap()
    }

    #[test]
    fn a_pod_being_resized_counts_for_its_largest_size_unless_the_resize_cannot_happen() {
        let has = |cpu| {
            format!("containerStatuses: [{{name: a, resources: {{requests: {{cpu: {cpu}}}}}}}]")
        };
        let infeasible =
            "conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}]";
        let cpu = |status: String| {
            pod("null", &format!("{{{status}}}"))
                .info
                .requests()
                .without(PODS)
        };
        assert_eq!(cpu(has(3)), amounts("cpu: 3"));
        assert_eq!(cpu(has(1)), amounts("cpu: 2"));
        assert_eq!(cpu(format!("{}, {infeasible}", has(1))), amounts("cpu: 1"));
    }

    #[test]
    fn a_pod_that_was_told_to_stop_has_not_failed_although_its_last_deletion_comes_after_its_end() {
        let read = |deleted: &str, grace: u32, code: Option<i32>, earlier: Option<&Pod>| {
            let end = code
                .map(|code| format!("state: {{terminated: {{exitCode: {code}, finishedAt: '2026-01-01T00:00:05Z'}}}}"));
            let deletion = format!(
                "deletionTimestamp: '2026-01-01T00:00:{deleted}Z', deletionGracePeriodSeconds: {grace}"
            );
            let status = end
                .map(|end| format!("phase: Failed, containerStatuses: [{end}]"))
                .unwrap_or_default();
            let metadata = format!("{{labels: {{muster.dev/wrapper-uid: w}}, {deletion}}}");
            Pod::read(
                &raw(&format!(
                    "{{metadata: {metadata}, spec: {{}}, status: {{{status}}}}}"
                )),
                earlier,
            )
            .unwrap()
        };
        let stopping = read("30", 30, None, None);
        assert_eq!(read("09", 0, Some(1), Some(&stopping)).failure, None);
        assert_eq!(read("09", 0, Some(143), None).failure, None);
        assert_eq!(
            read("09", 0, Some(1), None).failure.unwrap().exit_code,
            Some(1)
        );
    }

    #[test]
    fn only_an_eviction_that_cut_the_pod_short_is_a_disruption() {
        let target = "conditions: [{type: DisruptionTarget, status: 'True', lastTransitionTime: '2026-01-01T00:01:00Z'}]";
        let ended = |at| {
            format!(
                "containerStatuses: [state: {{terminated: {{finishedAt: '2026-01-01T00:{at}Z'}}}}]"
            )
        };
        let loss = |deleted, status: String| {
            pod(deleted, &format!("{{{status}}}"))
                .loss
                .map(|loss| loss.reason)
        };
        let deleted = "'2026-01-01T00:02:00Z'";
        assert_eq!(
            loss(deleted, format!("phase: Running, {target}")),
            Some(Reason::Disrupted)
        );
        assert_eq!(
            loss(
                deleted,
                format!("phase: Succeeded, {target}, {}", ended("01:05"))
            ),
            Some(Reason::Disrupted)
        );
        assert_eq!(
            loss(
                deleted,
                format!("phase: Succeeded, {target}, {}", ended("00:30"))
            ),
            None
        );
        assert_eq!(loss("null", format!("phase: Running, {target}")), None);
        assert_eq!(
            loss("null", "phase: Failed, reason: OutOfcpu".into()),
            Some(Reason::NodeFailure)
        );
        assert_eq!(
            loss("null", "phase: Failed, reason: DeadlineExceeded".into()),
            None
        );
    }
}
