//! Tries an edited spec before it ends a run. Only the API server can say whether it takes the new pods, so each is
//! created in a dry run, one after the other.

use muster_api::names;
use muster_dispatch::Queues;
use muster_workload::item::{Item, Owner, Renderer, Source};
use serde_json::Value;
use smol_str::SmolStr;

use super::outbox::Outbox;
use crate::protocol::{Action, Collection, Permanent, Reply, Request, RequestError, Transient};
use crate::translated_spec::{SpecFault, TranslatedSpec};

pub struct EditCheck {
    revision: SmolStr,
    /// The pods that have not passed yet, with their items' names. The last is tried next.
    pods: Vec<(String, Value)>,
    /// The API server's words, if it has refused the last of `pods`.
    refusal: Option<String>,
    /// The pod itself is invalid. Any other refusal is retried, because what the pod needs may yet be created.
    is_final: bool,
}

/// The item's own pod, or one that its maker or its controller would create.
fn pod_of(renderer: &Renderer, item: &Item) -> Option<Value> {
    if item.is_pod() {
        return renderer.render(item, None);
    }
    let name = names::shortened(&format!("{}-{}", renderer.owner.name, item.name));
    let Some((group, mut pod)) = item.made_pod(&name) else {
        return templated_pod(renderer, item, &name);
    };
    renderer.add_membership(&mut pod, &item.name, Some(&group.name));
    renderer.add_queue_placement(&mut pod);
    Some(pod)
}

/// A pod from an object's first template. The volumes of a StatefulSet's claims are not in that, so it gives none.
fn templated_pod(renderer: &Renderer, item: &Item, name: &str) -> Option<Value> {
    let Source::Path(path) = &item.groups.first()?.source else {
        return None;
    };
    let object = renderer.render(item, None)?;
    let mut pod = path.get(&object).clone();
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    pod["metadata"]["name"] = name.into();
    object["spec"]["volumeClaimTemplates"]
        .is_null()
        .then_some(pod)
}

impl EditCheck {
    pub fn new(owner: &Owner, spec: &TranslatedSpec, queue: &str, queues: &Queues) -> Self {
        let (queue_spec, items) = (queues.effective_spec(queue), &spec.validated.items);
        let renderer = Renderer {
            owner,
            attempt: 1,
            queue,
            additional_queues: &[],
            node_selector: &queue_spec.node_selector,
            tolerations: &queue_spec.tolerations,
            additions: &Default::default(),
            items,
        };
        let pods = items
            .iter()
            .rev()
            .filter_map(|item| Some((item.name.clone(), pod_of(&renderer, item)?)))
            .collect();
        Self {
            revision: spec.revision.as_str().into(),
            pods,
            refusal: None,
            is_final: false,
        }
    }

    fn action(&self) -> Action {
        Action::DryRunEdit(self.revision.clone(), self.pods.len())
    }

    pub fn try_next_pod(&self, out: &mut Outbox) {
        if let Some((_, pod)) = self.pods.last().filter(|_| !self.is_final) {
            let path = Collection::all("v1", "pods").path(&out.key().namespace);
            out.send(self.action(), || Request::create(&path, pod, true));
        }
    }

    pub fn has_passed(&self) -> bool {
        self.pods.is_empty()
    }

    pub fn fault(&self) -> Option<SpecFault> {
        Some(SpecFault::PodRefused {
            message: self.refusal.clone()?,
            item: self.pods.last()?.0.clone(),
        })
    }

    /// Returns whether `fault` has changed.
    pub fn take_reply(&mut self, action: &Action, reply: &Reply) -> bool {
        use Permanent::{BadRequest, Forbidden, Invalid, TooLarge};
        use Transient::{Conflict, ForbiddenForNow, QuotaExceeded};
        if self.has_passed() || *action != self.action() {
            return false;
        }
        let refusal = match reply.error() {
            // The run that the edit replaces still has the pod's name, and its share of the quota.
            None | Some(RequestError::Transient(Conflict, _)) => None,
            Some(
                RequestError::Permanent(Forbidden, text)
                | RequestError::Transient(QuotaExceeded | ForbiddenForNow, text),
            ) if text.contains("quota") && !text.contains("must specify") => None,
            Some(
                error @ (RequestError::Permanent(BadRequest | Forbidden | TooLarge | Invalid, _)
                | RequestError::Transient(QuotaExceeded | ForbiddenForNow, _)),
            ) => {
                self.is_final = matches!(error, RequestError::Permanent(Invalid, _));
                Some(error.to_string())
            }
            Some(_) => return false,
        };
        if refusal.is_none() {
            self.pods.pop();
        }
        std::mem::replace(&mut self.refusal, refusal) != self.refusal
    }
}
