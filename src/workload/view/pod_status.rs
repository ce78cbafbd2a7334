//! A pod's status, and what follows from it: its real size, its trouble, and how it ended.

use std::collections::BTreeMap;

use muster_api::{PodFailure, PodLoss, Reason, ResourceList, Resources, Time, labels};
use serde::Deserialize;
use smol_str::SmolStr;

use crate::resources::{DeviceClaimName, EffectiveResources, PodSpec, Requirements};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Pending,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: Phase,
    reason: String,
    message: String,
    pub nominated_node_name: String,
    conditions: Vec<Condition>,
    pub container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    /// What the pod as a whole was given, and what it really has. Both include its overhead.
    allocated_resources: ResourceList,
    resources: Requirements,
    pub resource_claim_statuses: Vec<DeviceClaimName>,
    pub extended_resource_claim_status: DeviceClaimName,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    r#type: SmolStr,
    status: SmolStr,
    reason: String,
    message: String,
    last_transition_time: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    name: String,
    pub state: ContainerState,
    allocated_resources: Option<ResourceList>,
    resources: Option<Requirements>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    waiting: Option<Detail>,
    pub terminated: Option<Detail>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Detail {
    pub reason: String,
    message: String,
    pub exit_code: i32,
    pub finished_at: Option<Time>,
}

impl Status {
    pub fn condition(&self, r#type: &str, status: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.r#type == r#type && condition.status == status)
    }

    pub fn is_said_to_wait(&self) -> bool {
        let mut conditions = self.conditions.iter();
        conditions.any(|own| own.r#type == labels::ADMITTED && own.reason != "Admitted")
    }

    pub fn is_unschedulable(&self) -> bool {
        self.condition("PodScheduled", "False")
            .is_some_and(|condition| condition.reason == "Unschedulable")
    }

    /// The reason for which the pod is about to be ended, if it is marked as a DisruptionTarget.
    pub fn disruption(&self) -> Option<&str> {
        self.condition("DisruptionTarget", "True")
            .map(|target| target.reason.as_str())
    }

    /// The container, init containers included, that was the first to end with an error.
    pub fn failed_container(&self) -> Option<&str> {
        self.first_error().map(|(container, _)| container)
    }

    fn first_error(&self) -> Option<(&str, &Detail)> {
        let ends = self
            .containers()
            .filter_map(|c| Some((c.name.as_str(), c.state.terminated.as_ref()?)));
        ends.filter(|(_, end)| end.exit_code != 0)
            .min_by_key(|(_, end)| end.finished_at)
    }

    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses
            .iter()
            .chain(&self.container_statuses)
    }

    /// While a pod is resized it counts for the largest of what it asks for, was given, and really has.
    pub fn size(&self, spec: &PodSpec) -> EffectiveResources {
        let total = |size: fn(&ContainerStatus) -> Option<Requirements>| {
            let sizes: BTreeMap<_, _> = self
                .containers()
                .filter_map(|c| Some((c.name.as_str(), size(c)?)))
                .collect();
            (!sizes.is_empty()).then(|| EffectiveResources::of_pod(&spec.resized(&sizes)))
        };
        let given = total(|c| {
            Some(Requirements {
                requests: c.allocated_resources.clone()?,
                ..Default::default()
            })
        });
        let actual = total(|c| c.resources.clone());
        let mut size = EffectiveResources::of_pod(spec);
        let is_infeasible = self
            .condition("PodResizePending", "True")
            .is_some_and(|c| c.reason == "Infeasible");
        if actual.is_some() && is_infeasible {
            (size.requests, size.limits) = Default::default();
        }
        for other in given.iter().chain(&actual) {
            size.requests.raise_to(&other.requests);
            size.limits.raise_to(&other.limits);
        }
        // Pod-level amounts replace those of the containers, and are resized on their own.
        let follow = |size: &mut Resources, asked: &ResourceList, held: &[&ResourceList]| {
            for name in asked.keys() {
                let Some(held) = held.iter().filter_map(|list| list.get(name)).max() else {
                    continue;
                };
                size.set(
                    name,
                    if is_infeasible {
                        *held
                    } else {
                        size.get(name).max(*held)
                    },
                );
            }
        };
        follow(
            &mut size.requests,
            &spec.resources.requests,
            &[&self.allocated_resources, &self.resources.requests],
        );
        follow(
            &mut size.limits,
            &spec.resources.limits,
            &[&self.resources.limits],
        );
        size
    }

    pub fn trouble(&self) -> Option<(String, String)> {
        let of_container = |container: &ContainerStatus| match &container.state {
            ContainerState {
                waiting: Some(waiting),
                ..
            } => {
                let normal = matches!(
                    waiting.reason.as_str(),
                    "" | "ContainerCreating" | "PodInitializing"
                );
                (!normal).then(|| (waiting.reason.clone(), waiting.message.clone()))
            }
            ContainerState {
                terminated: Some(end),
                ..
            } if end.exit_code != 0 => Some((
                end.reason.clone(),
                format!(
                    "container {} exited with code {}",
                    container.name, end.exit_code
                ),
            )),
            _ => None,
        };
        let unscheduled = self
            .condition("PodScheduled", "False")
            .filter(|c| c.reason != "SchedulingGated");
        match self.phase {
            Phase::Succeeded => None,
            _ if !self.reason.is_empty() => Some((self.reason.clone(), self.message.clone())),
            _ => self
                .containers()
                .find_map(of_container)
                .or(unscheduled.map(|c| (c.reason.clone(), c.message.clone()))),
        }
    }

