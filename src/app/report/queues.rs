//! The tree of queues, with what each uses of its guarantee and its max.
//!
//! A Queue's numbers are those of its status. A queue without an object has no status, so its numbers are summed from
//! its children and from the requests of the work that was given. They are marked as partial if that is not all work.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{
    Flavor, PODS, Quantity, QueueSpec, QueueState, QueueStatus, ReadError, ResourceList, Resources,
    State, System, Time, flavored, is_default,
};
use muster_dialects::read_status;
use muster_dialects::subtree::{Forest, Subtree};
use muster_dispatch::{DEFAULT_QUEUE, Queues};
use muster_workload::view::Raw;
use serde::{Deserialize, Serialize};

use super::Work;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Origin {
    Queue,
    /// `root.default`, where no Queue defines it.
    Default,
    /// A queue that exists only as the parent of others, and takes no wrappers.
    Ancestor,
    QuotaSubtree,
}

/// One resource of one queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceUsage {
    pub resource: String,
    pub used: Quantity,
    #[serde(skip_serializing_if = "is_default")]
    pub guaranteed: Option<Quantity>,
    #[serde(skip_serializing_if = "is_default")]
    pub max: Option<Quantity>,
    #[serde(skip_serializing_if = "is_default")]
    pub borrowed: Option<Quantity>,
    #[serde(skip_serializing_if = "is_default")]
    pub fair_share: Option<Quantity>,
    #[serde(skip_serializing_if = "is_default")]
    pub lending_limit: Option<Quantity>,
}

/// One flavor of one queue. Its amounts are part of the queue's.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FlavorUsage {
    pub name: String,
    /// Whether only an ancestor lists it.
    #[serde(skip_serializing_if = "is_default")]
    pub inherited: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub out_of_stock_until: Option<Time>,
    pub resources: Vec<ResourceUsage>,
}

/// An ancestor's limit that is lower than any of the queue's own, or of a nearer ancestor.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InheritedLimit {
    pub queue: String,
    /// A resource, or `maxRunning`.
    pub resource: String,
    #[serde(skip_serializing_if = "is_default")]
    pub flavor: Option<String>,
    pub max: Quantity,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueNode {
    pub name: String,
    pub origin: Origin,
    /// The queue's own state, or a stricter one of an ancestor.
    pub state: QueueState,
    /// The queue that has that state, unless it is Open.
    #[serde(skip_serializing_if = "is_default")]
    pub closed_by: Option<String>,
    /// Whether the numbers leave out work that could not be read.
    #[serde(skip_serializing_if = "is_default")]
    pub partial: bool,
    /// Whether the numbers were summed here, because the queue has no status.
    #[serde(skip)]
    is_summed: bool,
    pub running: u32,
    pub pending: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub max_running: Option<u32>,
    pub weight: f64,
    pub policy: String,
    #[serde(skip_serializing_if = "is_default")]
    pub backend: Option<System>,
    pub resources: Vec<ResourceUsage>,
    /// In the order in which they are tried.
    #[serde(skip_serializing_if = "is_default")]
    pub flavors: Vec<FlavorUsage>,
    #[serde(skip_serializing_if = "is_default")]
    pub inherited_limits: Vec<InheritedLimit>,
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub children: Vec<QueueNode>,
}

impl QueueNode {
    /// What its ancestors allow, such as `root.a allows cpu 4, maxRunning 2`.
    pub fn limits_above(&self) -> Vec<String> {
        let of_one_queue = |limits: &[InheritedLimit]| {
            let amounts = Vec::from_iter(limits.iter().map(|limit| match &limit.flavor {
                Some(flavor) => format!("{} {} in {flavor}", limit.resource, limit.max),
                None => format!("{} {}", limit.resource, limit.max),
            }));
            format!("{} allows {}", limits[0].queue, amounts.join(", "))
        };
        self.inherited_limits
            .chunk_by(|a, b| a.queue == b.queue)
            .map(of_one_queue)
            .collect()
    }

    /// Leaves out the flavors of which an ancestor's row says all.
    pub fn notable_flavors(&self) -> impl Iterator<Item = &FlavorUsage> {
        let flavors = self.flavors.iter();
        flavors.filter(|flavor| !flavor.inherited || !flavor.resources.is_empty())
    }

    /// Its own resources, and then those of its flavors.
    pub fn gauges(&self) -> impl Iterator<Item = &ResourceUsage> {
        let of_flavors = self.flavors.iter().flat_map(|flavor| &flavor.resources);
        self.resources.iter().chain(of_flavors)
    }

    fn mark_partial(&mut self) {
        self.children.iter_mut().for_each(Self::mark_partial);
        let takes_work = self.origin != Origin::Ancestor;
        self.partial =
            self.is_summed && (takes_work || self.children.iter().any(|child| child.partial));
    }
}

