//! The Wrapper that stands for a piece of plain work.

use muster_api::{
    Driver, Existing, ItemSpec, Labels, Role, TaskGroupSpec, Template, WrapperSpec, labels, names,
};
use serde_json::{Value, json};

use super::groups::task_group;
use super::kind_of;
use super::settings::QUEUEING_KEYS;

/// The name of the item that stands for a gang of pods.
pub const GANG_ITEM: &str = "pods";

/// The same work always gets the same name, so it can never get two Wrappers.
pub fn wrapper_name(work: &Existing) -> String {
    let (prefix, identity) = if work.is_gang_of_pods() {
        ("pods", &work.name)
    } else {
        (work.kind.as_str(), &work.uid)
    };
    let readable = names::dns_label(&format!("{prefix}-{}", work.name));
    let start = readable[..readable.len().min(56)].trim_end_matches('-');
    format!("{start}-{}", names::digest(identity, 6))
}

/// The parts of a Wrapper that follow the work. Its other fields, such as `suspend`, are the user's to set.
pub struct WantedWrapper {
    work: Existing,
    item: ItemSpec,
    annotations: Labels,
}

fn without_nulls(value: &Value) -> Value {
    Template::new(value).tree().unwrap_or_default()
}

/// The image of the first container that is found at any depth.
fn first_image(value: &Value) -> Option<&str> {
    match value {
        Value::Object(fields) => value["containers"][0]["image"]
            .as_str()
            .or_else(|| fields.values().find_map(first_image)),
        Value::Array(elements) => elements.iter().find_map(first_image),
        _ => None,
    }
}

/// Whether a missed start timeout would do more harm than good. It deletes all the work's pods, and these kinds have no
/// end to hurry to. A lone pod would be lost, and keeps no other pod waiting. Nor does an executor of a notebook.
fn has_no_start_timeout(work: &Existing) -> bool {
    match kind_of(&work.group_kind()) {
        Some(kind) => kind.suspend.is_none(),
        None => !work.is_gang_of_pods() || work.driver == Some(Driver::Outside),
    }
}

impl WantedWrapper {
    /// `queueing` is from `Settings::queueing`. With no `groups`, the Wrapper can only say why the work waits.
    pub fn new(work: Existing, mut groups: Vec<TaskGroupSpec>, queueing: Labels) -> Self {
        let class = groups.iter().find_map(|group| {
            let template = group.pod_template.as_ref()?.tree().ok()?;
            Some(template["spec"]["priorityClassName"].as_str()?.to_owned())
        });
        let mut annotations = Labels::new();
        annotations.extend(class.map(|class| (labels::PRIORITY_CLASS.into(), class)));
        if has_no_start_timeout(&work) {
            annotations.insert(labels::START_TIMEOUT.into(), "0s".into());
        }
        annotations.extend(queueing);
        if groups.is_empty() {
            groups.push(task_group("main", 0, &Labels::new(), json!({})));
        }
        let name = if work.is_gang_of_pods() {
            GANG_ITEM.into()
        } else {
            names::dns_label(&work.kind)
        };
        let item = ItemSpec {
            name,
            role: work.is_pods().then_some(Role::Task),
            existing: Some(work.clone()),
            task_groups: groups,
            ..ItemSpec::default()
        };
        Self {
            work,
            item,
            annotations,
        }
    }

    /// Notes the image that the work's run times are learned for. The Wrapper's own pod templates have none.
    pub fn with_image_of(mut self, object: &Value) -> Self {
        let image = first_image(&object["spec"]).map(|image| (labels::IMAGE.into(), image.into()));
        self.annotations.extend(image);
        self
    }

    pub fn work(&self) -> &Existing {
        &self.work
    }

    /// The object to create. A gang of pods has no one owner, so the garbage collector does not remove its Wrapper.
    pub fn object(&self) -> Value {
        let (work, names) = (&self.work, &WrapperSpec::NAMES);
        let owner = json!({"apiVersion": work.api_version, "kind": work.kind, "name": work.name, "uid": work.uid});
        let is_stateful = work.kind == "StatefulSet";
        without_nulls(&json!({
            "apiVersion": names.api_version(),
            "kind": names.kind,
            "metadata": {
                "name": wrapper_name(work),
                "labels": {labels::OBJECT: object_label(&work.name)},
                "annotations": self.annotations,
                "ownerReferences": (!work.is_gang_of_pods()).then_some([owner]),
            },
            "spec": {
                "items": [self.item],
                // Work that has no end must come back however often its nodes fail.
                "restart": (!work.is_pods() && has_no_start_timeout(work)).then(|| json!({"limit": -1})),
                // Deleting a StatefulSet's pod by force could leave two pods with one identity running.
                "timeouts": is_stateful.then(|| json!({"teardown": "0s"})),
            },
        }))
    }

    /// A merge patch that brings a Wrapper with this item and these annotations up to date, unless it is. Once an attempt
    /// `has_begun`, the numbers of pods stay as they were admitted.
    pub fn patch(
        mut self,
        item: &ItemSpec,
        annotations: &Labels,
        has_begun: bool,
    ) -> Option<Value> {
        for group in self.item.task_groups.iter_mut().filter(|_| has_begun) {
            let live = item.task_groups.iter().find(|live| live.name == group.name);
            group.min_member = live.map_or(Some(0), |live| live.min_member);
        }
        // Work that loses its label stays in its queue.
        if let Some(queue) = annotations.get(labels::QUEUE) {
            let known = self.annotations.entry(labels::QUEUE.into());
            known.or_insert_with(|| queue.clone());
        }
        let link = Some(labels::HISTORY_URL).filter(|key| self.annotations.contains_key(*key));
        let changed = QUEUEING_KEYS
            .into_iter()
            .chain(link)
            .filter(|key| self.annotations.get(*key) != annotations.get(*key))
            .map(|key| (key.to_owned(), json!(self.annotations.get(key))));
        let changed = serde_json::Map::from_iter(changed);
        let wanted = without_nulls(&json!(self.item));
        (!changed.is_empty() || wanted != without_nulls(&json!(item)))
            .then(|| json!({"metadata": {"annotations": changed}, "spec": {"items": [wanted]}}))
    }
}

/// Kueue's annotation can give a gang a name that is no valid label value.
fn object_label(name: &str) -> String {
    let is_valid = names::is_plain_name(name)
        && !name.contains(':')
        && name.ends_with(|last: char| last.is_ascii_alphanumeric());
    if is_valid {
        names::shortened(name)
    } else {
        names::dns_label(name)
    }
}
