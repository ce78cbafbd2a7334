//! The tree of queues: what each inherits, and what is charged to each.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use muster_api::{
    BackendSpec, ElasticPool, Labels, Preemption, QueueSpec, QueueState, Reason, ResourceList, Resources, Span,
    Timeouts, Toleration, Why,
};
use muster_workload::view::Namespace;
use smol_str::SmolStr;

use super::guarantees::Guarantees;
use super::policy::{self, Policy};
use super::shares::Shares;
use super::standings::Standings;

pub const DEFAULT_QUEUE: &str = "root.default";
const MAX_GRACE: Span = Span::seconds(600);
const MAX_PROTECTION: Span = Span::seconds(6 * 3600);

/// The full name that a reference means.
pub fn queue_name(reference: &str) -> String {
    let name = reference.trim().to_ascii_lowercase().replace('_', "-");
    if is_within(&name, "root") { name } else { format!("root.{name}") }
}

pub fn is_within(name: &str, ancestor: &str) -> bool {
    name.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// A queue and its ancestors, nearest first.
pub fn lineage(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| parent(name))
}

pub fn parent(name: &str) -> Option<&str> {
    Some(name.rsplit_once('.')?.0)
}

/// The names of all queues below this one, as they sort.
pub fn below(name: &str) -> Range<String> {
    format!("{name}.")..format!("{name}/")
}

/// The queues that a wrapper is charged to.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat {
    /// The one that it waits in.
    pub queue: SmolStr,
    /// Others whose limits and guarantees apply to it too.
    pub also: Vec<SmolStr>,
}

impl From<&str> for Seat {
    fn from(queue: &str) -> Self {
        Self { queue: queue.into(), also: Vec::new() }
    }
}

impl Seat {
    pub fn queues(&self) -> impl Iterator<Item = &str> + Clone {
        [&self.queue].into_iter().chain(&self.also).map(SmolStr::as_str)
    }

    /// Those queues and their ancestors, each once.
    pub fn path(&self) -> impl Iterator<Item = &str> {
        let is_new = move |index, name| !self.queues().take(index).any(|earlier| is_within(earlier, name));
        self.queues().enumerate().flat_map(move |(index, queue)| lineage(queue).filter(move |name| is_new(index, name)))
    }

    pub fn is_within(&self, ancestor: &str) -> bool {
        self.queues().any(|queue| is_within(queue, ancestor))
    }
}

/// What a queue and its ancestors give to its wrappers.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub pod_overhead: ResourceList,
    pub timeouts: Timeouts,
    pub pools: Vec<ElasticPool>,
    pub backend: Option<BackendSpec>,
    pub max_priority: Option<i32>,
    pub policy: Box<dyn Policy>,
    preemption: Preemption,
    /// For the fair shares of its children.
    pub half_life: Option<Span>,
    /// The strictest state on the path, and the queue that has it.
    pub state: (QueueState, String),
}

impl Terms {
    pub fn reclaims(&self) -> bool {
        self.preemption.reclaim.unwrap_or(true)
    }

    pub fn evicts_lower(&self) -> bool {
        self.preemption.lower_priority.unwrap_or(false)
    }

    /// The longest grace period that a pod gets when its room is taken.
    pub fn max_grace(&self) -> Span {
        self.preemption.max_grace_period.unwrap_or(MAX_GRACE)
    }

    pub fn max_protection(&self) -> Span {
        self.preemption.max_protection.unwrap_or(MAX_PROTECTION)
    }

    fn inherited_by(&self, name: &str, spec: &QueueSpec) -> Self {
        let least = |ours: Option<Span>, theirs: Option<Span>| ours.into_iter().chain(theirs).min();
        Self {
            // A child cannot lead its pods off its parent's nodes.
            node_selector: spec.node_selector.clone().into_iter().chain(self.node_selector.clone()).collect(),
            tolerations: [&self.tolerations[..], &spec.tolerations].concat(),
            pod_overhead: self.pod_overhead.clone().into_iter().chain(spec.pod_overhead.clone()).collect(),
            timeouts: spec.timeouts.or(self.timeouts),
            pools: [&self.pools[..], &spec.elastic_pools].concat(),
            backend: spec.backend.clone().or_else(|| self.backend.clone()),
            max_priority: self.max_priority.into_iter().chain(spec.max_priority).min(),
            policy: spec.policy.as_ref().map_or_else(|| self.policy.clone(), |own| policy::build(own).0),
            preemption: Preemption {
                lower_priority: spec.preemption.lower_priority.or(self.preemption.lower_priority),
                reclaim: spec.preemption.reclaim.or(self.preemption.reclaim),
                max_grace_period: least(spec.preemption.max_grace_period, self.preemption.max_grace_period),
                max_protection: least(spec.preemption.max_protection, self.preemption.max_protection),
            },
            half_life: spec.usage_half_life.or(self.half_life).filter(|half_life| *half_life > Span::ZERO),
            state: self.state.clone().max((spec.state, name.to_owned())),
        }
    }
}