/// `root`, and the roots of MCAD's quota trees.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct QueueTree {
    pub queues: Vec<QueueNode>,
}

/// All that the tree needs of one wrapper.
pub struct Charge {
    pub queues: Vec<String>,
    state: State,
    is_deleting: bool,
    request: Resources,
}

impl Work {
    /// `None` for a wrapper that is an item, since its outer wrapper is charged for it.
    pub fn charge(&self) -> Option<Charge> {
        let record = self
            .record
            .as_ref()
            .filter(|_| self.object.meta.membership().is_none())?;
        let queues = [&record.queue]
            .into_iter()
            .chain(&record.additional_queues)
            .cloned()
            .collect();
        let is_deleting = self.object.meta.deleted.is_some();
        Some(Charge {
            queues,
            state: record.state,
            is_deleting,
            request: Resources::from(&record.request).charged_in(record.flavor.as_deref()),
        })
    }
}

#[derive(Clone, Default)]
struct Load {
    /// With the amounts by flavor.
    usage: Resources,
    running: u32,
    pending: u32,
}

struct Sources {
    queues: Queues,
    statuses: BTreeMap<String, QueueStatus>,
    /// The load of the work that names exactly this queue, or a missing queue below it.
    own: BTreeMap<String, Load>,
    children: BTreeMap<String, Vec<String>>,
    forest: Forest,
}

pub fn queue_spec(object: &Raw) -> Result<QueueSpec, ReadError> {
    #[derive(Deserialize)]
    struct Queue {
        #[serde(default)]
        spec: QueueSpec,
    }
    object.read::<Queue>().map(|queue| queue.spec)
}

/// What the resources of a queue, or of one of its flavors, are shown with.
struct Figures<'a> {
    usage: Resources,
    guaranteed: &'a ResourceList,
    max: &'a ResourceList,
    lending_limit: &'a ResourceList,
    /// `None` without a status.
    borrowed: Option<&'a ResourceList>,
    fair_share: Option<&'a ResourceList>,
}

impl Figures<'_> {
    fn gauges(&self, is_of_interest: impl Fn(&str) -> bool) -> Vec<ResourceUsage> {
        let used = self.usage.iter().map(|(name, _)| name);
        let limited = self.max.keys().chain(self.guaranteed.keys());
        let names = limited
            .map(String::as_str)
            .chain(used.filter(|name| is_of_interest(name)));
        let borrowed = |name: &str| match self.borrowed {
            Some(borrowed) => borrowed.get(name).copied(),
            None => self
                .guaranteed
                .get(name)
                .map(|own| self.usage.get(name).minus(*own))
                .filter(|more| !more.is_zero()),
        };
        let gauge = |name: &str| ResourceUsage {
            resource: name.to_owned(),
            used: self.usage.get(name),
            guaranteed: self.guaranteed.get(name).copied(),
            max: self.max.get(name).copied(),
            borrowed: borrowed(name),
            fair_share: self.fair_share.and_then(|shares| shares.get(name).copied()),
            lending_limit: self.lending_limit.get(name).copied(),
        };
        BTreeSet::from_iter(names).into_iter().map(gauge).collect()
    }
}

fn gauges(spec: &QueueSpec, status: Option<&QueueStatus>, usage: &Resources) -> Vec<ResourceUsage> {
    let figures = Figures {
        usage: usage.of_flavor(None),
        guaranteed: &spec.guaranteed,
        max: &spec.max,
        lending_limit: &spec.lending_limit,
        borrowed: status.map(|status| &status.borrowed),
        fair_share: status.map(|status| &status.fair_share),
    };
    figures.gauges(|name| name != PODS)
}

fn used_up_budget(status: &QueueStatus) -> Option<String> {
    let mut conditions = status.conditions.iter();
    let found =
        conditions.find(|own| own.r#type == muster_api::Budget::CONDITION && own.status == "False");
    found.map(|own| own.message.clone())
}

fn usage_of(status: &QueueStatus) -> Resources {
    let by_flavor = status.flavors.iter().flat_map(|flavor| {
        let amounts = flavor.usage.iter();
        amounts.map(|(resource, amount)| (flavored(resource, &flavor.name), *amount))
    });
    by_flavor.chain(status.usage.clone()).collect()
}

/// Whether a queue is the one of this name, which may leave out `root.`, or is below it.
pub fn is_within(queue: &str, name: &str) -> bool {
    with_ancestors(queue).any(|one| one == name || one.strip_prefix("root.") == Some(name))
}

/// A queue and its ancestors, nearest first.
pub fn with_ancestors(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| Some(name.rsplit_once('.')?.0))
}

