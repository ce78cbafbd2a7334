//! Volcano and the Coscheduling plugin, which both take a PodGroup.

use muster_api::{GroupKind, PODS, ResourceList, is_extended};
use muster_workload::item::{PodAdditions, ValidatedItems};
use serde_json::{Value, json};

use super::submission::Submission;
use super::system::{Answer, Backend, FlavorNotRead, Flavors};

const VOLCANO_GROUP: GroupKind = GroupKind::fixed("scheduling.volcano.sh", "PodGroup");
const PLUGIN_GROUP: GroupKind = GroupKind::fixed("scheduling.x-k8s.io", "PodGroup");

pub struct Volcano;
pub struct Coscheduling;

fn for_rendered_pods(
    submission: &Submission,
    mark: impl Fn(&mut PodAdditions),
) -> Vec<PodAdditions> {
    let mut additions = PodAdditions {
        scheduler_name: submission.backend.scheduler_name.clone(),
        ..PodAdditions::default()
    };
    mark(&mut additions);
    submission
        .groups()
        .map(|submitted| {
            if submitted.group.is_rendered {
                additions.clone()
            } else {
                PodAdditions::default()
            }
        })
        .collect()
}

fn shared_caveats(validated: &ValidatedItems, kind: &GroupKind, system: &str) -> Vec<String> {
    let mut caveats = Vec::new();
    for item in &validated.items {
        let is_late = |group: &muster_workload::item::Group| {
            group.is_rendered && group.at_once < group.min_member
        };
        if item
            .target
            .as_ref()
            .is_some_and(|target| target.kind == *kind)
        {
            caveats.push(format!(
                "item {:?}: no pod joins it, since Muster makes the PodGroup itself",
                item.name
            ));
        } else if item
            .groups
            .iter()
            .any(|group| is_late(group) || (!item.after.is_empty() && group.min_member > 0))
        {
            caveats.push(format!(
                "item {:?} has pods that exist only once others run: the PodGroup's minResources covers them, but \
                 {system} does not place them as one gang",
                item.name
            ));
        }
    }
    caveats
}

fn counts_more_than(group: &Value, pods: u32) -> bool {
    group["spec"]["minMember"].as_u64() > Some(pods.into())
}

impl Backend for Volcano {
    fn kind(&self) -> Option<GroupKind> {
        Some(VOLCANO_GROUP)
    }

    fn object(&self, submission: &Submission) -> Value {
        // Volcano's resourcequota plugin matches a quota's keys exactly, so each amount is given under every spelling.
        let (requests, mut amounts) = (submission.gang.request(), ResourceList::new());
        let limits = submission
            .gang
            .peak(|booking| booking.requirements.info.size.limits.times(booking.count));
        for (name, amount) in requests.iter() {
            amounts.insert(name.into(), amount);
            amounts.extend((name != PODS).then(|| (format!("requests.{name}"), amount)));
        }
        let limits = limits.iter().filter(|(name, _)| !is_extended(name));
        amounts.extend(limits.map(|(name, amount)| (format!("limits.{name}"), amount)));
        let mut spec = json!({"minMember": submission.min_member(), "minResources": amounts, "queue": submission.backend.queue});
        submission
            .priority_class
            .into_iter()
            .for_each(|class| spec["priorityClassName"] = class.into());
        json!({"spec": spec})
    }

    fn answer(&self, object: &Value) -> Answer {
        let status = &object["status"];
        if !matches!(status["phase"].as_str(), None | Some("" | "Pending")) {
            return Answer::Granted;
        }
        let conditions = status["conditions"].as_array().into_iter().flatten();
        let latest = conditions
            .rev()
            .find(|each| each["type"] == "Unschedulable" && each["status"] == "True");
        Answer::Waiting(
            latest
                .and_then(|each| each["message"].as_str())
                .unwrap_or_default()
                .to_owned(),
        )
    }

    fn additions(
        &self,
        submission: &Submission,
        _: &Value,
        _: &Flavors,
    ) -> Result<Vec<PodAdditions>, FlavorNotRead> {
        let mark = (
            "scheduling.k8s.io/group-name".to_owned(),
            submission.backend.object_name.clone(),
        );
        Ok(for_rendered_pods(submission, |additions| {
            additions.annotations = [mark.clone()].into()
        }))
    }

    fn prevent_double_charge(&self) -> Option<fn(&mut Value)> {
        Some(|object| {
            let kind = GroupKind::of(
                object["apiVersion"].as_str().unwrap_or_default(),
                "PodGroup",
            );
            if kind == VOLCANO_GROUP && object["kind"] == "PodGroup" {
                object
                    .get_mut("spec")
                    .and_then(Value::as_object_mut)
                    .map(|spec| spec.remove("minResources"));
            }
        })
    }

    /// Volcano counts pods that have succeeded only while they exist. It also preempts a gang down to minMember, so
    /// that goes no lower than it must.
    fn relax(&self, object: &Value, needed: u32, _: bool) -> Option<Value> {
        counts_more_than(object, needed).then(|| json!({"minMember": needed}))
    }

    fn caveats(&self, validated: &ValidatedItems) -> Vec<String> {
        shared_caveats(validated, &VOLCANO_GROUP, "Volcano")
    }
}

impl Backend for Coscheduling {
    fn kind(&self) -> Option<GroupKind> {
        Some(PLUGIN_GROUP)
    }

    fn object(&self, submission: &Submission) -> Value {
        let amounts = submission.gang.request().without(PODS).to_list();
        json!({"spec": {"minMember": submission.min_member(), "minResources": amounts}})
    }

    fn additions(
        &self,
        submission: &Submission,
        _: &Value,
        _: &Flavors,
    ) -> Result<Vec<PodAdditions>, FlavorNotRead> {
        let mark = (
            "scheduling.x-k8s.io/pod-group".to_owned(),
            submission.backend.object_name.clone(),
        );
        Ok(for_rendered_pods(submission, |additions| {
            additions.labels = [mark.clone()].into()
        }))
    }

    /// The plugin asks for minMember live pods, and for minResources, each time that it places a pod.
    fn relax(&self, object: &Value, needed: u32, is_placed: bool) -> Option<Value> {
        if is_placed {
            let asks_more =
                counts_more_than(object, 1) || !object["spec"]["minResources"].is_null();
            return asks_more.then(|| json!({"minMember": 1, "minResources": null}));
        }
        counts_more_than(object, needed).then(|| json!({"minMember": needed}))
    }

    fn caveats(&self, validated: &ValidatedItems) -> Vec<String> {
        shared_caveats(validated, &PLUGIN_GROUP, "Coscheduling")
    }
}
