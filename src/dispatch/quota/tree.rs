//! The tree of queues: each queue's spec, what it inherits, and what is charged to it.
//!
//! The tree has an entry for every queue that has a spec, that a gang or booking names, or that is an ancestor of such
//! a queue. Entries are counted and freed, so that names which tenants make up do not pile up.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{Quantity, QueueSpec, ReadError, Resources};

use slab::Slab;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::effective_spec::EffectiveQueueSpec;
use super::limits::{Limit, Need, Needs};
use crate::model::{ChargedQueues, QueueId, descendants, lineage, parent};

/// An error is a Queue object that could not be read. Such a queue admits nothing.
pub type ReadQueueSpec = Result<QueueSpec, ReadError>;

/// What a queue and the queues below it hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    pub usage: Resources,
    pub running: u32,
    pub pending: u32,
}

/// `ChargedQueues` as ids. It keeps its queues in the tree until it is given to `QueueTree::release`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueuePath {
    /// The queue that the wrapper waits in, then its additional queues.
    charged: SmallVec<[QueueId; 2]>,
    with_ancestors: SmallVec<[QueueId; 4]>,
}

impl QueuePath {
    /// The queue that the wrapper waits in.
    pub fn queue(&self) -> QueueId {
        self.charged[0]
    }

    pub fn charged(&self) -> &[QueueId] {
        &self.charged
    }

    /// The charged queues and their ancestors, each once. The wrapper's own queue comes first, then its ancestors.
    pub fn iter(&self) -> impl Iterator<Item = QueueId> + Clone {
        self.with_ancestors.iter().copied()
    }

    pub fn contains(&self, queue: QueueId) -> bool {
        self.with_ancestors.contains(&queue)
    }
}

#[derive(Clone, Debug, Default)]
struct Queue {
    name: SmolStr,
    /// How many specs, paths and children keep this entry.
    references: usize,
    spec: Option<Arc<ReadQueueSpec>>,
    /// Copies from the spec, which every try of a gang reads.
    max: SmallVec<[(SmolStr, Quantity); 1]>,
    max_running: Option<u32>,
    effective: Arc<EffectiveQueueSpec>,
    account: Account,
}

/// What each cycle reads of every queue. It lies apart from the rest, so that it stays in the cache.
#[derive(Clone, Copy, Debug, Default)]
struct Link {
    parent: Option<QueueId>,
    /// The root has depth 0.
    depth: u32,
    children: u32,
    has_limits: bool,
}

#[derive(Clone, Debug, Default)]
pub struct QueueTree {
    queues: Slab<Queue>,
    /// By queue id.
    links: Vec<Link>,
    ids: BTreeMap<SmolStr, QueueId>,
}

impl QueueTree {
    /// Adds a reference to a queue, and creates its entry if there is none.
    pub fn acquire(&mut self, name: &str) -> QueueId {
        let id = self.id(name).unwrap_or_else(|| {
            let mut queue = Queue {
                name: name.into(),
                ..Queue::default()
            };
            let mut link = Link {
                parent: parent(name).map(|parent| self.acquire(parent)),
                ..Link::default()
            };
            if let Some(parent) = link.parent {
                self.links[parent.0].children += 1;
                queue.effective = self.effective(parent).clone();
                link.depth = self.links[parent.0].depth + 1;
            }
            let id = QueueId(self.queues.insert(queue));
            self.links.resize(self.links.len().max(id.0 + 1), link);
            self.links[id.0] = link;
            self.ids.insert(name.into(), id);
            id
        });
        self.queues[id.0].references += 1;
        id
    }

    pub fn release(&mut self, id: QueueId) {
        self.queues[id.0].references -= 1;
        if self.queues[id.0].references == 0 {
            let queue = self.queues.remove(id.0);
            self.ids.remove(&queue.name);
            if let Some(parent) = self.parent(id) {
                self.links[parent.0].children -= 1;
                self.release(parent);
            }
        }
    }

    pub fn acquire_path(&mut self, queues: &ChargedQueues) -> QueuePath {
        queues.iter().for_each(|name| _ = self.acquire(name));
        self.known_path(queues)
    }

    /// The path as far as the tree has entries for it. It holds no references, so it must not be kept.
    pub fn known_path(&self, queues: &ChargedQueues) -> QueuePath {
        let mut path = QueuePath {
            charged: queues
                .iter()
                .filter_map(|name| self.nearest_entry(name))
                .collect(),
            ..QueuePath::default()
        };
        for id in path.charged.iter().flat_map(|id| self.lineage(*id)) {
            if !path.with_ancestors.contains(&id) {
                path.with_ancestors.push(id);
            }
        }
        path
    }