/// What a queue and those below it hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    pub usage: Resources,
    pub running: u32,
    pub pending: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Queues {
    /// An error is a Queue that could not be read.
    specs: BTreeMap<String, Result<QueueSpec, String>>,
    terms: BTreeMap<String, Arc<Terms>>,
    accounts: BTreeMap<String, Account>,
    /// Queues that have a namespace selector of their own.
    restricted: BTreeSet<String>,
    /// Queues whose status may be out of date.
    pub changed: BTreeSet<String>,
    /// Queues whose usage may have changed since it was last noted.
    pub(super) posted: BTreeSet<String>,
    /// Whether the fair share of any queue may have changed.
    pub(super) reshared: bool,
    pub(super) guarantees: Guarantees,
    pub(super) shares: Shares,
    pub(super) standings: Standings,
    pub without_default: bool,
}

impl Queues {
    /// Returns whether anything changed.
    pub fn set(&mut self, name: &str, spec: Option<Result<QueueSpec, String>>) -> bool {
        if self.specs.get(name) == spec.as_ref() {
            return false;
        }
        // Queues that are promised too much together all say so in their status.
        let promise = |spec: Option<&Result<QueueSpec, String>>| Some(spec?.as_ref().ok()?.guaranteed.clone());
        if promise(self.specs.get(name)).unwrap_or_default() != promise(spec.as_ref()).unwrap_or_default() {
            let is_peer = |other: &&String| parent(other).is_some_and(|above| is_within(name, above));
            let peers = self.specs.keys().filter(is_peer).filter(|other| !self.changed.contains(*other));
            self.changed.extend(Vec::from_iter(peers.cloned()));
        }
        match spec {
            Some(spec) => self.specs.insert(name.to_owned(), spec),
            None => self.specs.remove(name),
        };
        if self.valid_spec(name).is_some_and(|spec| spec.namespace_selector != Default::default()) {
            self.restricted.insert(name.to_owned());
        } else {
            self.restricted.remove(name);
        }
        self.terms.retain(|known, _| !is_within(known, name));
        // A parent sorts before its children.
        for (below, spec) in self.specs.range(name.to_owned()..).take_while(|(below, _)| below.starts_with(name)) {
            let above = below.rsplit_once('.').map(|(parent, _)| self.terms(parent)).unwrap_or_default();
            let terms = spec.as_ref().map_or(above.clone(), |spec| Arc::new(above.inherited_by(below, spec)));
            self.terms.insert(below.clone(), terms);
            self.changed.insert(below.clone());
            self.posted.insert(below.clone());
        }
        self.changed.extend(lineage(name).map(str::to_owned));
        self.work_out_guarantees(name);
        (self.reshared, self.standings.all_outdated) = (true, true);
        true
    }

    pub fn spec(&self, name: &str) -> Option<&Result<QueueSpec, String>> {
        self.specs.get(name)
    }

    /// Whether it takes wrappers, or would if it were open.
    pub fn exists(&self, name: &str) -> bool {
        self.specs.contains_key(name) || (name == DEFAULT_QUEUE && !self.without_default)
    }

    /// Those that exist, and their ancestors.
    pub fn names(&self) -> BTreeSet<&str> {
        let default = Some(DEFAULT_QUEUE).filter(|name| self.exists(name));
        self.specs.keys().map(String::as_str).chain(default).flat_map(lineage).collect()
    }

    pub fn terms(&self, name: &str) -> Arc<Terms> {
        lineage(name).find_map(|name| self.terms.get(name)).cloned().unwrap_or_default()
    }

    pub fn valid_spec(&self, name: &str) -> Option<&QueueSpec> {
        self.specs.get(name)?.as_ref().ok()
    }

    pub fn account(&self, name: &str) -> &Account {
        static IDLE: Account = Account { usage: Resources::NONE, running: 0, pending: 0 };
        self.accounts.get(name).unwrap_or(&IDLE)
    }

    pub fn usage(&self, name: &str) -> &Resources {
        &self.account(name).usage
    }

