//! The object that is sent for an item: its template, with owner, labels, gate and what its queue adds.

use muster_api::labels::NO_SCALE_DOWN;
use muster_api::{Labels, Role, Toleration, kueue, labels};
use serde_json::{Value, json};

use super::{
    AttemptAdditions, Item, Owner, Source, add_to_list, add_to_map, map_at, node_name_to_affinity,
    prefer_node, suspension,
};

/// Renders the objects of one attempt.
pub struct Renderer<'a> {
    pub owner: &'a Owner,
    pub attempt: u32,
    pub queue: &'a str,
    pub additional_queues: &'a [String],
    pub node_selector: &'a Labels,
    pub tolerations: &'a [Toleration],
    pub additions: &'a AttemptAdditions,
    /// All of the wrapper's items.
    pub items: &'a [Item],
}

/// Kueue would queue the item a second time.
fn remove_kueue_label(object: &mut Value) {
    let labels = object.pointer_mut("/metadata/labels");
    labels
        .and_then(Value::as_object_mut)
        .map(|all| all.remove(kueue::QUEUE_LABEL));
}

impl Renderer<'_> {
    /// Makes a pod, or a pod template, a member of this attempt.
    pub fn add_membership(&self, pod: &mut Value, item: &str, group: Option<&str>) {
        let mut labels = self.owner.labels(self.attempt, item);
        labels.extend(group.map(|group| (labels::TASK_GROUP.to_owned(), group.to_owned())));
        add_to_map(pod, &["metadata", "labels"], &labels);
        self.add_queue_annotations(pod);
    }

    /// Annotates a pod with its queues and its flavor, so that it is still charged there once its wrapper is gone.
    pub fn add_queue_annotations(&self, pod: &mut Value) {
        let lists = [
            (labels::QUEUE, self.queue.to_owned()),
            (labels::ADDITIONAL_QUEUES, self.additional_queues.join(",")),
            (
                labels::FLAVOR,
                self.additions.flavor.clone().unwrap_or_default(),
            ),
        ];
        let lists = lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(key, list)| (key.to_owned(), list));
        add_to_map(pod, &["metadata", "annotations"], &lists.collect());
    }

    /// Adds the queue's node selector and tolerations to a pod or a pod template.
    pub fn add_queue_placement(&self, pod: &mut Value) {
        add_to_map(pod, &["spec", "nodeSelector"], self.node_selector);
        for toleration in self.tolerations {
            add_to_list(pod, "spec", "tolerations", json!(toleration));
        }
    }

    /// Keeps node autoscalers from evicting a pod, if that would lose work or break a gang. A pod that has one of the
    /// annotations already is left as it is.
    pub fn protect_from_scale_down(&self, pod: &mut Value) {
        let groups = self.items.iter().flat_map(|item| &item.groups);
        let has_end = self.items.iter().any(|item| item.role != Role::Support);
        let is_gang = groups.map(|group| u64::from(group.min_member)).sum::<u64>() > 1;
        let own = &pod["metadata"]["annotations"];
        if (has_end || is_gang) && NO_SCALE_DOWN.iter().all(|(key, _)| own[key].is_null()) {
            let all = NO_SCALE_DOWN.map(|(key, value)| (key.to_owned(), value.to_owned()));
            add_to_map(pod, &["metadata", "annotations"], &all.into());
        }
    }

    fn apply_additions(&self, template: &mut Value, item: &str, group: &str) {
        remove_kueue_label(template);
        self.additions
            .prevent_double_charge
            .inspect(|prevent_double_charge| prevent_double_charge(template));
        self.additions
            .of(item, group)
            .inspect(|additions| additions.apply_to_template(template));
    }

    fn render_template_files(&self, name: &str, config_map: &mut Value) {
        for (item, group) in self
            .items
            .iter()
            .flat_map(|item| item.groups.iter().map(move |group| (item, group)))
        {
            let file = group
                .template_file
                .as_ref()
                .filter(|file| file.item == name && !self.additions.groups.is_empty());
            let Some(text) = file.and_then(|file| config_map.get_mut("data")?.get_mut(&file.key))
            else {
                continue;
            };
            let Some(Ok(mut template)) = text.as_str().map(serde_json::from_str) else {
                continue;
            };
            self.apply_additions(&mut template, &item.name, &group.name);
            *text = template.to_string().into();
        }
    }

    /// The object to create, or `None` if the item has no template. If a `node` is given, its pods prefer that node and
    /// get no scheduling gate.
    pub fn render(&self, item: &Item, node: Option<&str>) -> Option<Value> {
        let (target, owner) = (item.target.as_ref()?, self.owner);
        let mut object = target.template.as_ref()?.tree().ok()?;
        // A template may have been copied from a live object.
        object.as_object_mut()?.remove("status");
        let metadata = map_at(&mut object, &["metadata"])?;
        for key in [
            "generateName",
            "uid",
            "resourceVersion",
            "creationTimestamp",
            "managedFields",
        ] {
            metadata.remove(key);
        }
        metadata.insert("name".into(), target.name.as_str().into());
        metadata.insert("namespace".into(), owner.namespace.as_str().into());
        metadata.insert("ownerReferences".into(), json!([owner.reference()]));
        remove_kueue_label(&mut object);
        self.additions
            .prevent_double_charge
            .inspect(|prevent_double_charge| prevent_double_charge(&mut object));
        // Clear `suspend` only where it holds back the admitted work. In a CronJob, for example, it means something
        // else.
        if !item.groups.is_empty() || item.has_end() {
            suspension::resume(&target.kind, &mut object);
        }
        if target.starts_suspended {
            map_at(&mut object, &["spec"])?.insert("suspend".into(), true.into());
        }
        target.stop_pods_at_end.inspect(|edit| edit(&mut object));
        self.render_template_files(&item.name, &mut object);
        add_to_map(
            &mut object,
            &["metadata", "labels"],
            &owner.labels(self.attempt, &item.name),
        );
        if target.needs_finalizer {
            add_to_list(
                &mut object,
                "metadata",
                "finalizers",
                labels::FINALIZER.into(),
            );
        }
        for group in &item.groups {
            let Source::Path(path) = &group.source else {
                continue;
            };
            let pod = path.get_mut(&mut object)?;
            node_name_to_affinity(pod);
            self.add_membership(pod, &item.name, Some(&group.name));
            self.add_queue_placement(pod);
            self.apply_additions(pod, &item.name, &group.name);
            if let Some(node) = node {
                prefer_node(pod, node)?;
                self.protect_from_scale_down(pod);
            } else {
                add_to_list(
                    pod,
                    "spec",
                    "schedulingGates",
                    json!({"name": labels::GATE}),
                );
            }
        }
        Some(object)
    }
}
