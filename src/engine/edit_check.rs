//! Tries an edit before it ends a run. Only the API server can say whether it takes the new pods, so each is created in
//! a dry run.

use muster_api::names;
use muster_workload::item::{Item, Renderer};
use serde_json::Value;

use super::protocol::{Act, Reply};

pub struct EditCheck {
    pub revision: String,
    /// The pods that have not passed yet, with their items' names. The last is tried next.
    pods: Vec<(String, Value)>,
    pub refusal: Option<String>,
    /// The refusal is of the pod itself, and not of something that it needs and that may yet be created.
    is_final: bool,
}

/// The item's own pod, or one that its maker would create.
fn pod_of(renderer: &Renderer, item: &Item) -> Option<Value> {
    if item.is_pod() {
        return renderer.render(item, None);
    }
    let (group, mut pod) = item.made_pod(&names::shortened(&format!("{}-{}", renderer.owner.name, item.name)))?;
    renderer.add_membership(&mut pod, &item.name, Some(&group.name));
    renderer.add_queue_placement(&mut pod);
    Some(pod)
}

impl EditCheck {
    pub fn new(revision: &str, renderer: &Renderer) -> Self {
        let pods =
            renderer.items.iter().rev().filter_map(|item| Some((item.name.clone(), pod_of(renderer, item)?))).collect();
        Self { revision: revision.to_owned(), pods, refusal: None, is_final: false }
    }

    pub fn next_pod(&self) -> Option<&Value> {
        self.pods.last().filter(|_| !self.is_final).map(|(_, pod)| pod)
    }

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

    pub fn act(&self) -> Act {
        Act::CheckEdit(self.revision.as_str().into(), self.pods.len())
    }
}