    /// The children of a queue that hold or wait for anything.
    pub fn active_children<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.accounts
            .range(below(name))
            .map(|(child, _)| child.as_str())
            .filter(move |child| parent(child) == Some(name))
    }

    /// Has the status of every queue with work looked at again, if its fair share may have changed.
    pub(super) fn note_shares(&mut self) {
        if std::mem::take(&mut self.reshared) {
            self.changed.extend(self.accounts.keys().cloned());
        }
    }

    fn path<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a QueueSpec)> {
        lineage(name).filter_map(|name| Some((name, self.valid_spec(name)?)))
    }

    pub fn limits<'a>(&'a self, seat: &'a Seat) -> impl Iterator<Item = (&'a str, &'a QueueSpec)> {
        seat.path().filter_map(|name| Some((name, self.valid_spec(name)?)))
    }

    /// Changes the account of each queue on a seat's path.
    pub fn post(&mut self, seat: &Seat, change: impl Fn(&mut Account)) {
        for name in seat.path().filter(|name| !name.is_empty()) {
            if !self.accounts.contains_key(name) {
                self.accounts.insert(name.to_owned(), Account::default());
                self.reshared = true;
            }
            if self.accounts.get_mut(name).is_some_and(|account| {
                change(account);
                *account == Account::default()
            }) {
                self.accounts.remove(name);
                self.reshared = true;
            }
            self.standings.outdate(name);
            for set in [&mut self.changed, &mut self.posted].into_iter().filter(|set| !set.contains(name)) {
                set.insert(name.to_owned());
            }
        }
    }

    /// Whether a namespace with these labels may use a queue.
    pub fn check_access(&self, name: &str, namespace: &str, labels: &Labels) -> Result<(), Why> {
        match self.path(name).find(|(_, spec)| !spec.namespace_selector.matches(labels)) {
            Some((name, _)) => Err(Why::new(
                Reason::NamespaceNotAllowed,
                format!("namespace {namespace} does not match the namespaceSelector of queue {name}"),
            )),
            None if self.specs.contains_key(name) || (name == DEFAULT_QUEUE && !self.without_default) => Ok(()),
            None => Err(Why::new(Reason::QueueNotFound, format!("queue {name} does not exist"))),
        }
    }

    fn takes_work(&self, name: &str) -> bool {
        self.valid_spec(name).is_some_and(|spec| spec.accepts_work) || self.specs.range(below(name)).next().is_none()
    }

    /// A queue other than the default one that a namespace has been given, by its annotation or by a selector.
    fn given_to(&self, namespace: &Namespace) -> Option<String> {
        if let Some(annotated) = &namespace.default_queue {
            return Some(queue_name(annotated)).filter(|name| name != DEFAULT_QUEUE);
        }
        let selects = |name: &&String| self.path(name).all(|(_, s)| s.namespace_selector.matches(&namespace.labels));
        // The selector of the root applies to the default queue too, so it sets no namespace apart.
        let restricted = self.restricted.iter().filter(|name| *name != "root").filter(selects);
        let mut open = restricted.flat_map(|top| [top].into_iter().chain(self.specs.range(below(top)).map(|q| q.0)));
        open.find(|name| self.takes_work(name) && selects(name)).cloned()
    }

    /// Whether a namespace may start new work in a queue that it has access to. Work that already runs there stays.
    pub fn check_new_work(&self, name: &str, namespace_name: &str, namespace: &Namespace) -> Result<(), Why> {
        if !self.takes_work(name) {
            let message = format!(
                "queue {name} has queues below it, and takes no work itself: name one of those, or have spec.acceptsWork set on it"
            );
            return Err(Why::new(Reason::QueueClosed, message));
        }
        let is_implicit = name == DEFAULT_QUEUE && !self.specs.contains_key(name);
        let Some(given) = is_implicit.then(|| self.given_to(namespace)).flatten() else { return Ok(()) };
        let message = format!("namespace {namespace_name} has the queue {given}, so {DEFAULT_QUEUE} is closed to it");
        Err(Why::new(Reason::NamespaceNotAllowed, message))
    }

    /// Whether a queue admits anything at all.
    pub fn check_open(&self, name: &str) -> Result<(), Why> {
        if let Some((name, cause)) = lineage(name).find_map(|name| Some((name, self.specs.get(name)?.as_ref().err()?)))
        {
            return Err(Why::new(Reason::QueueInvalid, format!("queue {name} cannot be read: {cause}")));
        }
        match &self.terms(name).state {
            (QueueState::Open, _) => Ok(()),
            (state, name) => Err(Why::new(Reason::QueueClosed, format!("queue {name} is {state:?}"))),
        }
    }

    /// Whether the path has room for `request`. If not: the queue that lacks it, and by how much.
    pub fn check_room(&self, seat: &Seat, request: &Resources, new_wrapper: bool) -> Result<(), (String, Why)> {
        for (name, spec) in self.limits(seat) {
            let account = self.account(name);
            let shortfalls = super::quotas::shortfalls(&spec.max, request, |resource| account.usage.get(resource));
            let why = if let Some(shortfalls) = shortfalls {
                Why::new(Reason::QueueMaxReached, format!("queue {name} has too little room: {shortfalls}"))
            } else if let Some(most) = spec.max_running.filter(|most| new_wrapper && account.running >= *most) {
                let message = format!("queue {name} runs {} wrappers, and its maxRunning is {most}", account.running);
                Why::new(Reason::QueueMaxRunningReached, message)
            } else {
                continue;
            };
            return Err((name.to_owned(), why));
        }
        Ok(())
    }
}