    pub fn failure(
        &self,
        name: &str,
        created: Time,
        spec: &PodSpec,
        loss: Option<&PodLoss>,
        told_to_stop: bool,
    ) -> Option<PodFailure> {
        let end = self.first_error().map(|(_, end)| end);
        // A pod has failed with its first container that is not restarted, even while another runs on.
        let stays_down = |c: &ContainerStatus| {
            c.state
                .terminated
                .as_ref()
                .is_some_and(|end| end.exit_code != 0 && spec.gives_up_on(&c.name, end.exit_code))
        };
        let doomed = self.container_statuses.iter().any(stays_down)
            && self.condition("AllContainersRestarting", "True").is_none();
        let target = loss
            .and(self.condition("DisruptionTarget", "True"))
            .map(|target| &target.reason);
        let reason = [target, Some(&self.reason), end.map(|end| &end.reason)]
            .into_iter()
            .flatten()
            .find(|reason| !reason.is_empty());
        (loss.is_some() || (!told_to_stop && (self.phase == Phase::Failed || doomed))).then(|| {
            PodFailure {
                at: end
                    .and_then(|end| end.finished_at)
                    .or(loss.map(|loss| loss.at))
                    .unwrap_or(created),
                pod: name.to_owned(),
                exit_code: end.map(|end| end.exit_code),
                reason: reason
                    .map(|reason| reason.chars().take(128).collect())
                    .unwrap_or_default(),
            }
        })
    }

    pub fn loss(&self, name: &str, created: Time, deleting: bool) -> Option<PodLoss> {
        let loss = |at, reason, cause: &str, words: &str| {
            let words: String = words.chars().take(256).collect();
            Some(PodLoss {
                at,
                reason,
                message: format!("pod {name} was lost ({cause}): {words}"),
            })
        };
        if let Some(target) = self.condition("DisruptionTarget", "True") {
            let at = target.last_transition_time.unwrap_or(created);
            let ended_before = |c: &ContainerStatus| {
                c.state
                    .terminated
                    .as_ref()
                    .is_some_and(|e| e.finished_at < Some(at))
            };
            let had_ended = !self.container_statuses.is_empty()
                && self.container_statuses.iter().all(ended_before);
            // The condition alone proves nothing: it is also set for an eviction that is then called off.
            if (deleting || self.phase == Phase::Failed) && !had_ended {
                return loss(at, Reason::Disrupted, &target.reason, &target.message);
            }
        }
        // Only the node gives a failed pod as a whole a reason, apart from the pod's own deadline and storage limits.
        let own_fault = matches!(self.reason.as_str(), "" | "DeadlineExceeded" | "Evicted");
        if self.phase == Phase::Failed && !own_fault {
            return loss(created, Reason::NodeFailure, &self.reason, &self.message);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use muster_api::testing::{amounts, yaml};

    use super::*;

    #[test]
    fn a_containers_own_restart_policy_and_rules_decide_whether_its_exit_fails_the_pod() {
        let fails = |pod: &str, own: &str, conditions: &str| {
            let spec = yaml(&format!(
                "{{restartPolicy: {pod}, containers: [{{name: a, {own}}}, {{name: b}}]}}"
            ));
            let ended = "{name: a, state: {terminated: {exitCode: 42}}}";
            let status: Status = yaml(&format!(
                "{{phase: Running, conditions: [{conditions}], containerStatuses: [{ended}]}}"
            ));
            status
                .failure("p", Time::default(), &spec, None, false)
                .is_some()
        };
        let rule = |codes| {
            format!(
                "restartPolicy: Never, restartPolicyRules: [{{action: Restart, exitCodes: {codes}}}]"
            )
        };
        let cases = [
            ("Never", "", true),
            ("OnFailure", "", false),
            ("Never", "restartPolicy: OnFailure", false),
            ("OnFailure", "restartPolicy: Never", true),
            ("Never", &rule("{operator: In, values: [42]}"), false),
            ("Never", &rule("{operator: In, values: [1]}"), true),
            ("Never", &rule("{operator: NotIn, values: [0]}"), false),
            ("Never", &rule("{operator: NotIn, values: [42]}"), true),
        ];
        for (pod, own, expected) in cases {
            assert_eq!(fails(pod, own, ""), expected, "{pod}, {own}");
        }
        assert!(!fails(
            "Never",
            "",
            "{type: AllContainersRestarting, status: 'True'}"
        ));
    }

    #[test]
    fn a_pod_level_resize_counts_for_its_largest_size_unless_it_cannot_happen() {
        let spec = yaml("{resources: {requests: {cpu: 2}}, containers: [{name: a}]}");
        let infeasible =
            "conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}]";
        let cases = [
            ("", "cpu: 2"),
            (
                "allocatedResources: {cpu: 2}, resources: {requests: {cpu: 4}}",
                "cpu: 4",
            ),
            (
                "allocatedResources: {cpu: 3}, resources: {requests: {cpu: 1}}",
                "cpu: 3",
            ),
            ("allocatedResources: {cpu: 1}", "cpu: 2"),
            (
                &format!("allocatedResources: {{cpu: 1}}, {infeasible}"),
                "cpu: 1",
            ),
        ];
        for (status, expected) in cases {
            assert_eq!(
                yaml::<Status>(&format!("{{{status}}}"))
                    .size(&spec)
                    .requests,
                amounts(expected),
                "{status}"
            );
        }
    }
}
