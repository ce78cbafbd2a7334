//! Tries an edit before it ends a run. Only the API server can say whether it takes the new pods, so each is created in
//! a dry run.

use serde_json::{Value, json};

use super::Engine;
use super::entry::Entry;
use super::meaning::Meaning;
use super::protocol::{Act, Collection, Reply, Request};
use crate::api::marks;
use crate::item::{Item, Owner, Stamp};
use crate::lifecycle::Clock;
use crate::view::Key;

pub struct EditCheck {
    pub revision: String,
    /// The pods that have not passed yet, with their items' names. The last is tried next.
    pods: Vec<(String, Value)>,
    pub refusal: Option<String>,
    /// The refusal is of the pod itself, and not of something that it needs and that may yet be created.
    is_final: bool,
}

/// The item's own pod, or one that its maker would create.
fn pod_of(stamp: &Stamp, item: &Item) -> Option<Value> {
    if item.is_pod() {
        return stamp.render(item, None);
    }
    let group = item.groups.iter().find(|group| group.template_file.is_some())?;
    let mut pod = group.template.as_ref()?.tree().ok()?;
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    pod["metadata"]["name"] = marks::shortened(&format!("{}-{}", stamp.owner.name, item.name)).into();
    stamp.mark(&mut pod, &item.name, Some(&group.name));
    stamp.steer(&mut pod);
    Some(pod)
}

impl EditCheck {
    pub fn has_passed(&self) -> bool {
        self.pods.is_empty()
    }

    /// Returns whether the verdict has changed.
    pub fn take_reply(&mut self, act: &Act, reply: &Reply) -> bool {
        let Some((item, _)) = self.pods.last().filter(|_| *act == self.act()) else { return false };
        let refusal = match reply {
            Reply::Done { .. } => None,
            // The run that the edit replaces still has the pod's name, and its share of the quota.
            Reply::Refused { code: 409, .. } => None,
            Reply::Refused { code: 403, message } if message.contains("quota") && !message.contains("must specify") => {
                None
            }
            Reply::Refused { code: code @ (400 | 403 | 413 | 422), message } => {
                self.is_final = *code == 422;
                Some(format!("item {item:?}: the API server would refuse its pod: {message}"))
            }
            _ => return false,
        };
        if refusal.is_none() {
            self.pods.pop();
        }
        std::mem::replace(&mut self.refusal, refusal) != self.refusal
    }

    fn act(&self) -> Act {
        Act::CheckEdit(self.revision.as_str().into(), self.pods.len())
    }
}

impl Engine {
    pub(super) fn new_edit_check(&self, owner: &Owner, queue: &str, meaning: &Meaning) -> EditCheck {
        let (terms, items) = (self.dispatcher.queues.terms(queue), &meaning.blueprint.items);
        let stamp = Stamp {
            owner,
            attempt: 1,
            queue,
            additional_queues: &[],
            node_selector: &terms.node_selector,
            tolerations: &terms.tolerations,
            marking: &Default::default(),
            items,
        };
        let pods = items.iter().rev().filter_map(|item| Some((item.name.clone(), pod_of(&stamp, item)?))).collect();
        EditCheck { revision: meaning.revision.clone(), pods, refusal: None, is_final: false }
    }

    pub(super) fn continue_edit_check(&mut self, key: &Key, check: &EditCheck, clock: &Clock) {
        if let Some((_, pod)) = check.pods.last().filter(|_| !check.is_final) {
            let path = Collection::all("v1", "pods").path(&key.namespace);
            self.send(key, check.act(), clock, |_| Some(Request::create(&path, pod, true)));
        }
    }

    pub(super) fn check_edit(&mut self, key: &Key, entry: &mut Entry, clock: &Clock) {
        let meaning = entry.meaning.clone();
        let is_new = meaning.revision != entry.record.spec_hash;
        if !entry.dialect.reruns_when_edited() || !(is_new || meaning.invalid_edit.is_some()) {
            return;
        }
        let is_active = entry.record.state.is_active();
        // A ConfigMap may be applied a moment after the edit that names it.
        let absent = entry.absent_maps.iter().filter(|name| is_active && !entry.config_maps.contains_key(*name));
        for name in absent.filter(|name| marks::is_plain_name(name)) {
            let path = Collection::all("v1", "configmaps").object_path(&key.namespace, name);
            self.send(key, Act::Input(name.as_str().into()), clock, |_| Some(Request::get(path)));
        }
        if is_active && is_new && meaning.fault.is_none() && !entry.has_unread_inputs() && entry.edit_check.is_none() {
            entry.edit_check = Some(Box::new(self.new_edit_check(&entry.owner, &entry.record.queue, &meaning)));
        }
        entry.edit_check.iter().for_each(|check| self.continue_edit_check(key, check, clock));
    }
}