impl Sources {
    fn specs_above<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a QueueSpec)> {
        with_ancestors(name).filter_map(|queue| Some((queue, self.queues.valid_spec(queue)?)))
    }

    /// A flavor shows the resources that flavors on the queue's path limit. If they limit none, it shows all.
    fn flavors(&self, name: &str, spec: &QueueSpec, usage: &Resources) -> Vec<FlavorUsage> {
        let listed = self.specs_above(name).flat_map(|(_, spec)| &spec.flavors);
        let limited = listed.flat_map(|flavor| flavor.max.keys().chain(flavor.guaranteed.keys()));
        let limited = BTreeSet::from_iter(limited.map(String::as_str));
        let is_of_interest =
            |name: &str| limited.contains(name) || (limited.is_empty() && name != PODS);
        let (unlimited, statuses) = (Flavor::default(), self.statuses.get(name));
        let flavor = |name: &str| {
            let own = spec.flavors.iter().find(|flavor| flavor.name == name);
            let status =
                statuses.and_then(|all| all.flavors.iter().find(|flavor| flavor.name == name));
            let limits = own.unwrap_or(&unlimited);
            let figures = Figures {
                usage: usage.of_flavor(Some(name)),
                guaranteed: &limits.guaranteed,
                max: &limits.max,
                lending_limit: &limits.lending_limit,
                borrowed: status.map(|status| &status.borrowed),
                fair_share: None,
            };
            FlavorUsage {
                name: name.into(),
                inherited: own.is_none(),
                out_of_stock_until: status.and_then(|status| status.out_of_stock_until),
                resources: figures.gauges(is_of_interest),
            }
        };
        let effective = self.queues.effective_spec(name);
        effective
            .flavors
            .iter()
            .map(|it| flavor(&it.name))
            .collect()
    }

    /// The limits that the queue inherits, the nearest ancestor's first.
    fn inherited_limits(&self, name: &str) -> Vec<InheritedLimit> {
        let (mut lowest, mut inherited) = (BTreeMap::new(), Vec::new());
        let offered = &self.queues.effective_spec(name).flavors;
        for (queue, spec) in self.specs_above(name) {
            let running = spec
                .max_running
                .map(|most| (("maxRunning", None), Quantity::ONE.times(most)));
            let flavors = spec
                .flavors
                .iter()
                .filter(|flavor| offered.get(&flavor.name).is_some());
            let lists = flavors.map(|flavor| (Some(&flavor.name), &flavor.max));
            let amounts =
                [(None, &spec.max)]
                    .into_iter()
                    .chain(lists)
                    .flat_map(|(flavor, list)| {
                        list.iter()
                            .map(move |(resource, max)| ((resource.as_str(), flavor), *max))
                    });
            for (limited @ (resource, flavor), max) in amounts.chain(running) {
                if lowest.get(&limited).is_none_or(|known| max < *known) {
                    lowest.insert(limited, max);
                    inherited.push(InheritedLimit {
                        queue: queue.into(),
                        resource: resource.into(),
                        flavor: flavor.cloned(),
                        max,
                    });
                }
            }
        }
        inherited.retain(|limit| limit.queue != name);
        inherited
    }

    fn branch(&self, name: &str, policy: &str) -> (QueueNode, Load) {
        let (unlimited, status) = (QueueSpec::default(), self.statuses.get(name));
        let spec = self.queues.valid_spec(name).unwrap_or(&unlimited);
        let policy = spec.policy.as_ref().map_or(policy, |own| &own.name);
        let below = self
            .children
            .get(name)
            .into_iter()
            .flatten()
            .map(|child| self.branch(child, policy));
        let (children, loads): (Vec<_>, Vec<_>) = below.unzip();
        let summed = || {
            loads
                .iter()
                .chain(self.own.get(name))
                .fold(Load::default(), |mut sum, load| {
                    sum.usage.add(&load.usage);
                    Load {
                        running: sum.running + load.running,
                        pending: sum.pending + load.pending,
                        ..sum
                    }
                })
        };
        let told = |status: &QueueStatus| Load {
            usage: usage_of(status),
            running: status.running,
            pending: status.pending,
        };
        let (load, terms) = (
            status.map_or_else(summed, told),
            self.queues.effective_spec(name),
        );
        let origin = match self.queues.spec(name) {
            Some(_) if self.forest.queues.contains_key(name) => Origin::QuotaSubtree,
            Some(_) => Origin::Queue,
            None if self.queues.exists(name) => Origin::Default,
            None => Origin::Ancestor,
        };
        let unread = self.queues.spec(name).and_then(|spec| spec.as_ref().err());
        let unread = unread.map(|cause| format!("it cannot be read, and admits nothing: {cause}"));
        let branch = QueueNode {
            name: name.to_owned(),
            origin,
            state: terms.state.0,
            closed_by: (terms.state.0 != QueueState::Open).then(|| terms.state.1.clone()),
            partial: false,
            is_summed: status.is_none(),
            running: load.running,
            pending: load.pending,
            max_running: spec.max_running,
            weight: spec.weight.unwrap_or(1.0),
            policy: policy.to_owned(),
            backend: terms.backend.as_ref().map(|backend| backend.name),
            resources: gauges(spec, status, &load.usage),
            flavors: self.flavors(name, spec, &load.usage),
            inherited_limits: self.inherited_limits(name),
            warnings: unread
                .into_iter()
                .chain(status.into_iter().flat_map(|own| own.warnings.clone()))
                .chain(status.and_then(used_up_budget))
                .collect(),
            children,
        };
        (branch, load)
    }
}

