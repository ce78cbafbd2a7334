//! What holds the resources that waiting work needs: wrappers, pods of deleted wrappers, and pods that Muster did not
//! start.

use std::collections::BTreeMap;

use muster_api::{PODS, ResourceList, Resources, Time};
use muster_dispatch::{End, Inquiry};
use muster_engine::Snapshot;
use muster_workload::view::{Key, Raw};
use serde::Serialize;
use serde_json::Value;

use crate::app::report::Kind;

#[derive(Debug, Serialize)]
pub struct OtherWork {
    /// Empty unless it is work that can be named in a command.
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    /// For plain work, its name with its kind, such as `job/train`.
    #[serde(skip)]
    plain_title: Option<String>,
    /// What it is, if it is no wrapper that Muster runs.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
    pub queue: String,
    /// What it asks for or holds.
    pub resources: ResourceList,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Ending {
    /// Its pods are being removed.
    Now,
    ByTimeout,
    Unknown,
    /// Not until someone deletes it.
    Never,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    #[serde(flatten)]
    pub who: OtherWork,
    pub ends: Ending,
    pub ends_by: Option<Time>,
    /// Whether it is among the first holders whose ends would free enough for the waiting gang.
    pub awaited: bool,
    /// No queue is charged for its pods.
    #[serde(rename = "plain")]
    pub is_plain: bool,
}

impl OtherWork {
    pub fn title(&self) -> String {
        let note = if self.note.is_empty() {
            String::new()
        } else {
            format!(" ({})", self.note)
        };
        let name = self.plain_title.as_ref().unwrap_or(&self.name);
        format!("{}/{name}{note}", self.namespace)
    }

    /// Whether `muster suspend` would free what it holds.
    pub fn can_be_suspended(&self) -> bool {
        self.note.is_empty() && ![Kind::POD.name, Kind::GANG.name].contains(&self.kind)
    }

    pub(super) fn of(snapshot: &Snapshot, key: &Key, holds: Option<ResourceList>) -> Self {
        let known = snapshot.wrapper(key);
        let mut resources = holds
            .or(known.map(|(_, record)| record.request.clone()))
            .unwrap_or_default();
        resources.remove(PODS);
        let (kind, name, note) = match (known, snapshot.inherited(key)) {
            (Some((owner, _)), _) => (owner.names.kind, owner.name.as_str(), ""),
            (None, Some((kind, name))) => (kind, name, "started by another operator"),
            (None, None) => {
                let note = if snapshot.has_all_work {
                    "pods of a deleted wrapper"
                } else {
                    "pods of a wrapper"
                };
                ("", snapshot.name_in_labels(key).unwrap_or(&key.uid), note)
            }
        };
        let existing = snapshot.existing(key);
        let plain = existing.and_then(|work| Some((Kind::of_plain(work)?, work)));
        let (kind, name) = plain.map_or((kind, name), |(kind, work)| (kind.name, &work.name));
        let queue = known
            .map(|(_, record)| record.queue.as_str())
            .or(snapshot.queue_of(key))
            .unwrap_or_default();
        let [namespace, name, note, queue] =
            [key.namespace.as_str(), name, note, queue].map(str::to_owned);
        Self {
            kind,
            namespace,
            name,
            plain_title: plain.map(|(_, work)| work.title()),
            note,
            queue,
            resources,
        }
    }
}

impl Holder {
    pub(super) fn of(who: OtherWork, end: End, awaited: bool) -> Self {
        let (ends, ends_by) = match end {
            End::Now => (Ending::Now, None),
            End::By(time) => (Ending::ByTimeout, Some(time)),
            End::Unknown => (Ending::Unknown, None),
            End::Never => (Ending::Never, None),
        };
        Self {
            who,
            ends,
            ends_by,
            awaited,
            is_plain: false,
        }
    }
}

/// The kind and name of a pod's controller, or else its own.
fn maker(pod: &Raw) -> (String, String) {
    let object: Value = pod.read().unwrap_or_default();
    let mut owners = object["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten();
    let owner = owners.find(|owner| owner["controller"] == true);
    let named = owner.and_then(|owner| owner["kind"].as_str().zip(owner["name"].as_str()));
    let (kind, name) = named.unwrap_or(("Pod", &pod.meta.name));
    (kind.to_owned(), name.to_owned())
}

/// The owners of plain pods that hold the resources which the gang's nodes lack, the largest first.
pub(super) fn plain(snapshot: &Snapshot, inquiry: &Inquiry) -> Vec<Holder> {
    let (scarce, charged) = (inquiry.scarce(), inquiry.charged_pods());
    let mut makers = BTreeMap::<_, (f64, Resources)>::new();
    for (raw, pod) in snapshot
        .plain_pods()
        .filter(|(_, pod)| pod.is_ungated() && !charged.contains(&pod.uid))
    {
        let Some(wanted) = pod.node.as_ref().and_then(|node| scarce.get(node)) else {
            continue;
        };
        let holds = pod.info.requests();
        let weight: f64 = wanted
            .iter()
            .map(|(name, one)| holds.get(name).milli() as f64 / one.milli() as f64)
            .sum();
        if weight > 0.0 {
            let total = makers
                .entry((pod.namespace().to_string(), maker(raw)))
                .or_default();
            total.0 += weight;
            total.1.add(holds);
        }
    }
    let mut makers = Vec::from_iter(makers);
    makers.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));
    let holders = makers
        .into_iter()
        .map(|((namespace, (kind, name)), (_, holds))| {
            let (note, resources) = (
                format!("{kind} outside Muster"),
                holds.without(PODS).to_list(),
            );
            let who = OtherWork {
                kind: "",
                namespace,
                name,
                plain_title: None,
                note,
                queue: String::new(),
                resources,
            };
            Holder {
                who,
                ends: Ending::Unknown,
                ends_by: None,
                awaited: false,
                is_plain: true,
            }
        });
    holders.collect()
}
