//! Kueue: a gang as a Workload's pod sets, and what its admission adds to pods.

use muster_api::{GroupKind, Labels, PODS, ReadError, Resources, Time, Toleration};
use muster_dispatch::{PodRequirements, TaskGroupBooking};
use muster_workload::devices::is_class_resource;
use muster_workload::item::{PodAdditions, ValidatedItems};
use muster_workload::view::Raw;
use serde::Deserialize;
use serde_json::{Value, json};

use super::submission::{Submission, SubmittedGroup};
use super::system::{Answer, Backend, FlavorNotRead, Flavors, StatusUpdate};
use super::workload;

pub const WORKLOAD: GroupKind = GroupKind::fixed("kueue.x-k8s.io", "Workload");
pub const FLAVORS: &str = "resourceflavors";
/// The limit of the oldest Kueue that has v1beta2.
const MAX_POD_SETS: usize = 8;
const PEAK: &str = "peak";

pub struct Kueue;

pub fn read_flavor(flavor: &Raw) -> Result<PodAdditions, ReadError> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Spec {
        node_labels: Labels,
        tolerations: Vec<Toleration>,
    }
    #[derive(Deserialize)]
    struct Flavor {
        #[serde(default)]
        spec: Spec,
    }
    let Spec {
        node_labels,
        tolerations,
    } = flavor.read::<Flavor>()?.spec;
    Ok(PodAdditions {
        node_selector: node_labels,
        tolerations,
        ..PodAdditions::default()
    })
}

/// Whether the gang is submitted as one pod set of its peak. Kueue adds pod sets up, so it would charge for all items
/// at once even if they run one after the other.
fn is_merged(validated: &ValidatedItems) -> bool {
    let has_later_items = validated
        .items
        .iter()
        .any(|item| !item.after.is_empty() && !item.groups.is_empty());
    has_later_items || validated.groups().count() > MAX_POD_SETS
}

/// One container has all that is booked for a pod. Its limits are stated, or Kueue would assume a LimitRange's.
pub fn pod_set(
    name: &str,
    count: u32,
    requests: &Resources,
    requirements: &PodRequirements,
) -> Value {
    let (requests, mut limits) = (
        // Kueue counts the devices of claims by its own names.
        requests
            .iter()
            .filter(|(name, _)| *name != PODS && !is_class_resource(name))
            .collect::<Resources>(),
        requirements.info.size.limits.clone(),
    );
    limits.raise_to(&requests);
    let mut spec = requirements.constraints();
    let resources = json!({"requests": requests.to_list(), "limits": limits.to_list()});
    (spec["containers"], spec["restartPolicy"]) = (
        json!([{"name": "main", "resources": resources}]),
        "Never".into(),
    );
    json!({"name": name, "count": count, "template": {"spec": spec}})
}

/// The one pod set of a merged gang. It has the selectors on which the groups agree, so that its flavors suit them all.
fn peak(submission: &Submission) -> Value {
    let of_groups = || {
        submission
            .gang
            .groups()
            .map(|booking| &booking.requirements)
    };
    let is_agreed = |(key, value): &(String, String)| {
        of_groups().all(|group| {
            group
                .node_selector
                .get(key)
                .is_none_or(|theirs| theirs == value)
        })
    };
    let node_selector = of_groups()
        .flat_map(|group| group.node_selector.clone())
        .filter(is_agreed)
        .collect();
    let mut merged = PodRequirements {
        node_selector,
        ..PodRequirements::default()
    };
    for toleration in of_groups().flat_map(|group| &group.tolerations) {
        merged
            .tolerations
            .extend((!merged.tolerations.contains(toleration)).then(|| toleration.clone()));
    }
    pod_set(
        PEAK,
        1,
        &submission.gang.peak(TaskGroupBooking::booked),
        &merged,
    )
}

pub fn workload(submission: &Submission, pod_sets: Vec<Value>) -> Value {
    let spec = json!({"queueName": submission.backend.queue, "priority": submission.priority, "podSets": pod_sets});
    json!({"metadata": {"labels": {"kueue.x-k8s.io/job-uid": submission.owner.uid}}, "spec": spec})
}

