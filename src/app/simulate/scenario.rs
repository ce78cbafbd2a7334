//! What is replayed: queues, nodes and jobs, all validated.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use muster_api::{PolicySpec, QueueSpec, Resources, Span, Time, has_labels};
use muster_dispatch::{DEFAULT_QUEUE, Dispatcher};
use muster_workload::item::{Group, Item, ValidatedItems};
use muster_workload::view::Node;
use smol_str::SmolStr;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Policy {
    Backfill,
    BestEffort,
    Strict,
}

impl fmt::Display for Policy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

/// A wrapper with one item, whose task groups start and end together.
#[derive(Clone, Debug)]
pub struct Job {
    pub name: SmolStr,
    pub queue: SmolStr,
    /// Empty if the trace names none.
    pub user: SmolStr,
    pub image: SmolStr,
    pub priority: i32,
    /// The flavors that it accepts. If empty, it accepts all of its queue's.
    pub flavors: Arc<[SmolStr]>,
    pub submit: Time,
    /// How long the job runs if nothing stops it.
    pub duration: Span,
    pub timeout: Option<Span>,
    pub validated: Arc<ValidatedItems>,
}

impl Job {
    pub fn validate_items(groups: Vec<Group>) -> Arc<ValidatedItems> {
        let mut item = Item::default();
        (item.name, item.groups) = ("job".into(), groups);
        Arc::new(ValidatedItems {
            items: vec![item],
            warnings: Vec::new(),
        })
    }

    /// The size of the job's gang.
    pub fn pods(&self) -> u32 {
        self.validated.groups().map(|group| group.min_member).sum()
    }

    /// The size of the job's gang, plus the pods that it may grow by.
    pub fn max_pods(&self) -> u64 {
        self.validated
            .groups()
            .map(|group| u64::from(group.max_member.unwrap_or(group.min_member)))
            .sum()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Scenario {
    pub queues: BTreeMap<String, QueueSpec>,
    pub nodes: BTreeMap<SmolStr, Node>,
    pub jobs: Vec<Job>,
    /// How many lines of a log are not replayed, by cause.
    pub skipped: BTreeMap<&'static str, usize>,
    pub warnings: Vec<String>,
}

/// What those of these nodes offer that are ready and not cordoned.
pub fn capacity_of<'a>(nodes: impl Iterator<Item = &'a Node>) -> Resources {
    nodes
        .filter(|node| node.ready && !node.cordoned)
        .map(|node| node.allocatable.clone())
        .sum()
}

impl Scenario {
    pub fn capacity(&self) -> Resources {
        capacity_of(self.nodes.values())
    }

    /// For each flavor that a queue has: the nodes that it selects in any queue.
    pub fn nodes_by_flavor(&self) -> BTreeMap<SmolStr, BTreeMap<&SmolStr, &Node>> {
        let mut queues = Dispatcher::default();
        let listing = || {
            self.queues
                .iter()
                .filter(|(_, spec)| !spec.flavors.is_empty())
        };
        listing().for_each(|(name, spec)| _ = queues.set_queue(name, Some(Ok(spec.clone()))));
        let mut selectors = BTreeSet::new();
        for (name, _) in listing() {
            let spec = queues.queues().effective_spec(name);
            selectors.extend(
                spec.flavors
                    .iter()
                    .map(|flavor| (flavor.name.clone(), flavor.node_selector.clone())),
            );
        }
        let mut nodes = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (flavor, selector) in selectors {
            let selects = |node: &Node| has_labels(&node.labels, &selector);
            nodes
                .entry(flavor)
                .or_default()
                .extend(self.nodes.iter().filter(|(_, node)| selects(node)));
        }
        nodes
    }

    /// Removes the run timeouts of jobs, and the run and total timeouts and `maxRunTime` of queues.
    pub fn forget_run_timeouts(&mut self) {
        self.jobs.iter_mut().for_each(|job| job.timeout = None);
        self.queues.values_mut().for_each(|spec| {
            (spec.timeouts.run, spec.timeouts.total, spec.max_run_time) = (None, None, None)
        });
    }

    /// An idle dispatcher that knows the queues and nodes. `policy` replaces that of every queue.
    pub fn dispatcher(&self, policy: Option<Policy>) -> Dispatcher {
        let (mut dispatcher, mut queues) = (Dispatcher::default(), self.queues.clone());
        queues.entry(DEFAULT_QUEUE.into()).or_default();
        for (name, mut spec) in queues {
            if let Some(policy) = policy {
                // Parameters are inherited with the policy, so they come from the nearest queue that has one.
                let path = std::iter::successors(Some(name.as_str()), |name| {
                    Some(name.rsplit_once('.')?.0)
                });
                let nearest = path
                    .filter_map(|name| self.queues.get(name))
                    .find_map(|spec| spec.policy.as_ref());
                let parameters = nearest
                    .map(|own| own.parameters.clone())
                    .unwrap_or_default();
                spec.policy = Some(PolicySpec {
                    name: policy.to_string(),
                    parameters,
                });
            }
            dispatcher.set_queue(&name, Some(Ok(spec)));
        }
        self.nodes
            .iter()
            .for_each(|(name, node)| dispatcher.set_node(name, Some(node.clone())));
        dispatcher
    }
}