    /// Sets a queue's spec, and what it and the queues below it inherit.
    pub fn set_spec(&mut self, id: QueueId, spec: Option<ReadQueueSpec>) {
        let (queue, valid) = (
            &mut self.queues[id.0],
            spec.as_ref().and_then(|spec| spec.as_ref().ok()),
        );
        queue.max = valid
            .iter()
            .flat_map(|spec| spec.charged_max())
            .map(|(resource, max)| (resource.into(), max))
            .collect();
        queue.max_running = valid.and_then(|spec| spec.max_running);
        self.links[id.0].has_limits = !queue.max.is_empty() || queue.max_running.is_some();
        queue.references =
            queue.references + usize::from(spec.is_some()) - usize::from(queue.spec.is_some());
        queue.spec = spec.map(Arc::new);
        for id in Vec::from_iter([id].into_iter().chain(self.descendants(self.name(id)))) {
            let inherited = self
                .parent(id)
                .map(|parent| self.effective(parent).clone())
                .unwrap_or_default();
            let own = self
                .valid_spec(id)
                .map(|spec| Arc::new(inherited.inherited_by(self.name(id), spec)));
            self.queues[id.0].effective = own.unwrap_or(inherited);
        }
    }

    pub fn id(&self, name: &str) -> Option<QueueId> {
        self.ids.get(name).copied()
    }

    /// The queue of this name, or else its nearest ancestor that has an entry.
    pub fn nearest_entry(&self, name: &str) -> Option<QueueId> {
        lineage(name).find_map(|name| self.id(name))
    }

    /// All entries, sorted by name.
    pub fn ids(&self) -> impl Iterator<Item = QueueId> {
        self.ids.values().copied()
    }

    /// The entries below a queue, sorted by name, so that each parent comes before its children.
    pub fn descendants(&self, name: &str) -> impl Iterator<Item = QueueId> + use<'_> {
        self.ids.range(descendants(name)).map(|(_, id)| *id)
    }

    pub fn name(&self, id: QueueId) -> &SmolStr {
        &self.queues[id.0].name
    }

    pub fn parent(&self, id: QueueId) -> Option<QueueId> {
        self.links[id.0].parent
    }

    pub fn depth(&self, id: QueueId) -> usize {
        self.links[id.0].depth as usize
    }

    pub fn has_children(&self, id: QueueId) -> bool {
        self.links[id.0].children > 0
    }

    /// A queue and its ancestors, nearest first.
    pub fn lineage(&self, id: QueueId) -> impl Iterator<Item = QueueId> + Clone + use<'_> {
        std::iter::successors(Some(id), |id| self.parent(*id))
    }

    /// Whether a queue is `ancestor` or below it.
    pub fn is_within(&self, id: QueueId, ancestor: QueueId) -> bool {
        self.lineage(id).any(|other| other == ancestor)
    }

    pub fn spec(&self, id: QueueId) -> Option<&ReadQueueSpec> {
        self.queues[id.0].spec.as_deref()
    }

    pub fn valid_spec(&self, id: QueueId) -> Option<&QueueSpec> {
        self.spec(id)?.as_ref().ok()
    }

    pub fn max(&self, id: QueueId) -> &[(SmolStr, Quantity)] {
        &self.queues[id.0].max
    }

    pub fn has_limits(&self, id: QueueId) -> bool {
        self.links[id.0].has_limits
    }

    pub fn effective(&self, id: QueueId) -> &Arc<EffectiveQueueSpec> {
        &self.queues[id.0].effective
    }

    pub fn account(&self, id: QueueId) -> &Account {
        &self.queues[id.0].account
    }

    pub fn account_mut(&mut self, id: QueueId) -> &mut Account {
        &mut self.queues[id.0].account
    }

    pub fn usage(&self, id: QueueId) -> &Resources {
        &self.account(id).usage
    }

    /// What `request` asks of each `max` on a path, and for a new wrapper of each `maxRunning`.
    pub fn needs(&self, path: &QueuePath, request: &Resources, is_new_wrapper: bool) -> Needs {
        let mut needs = Needs::new();
        for id in path.iter() {
            let Queue {
                max,
                max_running,
                account,
                ..
            } = &self.queues[id.0];
            for (resource, hard) in max {
                let asked = request.get(resource);
                if !asked.is_zero() {
                    let (limit, used) = (
                        Limit::Max(id, resource.clone()),
                        account.usage.get(resource),
                    );
                    needs.push(Need {
                        limit,
                        asked,
                        used,
                        hard: *hard,
                        own_floors: Vec::new(),
                    });
                }
            }
            if let Some(most) = max_running.filter(|_| is_new_wrapper) {
                let (used, hard) = (
                    Quantity::ONE.times(account.running),
                    Quantity::ONE.times(most),
                );
                needs.push(Need {
                    limit: Limit::MaxRunning(id),
                    asked: Quantity::ONE,
                    used,
                    hard,
                    own_floors: Vec::new(),
                });
            }
        }
        needs
    }
}