/// What the admission of a pod set adds to a pod that asks for `request`.
pub fn admitted(
    object: &Value,
    set: &str,
    request: &Resources,
    flavors: &Flavors,
) -> Result<PodAdditions, FlavorNotRead> {
    let (status, key) = (&object["status"], |name: &str| {
        format!("kueue.x-k8s.io/{name}")
    });
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let assignment =
        workload::named(&status["admission"]["podSetAssignments"], set).unwrap_or(&Value::Null);
    let mut additions = PodAdditions::default();
    let assigned = assignment["flavors"].as_object().into_iter().flatten();
    for (_, name) in
        assigned.filter(|(resource, _)| *resource == PODS || !request.get(resource).is_zero())
    {
        let name = text(name);
        additions.merge(flavors.get(name.as_str()).ok_or(FlavorNotRead(name))?);
    }
    for check in status["admissionChecks"].as_array().into_iter().flatten() {
        let update = workload::named(&check["podSetUpdates"], set)
            .and_then(|update| PodAdditions::deserialize(update).ok());
        additions.merge(&update.unwrap_or_default());
    }
    let queues = [
        ("local", &object["spec"]["queueName"]),
        ("cluster", &status["admission"]["clusterQueue"]),
    ];
    let queues = queues.map(|(kind, name)| (key(&format!("{kind}-queue-name")), text(name)));
    additions
        .labels
        .extend(queues.into_iter().filter(|(_, name)| name.len() <= 63));
    additions.labels.insert(key("podset"), set.into());
    additions
        .annotations
        .insert(key("workload"), text(&object["metadata"]["name"]));
    if !assignment["topologyAssignment"].is_null() && set != PEAK {
        additions.gate = Some("kueue.x-k8s.io/topology");
        additions
            .annotations
            .insert(key("podset-unconstrained-topology"), "true".into());
    }
    Ok(additions)
}

impl Backend for Kueue {
    fn kind(&self) -> Option<GroupKind> {
        Some(WORKLOAD)
    }

    fn object(&self, submission: &Submission) -> Value {
        let own = |submitted: SubmittedGroup| {
            let booking = submitted.booking;
            pod_set(
                &submitted.name(),
                booking.count,
                booking.request(),
                &booking.requirements,
            )
        };
        workload(
            submission,
            if is_merged(submission.validated) {
                vec![peak(submission)]
            } else {
                submission.groups().map(own).collect()
            },
        )
    }

    fn answer(&self, object: &Value) -> Answer {
        workload::answer(object)
    }

    fn additions(
        &self,
        submission: &Submission,
        object: &Value,
        flavors: &Flavors,
    ) -> Result<Vec<PodAdditions>, FlavorNotRead> {
        let own = |submitted: SubmittedGroup| {
            let set = if is_merged(submission.validated) {
                PEAK.into()
            } else {
                submitted.name()
            };
            let mut additions = admitted(object, &set, &submitted.request(), flavors)?;
            // A gated pod's own selector cannot be changed.
            additions.node_selector.retain(|key, _| {
                !submitted
                    .booking
                    .requirements
                    .node_selector
                    .contains_key(key)
            });
            Ok(PodAdditions {
                scheduler_name: submission.backend.scheduler_name.clone(),
                ..additions
            })
        };
        submission.groups().map(own).collect()
    }

    fn caveats(&self, validated: &ValidatedItems) -> Vec<String> {
        let caveat = format!(
            "with stages, or more than {MAX_POD_SETS} task groups, Kueue is asked for the peak as one pod: it gets \
             nothing back before the end, and neither its quota of pods nor its topology applies"
        );
        Vec::from_iter(is_merged(validated).then_some(caveat))
    }

    fn takes_status_updates(&self) -> bool {
        true
    }

    fn report(&self, object: &Value, update: &StatusUpdate, now: Time) -> Option<Value> {
        match *update {
            StatusUpdate::Runs {
                submission,
                is_up,
                spare,
            } => {
                let sets = submission
                    .groups()
                    .map(|submitted| submitted.name())
                    .zip(spare.iter().copied());
                workload::progress(
                    object,
                    is_up,
                    sets.filter(|_| !is_merged(submission.validated)),
                    now,
                )
            }
            StatusUpdate::PodsGone => Some(workload::release(object, now)),
            StatusUpdate::Finished { succeeded, message } => {
                workload::finish(object, succeeded, message, now)
            }
        }
    }
}
