//! YuniKorn, which takes no object: all is said on the pods.

use muster_api::GroupKind;
use muster_workload::item::{PodAdditions, ValidatedItems};
use serde_json::{Value, json};

use super::offer::Share;
use super::{Backend, Flavors, Offer};

pub struct YuniKorn;

/// A placeholder for a later stage would hold its room beside the earlier ones'. One for pods that YuniKorn does not
/// know as the group's would never be replaced.
fn has_placeholders(share: &Share) -> bool {
    share.is_first() && share.group.is_rendered && share.slots.count > 0
}

fn task_group(share: Share) -> Value {
    let shape = &share.slots.shape;
    let mut group = shape.constraints();
    (group["name"], group["minMember"]) = (share.name().into(), share.slots.count.into());
    group["minResource"] = json!(share.request().to_list());
    group
}

impl Backend for YuniKorn {
    fn kind(&self) -> Option<GroupKind> {
        None
    }

    fn object(&self, _: &Offer) -> Value {
        Value::Null
    }

    fn additions(&self, offer: &Offer, _: &Value, _: &Flavors) -> Result<Vec<PodAdditions>, String> {
        let key = |name: &str| format!("yunikorn.apache.org/{name}");
        let groups: Vec<_> = offer.shares().filter(has_placeholders).map(task_group).collect();
        let mut all = PodAdditions { scheduler_name: offer.backend.scheduler_name.clone(), ..PodAdditions::default() };
        all.labels.insert(key("app-id"), offer.name_for(&offer.attempt.to_string()));
        // A queue's path can be too long for a label, and the annotation is read too.
        all.annotations.insert(key("queue"), offer.backend.queue.clone());
        all.labels.extend((offer.backend.queue.len() <= 63).then(|| (key("queue"), offer.backend.queue.clone())));
        if !groups.is_empty() {
            all.annotations.insert(key("task-groups"), json!(groups).to_string());
            // The default gives up on the gang when its placeholders time out.
            all.annotations.insert(key("schedulingPolicyParameters"), "gangSchedulingStyle=Hard".into());
        }
        let own = |share: Share| {
            let mut own = if share.group.is_rendered { all.clone() } else { PodAdditions::default() };
            own.annotations.extend(has_placeholders(&share).then(|| (key("task-group-name"), share.name())));
            own
        };
        Ok(offer.shares().map(own).collect())
    }

    fn caveats(&self, validated: &ValidatedItems) -> Vec<String> {
        let later = validated.items.iter().filter(|item| !item.after.is_empty() && !item.groups.is_empty());
        let caveat = "it comes after others, so YuniKorn holds no room for it and does not place it as a gang";
        later.map(|item| format!("item {:?}: {caveat}", item.name)).collect()
    }
}
