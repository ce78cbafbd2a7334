//! The objects and pods that may be plain work, and which of them owns which.
//!
//! Muster puts no labels into a user's pod templates, so a pod is traced to its Job or Deployment by owner references.
//! A piece of plain work is known by a key: that of its top object, that of its lone pod, or one made by `gang_key`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use muster_api::{Existing, GroupKind, kueue};
use muster_dialects::driven;
use muster_workload::plain::{self, BarePod, GANG_ITEM, REPLICA_SET, is_traced};
use muster_workload::view::{Gate, Key, Object, Pod, Raw, Uid};
use smol_str::SmolStr;

use super::index::in_namespace;
use crate::settings::Settings;

/// No UID has a slash.
const GANG_PREFIX: &str = "gang/";
/// The longest real chain is a LeaderWorkerSet's, with five links. Users can write a cycle.
const MAX_DEPTH: usize = 8;

/// An object or pod that Muster may have to queue or edit.
pub struct Candidate {
    pub raw: Raw,
    pub object: Arc<Object>,
    bare: OnceLock<BarePod>,
}

impl Candidate {
    pub fn as_bare_pod(&self, settings: &plain::Settings) -> &BarePod {
        self.bare.get_or_init(|| BarePod::new(&self.raw, settings))
    }
}

struct Node {
    /// Set only for a ReplicaSet.
    replica_set: Option<SmolStr>,
    /// The controller, if it is of a kind whose pods count as its own owner's.
    parent: Option<Uid>,
    /// Set only for an object that has the pod templates of its parent.
    template_holder: Option<Arc<Object>>,
    gang: Option<Uid>,
    candidate: Option<Box<Candidate>>,
}

/// The top of a pod's chain of owners.
pub enum Top<'a> {
    /// An object of a kind that can be queued.
    Object(&'a Candidate),
    None,
    /// An owner has not been seen yet.
    Unknown,
    /// An owner was seen to go. The garbage collector will delete the pod, or remove its owner reference.
    Deleted,
}

#[derive(Default)]
pub struct PlainIndex {
    nodes: BTreeMap<Key, Node>,
    /// Each parent or gang, with the UID of a child or member.
    children: BTreeSet<(Key, Uid)>,
    /// The parents that are gone, and still have children.
    deleted: BTreeSet<Key>,
}

fn sibling(key: &Key, uid: &Uid) -> Key {
    Key {
        namespace: key.namespace.clone(),
        uid: uid.clone(),
    }
}

fn gang_uid(name: &str) -> Uid {
    format!("{GANG_PREFIX}{name}").into()
}

/// The name of the gang that a key stands for.
pub fn gang_name(key: &Key) -> Option<&str> {
    key.uid.strip_prefix(GANG_PREFIX)
}

pub fn work_key(namespace: &SmolStr, work: &Existing) -> Key {
    Key {
        namespace: namespace.clone(),
        uid: if work.is_gang_of_pods() {
            gang_uid(&work.name)
        } else {
            work.uid.as_str().into()
        },
    }
}

/// The gang of a driver or an executor that no other wrapper or controller has made. Executors are linked even without a
/// queue label, because their driver may have one.
fn driven_gang<'a>(raw: &'a Raw, pod: &Pod, flags: &plain::Settings) -> Option<&'a str> {
    let member = driven::member(&raw.meta.labels)?;
    let is_bare = raw.meta.controller_kind().is_none_or(|owner| {
        !is_traced(&owner) || (!member.is_driver && owner.kind == "StatefulSet")
    });
    let is_linked = match &pod.member {
        Some(own) => own.item == GANG_ITEM,
        None => !member.is_driver || pod.gate != Gate::Open || flags.is_labelled(&raw.meta),
    };
    (is_bare && is_linked).then_some(member.gang)
}

impl Node {
    /// `pod` is given if the object is one. `None` if nothing need be known of it.
    fn new(
        raw: &Raw,
        object: &Arc<Object>,
        pod: Option<&Pod>,
        settings: &Settings,
    ) -> Option<Self> {
        let (meta, flags) = (&raw.meta, &settings.plain);
        let controller = meta.controller_kind();
        // The workers of a LeaderWorkerSet are a StatefulSet that their leader's pod owns.
        let has_parent = controller.as_ref().is_some_and(|kind| {
            is_traced(kind) || (*kind == GroupKind::POD && object.kind.kind == "StatefulSet")
        });
        let holder = controller
            .as_ref()
            .and_then(|owner| plain::kind_of(owner)?.template_holder());
        let is_holder = holder.is_some_and(|kind| kind.group_kind() == object.kind);
        let named = pod.and_then(|_| flags.gang_name(meta));
        let gang = named
            .or_else(|| driven_gang(raw, pod?, flags))
            .map(gang_uid);
        let is_candidate = match pod {
            Some(pod) => {
                let is_queued =
                    pod.gate != Gate::Open || named.is_some() || flags.is_labelled(meta);
                // The kubelet's copy of a static pod.
                let is_mirror = controller.is_some_and(|owner| owner.names() == ("", "Node"));
                (object.member.is_none() && pod.is_live() && is_queued && !is_mirror)
                    || pod.is_said_to_wait
                    || (flags.kueue_labels && meta.finalizers.iter().any(|f| f == kueue::FINALIZER))
            }
            None => {
                let mut wrapper_kinds =
                    settings.dialects.iter().map(|one| one.names().group_kind());
                let is_item =
                    object.member.is_some() || wrapper_kinds.any(|kind| Some(kind) == controller);
                object.kind != REPLICA_SET && !has_parent && !is_item
            }
        };
        let candidate = is_candidate.then(|| {
            Box::new(Candidate {
                raw: raw.clone(),
                object: object.clone(),
                bare: OnceLock::new(),
            })
        });
        (pod.is_none() || has_parent || gang.is_some() || is_candidate).then(|| Self {
            replica_set: (object.kind == REPLICA_SET).then(|| meta.name.clone()),
            parent: meta.controller().filter(|_| has_parent).cloned(),
            template_holder: is_holder.then(|| object.clone()),
            gang,
            candidate,
        })
    }