impl QueueTree {
    /// `has_default` is false for a controller with `--no-default-queue`.
    pub fn new<'a>(
        queues: impl IntoIterator<Item = &'a Raw>,
        subtrees: impl IntoIterator<Item = &'a Raw>,
        work: impl IntoIterator<Item = &'a Work>,
        has_default: bool,
    ) -> Self {
        Self::charged(
            queues,
            subtrees,
            &Vec::from_iter(work.into_iter().filter_map(Work::charge)),
            has_default,
        )
    }

    pub fn charged<'a, 'b>(
        queues: impl IntoIterator<Item = &'a Raw>,
        subtrees: impl IntoIterator<Item = &'a Raw>,
        charges: impl IntoIterator<Item = &'b Charge>,
        has_default: bool,
    ) -> Self {
        let forest = Forest::new(
            Vec::from_iter(subtrees.into_iter().map(Subtree::read)).iter(),
            false,
        );
        let (mut known, mut statuses) = (Queues::new(has_default), BTreeMap::new());
        for object in queues {
            known.set(&object.meta.name, Some(queue_spec(object)));
            statuses.extend(
                read_status(object)
                    .ok()
                    .flatten()
                    .map(|status| (object.meta.name.to_string(), status)),
            );
        }
        forest
            .queues
            .iter()
            .for_each(|(name, spec)| _ = known.set(name, Some(Ok(spec.clone()))));
        let (mut own, names) = (BTreeMap::<String, Load>::new(), known.names());
        for Charge {
            queues,
            state,
            is_deleting,
            request,
        } in charges
        {
            for name in queues
                .iter()
                .filter_map(|name| with_ancestors(name).find(|name| names.contains(name)))
            {
                let load = own.entry(name.to_owned()).or_default();
                load.pending += u32::from(*state == State::Pending && !is_deleting);
                if state.is_active() {
                    load.running += u32::from(!is_deleting);
                    load.usage.add(request);
                }
            }
        }
        let mut children = BTreeMap::<String, Vec<String>>::new();
        for name in names {
            let parent = name.rsplit_once('.').map_or("", |(parent, _)| parent);
            children
                .entry(parent.to_owned())
                .or_default()
                .push(name.to_owned());
        }
        let mut roots = children.remove("").unwrap_or_default();
        roots.sort_by_key(|name| name != "root");
        let sources = Sources {
            queues: known,
            statuses,
            own,
            children,
            forest,
        };
        Self {
            queues: roots
                .iter()
                .map(|name| sources.branch(name, "Backfill").0)
                .collect(),
        }
    }

    /// Unless `has_all_work`, marks the queues whose numbers were summed from the work that was given.
    pub fn marked(mut self, has_all_work: bool) -> Self {
        self.queues
            .iter_mut()
            .filter(|_| !has_all_work)
            .for_each(QueueNode::mark_partial);
        self
    }

    /// All queues, parents before their children.
    pub fn all(&self) -> Vec<&QueueNode> {
        fn from(branch: &QueueNode) -> Vec<&QueueNode> {
            [branch]
                .into_iter()
                .chain(branch.children.iter().flat_map(from))
                .collect()
        }
        self.queues.iter().flat_map(from).collect()
    }

    /// The queues with limits that anyone can get around by naming no queue.
    pub fn bypassed(&self) -> Vec<&str> {
        let all = self.all();
        let is_limited = |branch: &&&QueueNode| {
            branch.max_running.is_some()
                || branch.backend.is_some()
                || branch.gauges().any(|gauge| gauge.max.is_some())
        };
        let is_open = |branch: &&QueueNode| {
            branch.name == DEFAULT_QUEUE
                && branch.origin != Origin::Ancestor
                && branch.state == QueueState::Open
        };
        let limited = Vec::from_iter(
            all.iter()
                .filter(is_limited)
                .map(|branch| branch.name.as_str()),
        );
        let is_covered = limited
            .iter()
            .any(|name| ["root", DEFAULT_QUEUE].contains(name));
        if all.iter().any(is_open) && !is_covered {
            limited
        } else {
            Vec::new()
        }
    }
}
