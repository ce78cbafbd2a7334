//! YuniKorn, which takes no object: all is said on the pods.

use muster_api::GroupKind;
use muster_workload::item::{PodAdditions, ValidatedItems};
use serde_json::{Value, json};

use super::submission::{Submission, SubmittedGroup};
use super::system::{Backend, FlavorNotRead, Flavors};

pub struct YuniKorn;

/// A placeholder for a later item would hold its room beside the earlier ones'. One for pods that YuniKorn does not
/// know as the group's would never be replaced.
fn has_placeholders(submitted: &SubmittedGroup) -> bool {
    submitted.is_first() && submitted.group.is_rendered && submitted.booking.count > 0
}

fn task_group(submitted: SubmittedGroup) -> Value {
    let requirements = &submitted.booking.requirements;
    let mut group = requirements.constraints();
    (group["name"], group["minMember"]) = (submitted.name().into(), submitted.booking.count.into());
    group["minResource"] = json!(submitted.request().to_list());
    group
}

impl Backend for YuniKorn {
    fn kind(&self) -> Option<GroupKind> {
        None
    }

    fn object(&self, _: &Submission) -> Value {
        Value::Null
    }

    fn additions(
        &self,
        submission: &Submission,
        _: &Value,
        _: &Flavors,
    ) -> Result<Vec<PodAdditions>, FlavorNotRead> {
        let key = |name: &str| format!("yunikorn.apache.org/{name}");
        let groups: Vec<_> = submission
            .groups()
            .filter(has_placeholders)
            .map(task_group)
            .collect();
        let mut all = PodAdditions {
            scheduler_name: submission.backend.scheduler_name.clone(),
            ..PodAdditions::default()
        };
        all.labels.insert(
            key("app-id"),
            submission.name_for(&submission.attempt.to_string()),
        );
        // A queue's path can be too long for a label, and the annotation is read too.
        all.annotations
            .insert(key("queue"), submission.backend.queue.clone());
        all.labels.extend(
            (submission.backend.queue.len() <= 63)
                .then(|| (key("queue"), submission.backend.queue.clone())),
        );
        if !groups.is_empty() {
            all.annotations
                .insert(key("task-groups"), json!(groups).to_string());
            // YuniKorn's default style gives up on the gang when its placeholders time out.
            all.annotations.insert(
                key("schedulingPolicyParameters"),
                "gangSchedulingStyle=Hard".into(),
            );
        }
        let own = |submitted: SubmittedGroup| {
            let mut own = if submitted.group.is_rendered {
                all.clone()
            } else {
                PodAdditions::default()
            };
            own.annotations.extend(
                has_placeholders(&submitted).then(|| (key("task-group-name"), submitted.name())),
            );
            own
        };
        Ok(submission.groups().map(own).collect())
    }

    fn caveats(&self, validated: &ValidatedItems) -> Vec<String> {
        let later = validated
            .items
            .iter()
            .filter(|item| !item.after.is_empty() && !item.groups.is_empty());
        let caveat = "it comes after others, so YuniKorn holds no room for it and does not place it as a gang";
        later
            .map(|item| format!("item {:?}: {caveat}", item.name))
            .collect()
    }
}