    fn links(&self, key: &Key) -> Vec<(Key, Uid)> {
        let above = self.parent.iter().chain(&self.gang);
        Vec::from_iter(above.map(|uid| (sibling(key, uid), key.uid.clone())))
    }
}

impl PlainIndex {
    /// Stores or removes a pod, or an object for which `is_traced` holds. Returns the keys of the work that it may be, or
    /// have been, a part of.
    pub fn set(
        &mut self,
        key: &Key,
        new: Option<(&Raw, &Arc<Object>)>,
        pod: Option<&Pod>,
        settings: &Settings,
    ) -> Vec<Key> {
        let mut affected = self.work_of(key);
        let old = self.nodes.remove(key);
        let old_links = old.map(|old| old.links(key)).unwrap_or_default();
        for link in &old_links {
            self.children.remove(link);
        }
        if let Some(node) = new.and_then(|(raw, object)| Node::new(raw, object, pod, settings)) {
            self.children.extend(node.links(key));
            self.nodes.insert(key.clone(), node);
        }
        if new.is_none() {
            self.deleted.insert(key.clone());
        }
        for parent in old_links.iter().map(|(parent, _)| parent).chain([key]) {
            if self.nodes.contains_key(parent) || self.children_of(parent.clone()).next().is_none()
            {
                self.deleted.remove(parent);
            }
        }
        affected.extend(self.work_of(key));
        affected
    }

    fn work_of(&self, key: &Key) -> Vec<Key> {
        let Some(node) = self.nodes.get(key) else {
            return Vec::new();
        };
        let top = match self.top_of(key) {
            Top::Object(top) => Some(top.raw.meta.key()),
            Top::None | Top::Unknown | Top::Deleted => None,
        };
        let own = node.candidate.as_ref().map(|_| key.clone());
        let gang = node.gang.as_ref().map(|gang| sibling(key, gang));
        [top, own, gang].into_iter().flatten().collect()
    }

    /// The keys of all that may be plain work, in one namespace or in all.
    pub fn keys(&self, namespace: Option<&SmolStr>) -> Vec<Key> {
        let keys: Vec<_> = match namespace {
            Some(namespace) => in_namespace(&self.nodes, namespace).collect(),
            None => self.nodes.iter().collect(),
        };
        let candidates = keys
            .into_iter()
            .filter(|(_, node)| node.candidate.is_some());
        candidates.flat_map(|(key, _)| self.work_of(key)).collect()
    }

    pub fn candidate(&self, key: &Key) -> Option<&Candidate> {
        self.nodes.get(key)?.candidate.as_deref()
    }

    pub fn top_of(&self, key: &Key) -> Top<'_> {
        let mut node = self.nodes.get(key);
        for _ in 0..MAX_DEPTH {
            match node {
                None => return Top::Unknown,
                Some(Node {
                    parent: Some(parent),
                    ..
                }) => {
                    let parent = sibling(key, parent);
                    if self.deleted.contains(&parent) {
                        return Top::Deleted;
                    }
                    node = self.nodes.get(&parent);
                }
                Some(Node {
                    candidate: Some(top),
                    ..
                }) if top.object.kind != GroupKind::POD => {
                    return Top::Object(top);
                }
                Some(_) => break,
            }
        }
        Top::None
    }

    /// The name of the gang that a pod belongs to.
    pub fn gang_of(&self, pod: &Key) -> Option<&str> {
        self.nodes
            .get(pod)?
            .gang
            .as_ref()?
            .strip_prefix(GANG_PREFIX)
    }

    /// Whether a pod was made by a Job, a ReplicaSet or another kind that is traced.
    pub fn has_parent(&self, pod: &Key) -> bool {
        self.nodes
            .get(pod)
            .is_some_and(|node| node.parent.is_some())
    }

    /// The name and UID of the ReplicaSet that made a pod.
    pub fn replica_set_of(&self, pod: &Key) -> Option<(&SmolStr, &Uid)> {
        let parent = self.nodes.get(pod)?.parent.as_ref()?;
        let name = self.nodes.get(&sibling(pod, parent))?.replica_set.as_ref();
        name.zip(Some(parent))
    }

    /// See `PlainKind::template_holder`.
    pub fn template_holder(&self, key: &Key) -> Option<&Arc<Object>> {
        self.children_of(key.clone())
            .find_map(|child| self.nodes.get(&child)?.template_holder.as_ref())
    }

    fn children_of(&self, key: Key) -> impl Iterator<Item = Key> {
        let from = self.children.range((key.clone(), Uid::default())..);
        from.take_while(move |(parent, _)| *parent == key)
            .map(|(parent, child)| sibling(parent, child))
    }

    /// The keys of a gang's pods, or else the key of the lone pod.
    pub fn bare_pods(&self, key: &Key) -> Vec<Key> {
        match gang_name(key) {
            Some(_) => self.children_of(key.clone()).collect(),
            None => vec![key.clone()],
        }
    }

    /// The keys of all that an object has made, and of what that has made.
    pub fn descendants(&self, key: &Key) -> Vec<Key> {
        let (mut all, mut level) = (Vec::new(), vec![key.clone()]);
        for _ in 0..MAX_DEPTH {
            level = level
                .into_iter()
                .flat_map(|key| self.children_of(key))
                .collect();
            all.extend(level.iter().cloned());
        }
        all
    }
}
