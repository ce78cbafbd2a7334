//! Whether a queue takes a wrapper, with the message that the wrapper gets if not.

use std::cmp::Reverse;

use muster_api::{
    Labels, Quantity, QueueSpec, QueueState, Reason, Resources, Why, describe_resource,
};
use muster_workload::view::Namespace;

use super::limits::{Limit, Need, shortfalls};
use super::queues::Queues;
use super::tree::QueuePath;
use crate::model::{ChargedQueues, DEFAULT_QUEUE, lineage};

impl Queues {
    /// The readable specs of a queue and its ancestors, nearest first.
    pub(super) fn specs_on_path<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a QueueSpec)> {
        lineage(name).filter_map(|name| Some((name, self.valid_spec(name)?)))
    }

    fn defined_below(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        let tree = self.tree();
        tree.descendants(name)
            .filter(|id| tree.spec(*id).is_some())
            .map(|id| tree.name(id).as_str())
    }

    /// Whether a namespace with these labels may use a queue.
    pub fn check_access(&self, name: &str, namespace: &str, labels: &Labels) -> Result<(), Why> {
        match self
            .specs_on_path(name)
            .find(|(_, spec)| !spec.namespace_selector.matches(labels))
        {
            Some((name, _)) => Err(Why::new(
                Reason::NamespaceNotAllowed,
                format!(
                    "namespace {namespace} does not match the namespaceSelector of queue {name}"
                ),
            )),
            None if self.exists(name) => Ok(()),
            None => Err(Why::new(
                Reason::QueueNotFound,
                match self.defined_below(name).next() {
                    Some(_) => format!(
                        "queue {name} has no Queue object, and only groups the queues below it: name one of those"
                    ),
                    None => format!("queue {name} does not exist"),
                },
            )),
        }
    }

    fn takes_work(&self, name: &str) -> bool {
        self.valid_spec(name).is_some_and(|spec| spec.accepts_work)
            || self.defined_below(name).next().is_none()
    }

    /// A queue other than the default one that a namespace has been given, by its annotation, an alias or a selector.
    fn given_to(&self, namespace_name: &str, namespace: &Namespace) -> Option<String> {
        if let Some(annotated) = &namespace.default_queue {
            let queue = self.aliases().resolve(namespace_name, Some(annotated));
            return Some(queue).filter(|name| name != DEFAULT_QUEUE);
        }
        let selects = |name: &str| {
            self.specs_on_path(name)
                .all(|(_, s)| s.namespace_selector.matches(&namespace.labels))
        };
        let mut aliased = self.aliases().targets_in(namespace_name);
        if let Some(queue) = aliased.find(|name| selects(name)) {
            return Some(queue.to_owned());
        }
        // The selector of the root applies to the default queue too, so it gives a namespace no other queue.
        let restricted = self
            .restricted()
            .filter(|name| *name != "root" && selects(name));
        let mut open =
            restricted.flat_map(|top| [top.as_str()].into_iter().chain(self.defined_below(top)));
        open.find(|name| self.takes_work(name) && selects(name))
            .map(str::to_owned)
    }

    /// Whether a namespace may start new work in a queue that it has access to. Work that already runs there stays.
    pub fn check_new_work(
        &self,
        name: &str,
        namespace_name: &str,
        namespace: &Namespace,
    ) -> Result<(), Why> {
        if !self.takes_work(name) {
            let message = format!(
                "queue {name} has queues below it, and takes no work itself: name one of those, or have spec.acceptsWork set on it"
            );
            return Err(Why::new(Reason::QueueClosed, message));
        }
        let is_implicit = name == DEFAULT_QUEUE && self.spec(name).is_none();
        let Some(given) = is_implicit
            .then(|| self.given_to(namespace_name, namespace))
            .flatten()
        else {
            return Ok(());
        };
        let message = format!(
            "namespace {namespace_name} has the queue {given}, so {DEFAULT_QUEUE} is closed to it"
        );
        Err(Why::new(Reason::NamespaceNotAllowed, message))
    }

    /// Whether a queue admits anything at all.
    pub fn check_open(&self, name: &str) -> Result<(), Why> {
        if let Some((name, cause)) =
            lineage(name).find_map(|name| Some((name, self.spec(name)?.as_ref().err()?)))
        {
            return Err(Why::new(
                Reason::QueueInvalid,
                format!("queue {name} cannot be read: {cause}"),
            ));
        }
        match &self.effective_spec(name).state {
            (QueueState::Open, _) => Ok(()),
            (state, name) => Err(Why::new(
                Reason::QueueClosed,
                format!("queue {name} is {state:?}"),
            )),
        }
    }

    /// Whether the queues and their ancestors have room for `request`, and for one more wrapper if it is a new one.
    pub fn check_room(
        &self,
        queues: &ChargedQueues,
        request: &Resources,
        is_new_wrapper: bool,
    ) -> Result<(), Why> {
        for (name, spec) in queues
            .with_ancestors()
            .filter_map(|name| Some((name, self.valid_spec(name)?)))
        {
            let account = self.account(name);
            if let Some(short) = shortfalls(&spec.charged_max(), request, |resource| {
                account.usage.get(resource)
            }) {
                return Err(Why::new(
                    Reason::QueueMaxReached,
                    format!("queue {name} has too little room: {short}"),
                ));
            }
            if let Some(most) = spec
                .max_running
                .filter(|most| is_new_wrapper && account.running >= *most)
            {
                let message = format!(
                    "queue {name} runs {} wrappers, and its maxRunning is {most}",
                    account.running
                );
                return Err(Why::new(Reason::QueueMaxRunningReached, message));
            }
        }
        let path = self.tree().known_path(queues);
        let needs = self.lending_needs(&path, request);
        let is_kept = |need: &&Need| matches!(&need.limit, Limit::Unlent(id, resource) if need.used > self.tree().usage(*id).get(resource));
        let mut short = needs
            .iter()
            .filter(|need| need.asked <= need.hard && is_kept(need));
        short
            .find_map(|need| self.lending_refusal(&path, need))
            .map_or(Ok(()), Err)
    }

    /// Why work on a path must wait, if this need is of a lending limit and is not met.
    pub(crate) fn lending_refusal(&self, path: &QueuePath, need: &Need) -> Option<Why> {
        const NAMED: usize = 3;
        let (Limit::Unlent(id, resource), false) = (&need.limit, need.is_met_now()) else {
            return None;
        };
        let (
            tree,
            Need {
                asked, used, hard, ..
            },
        ) = (self.tree(), need);
        let mut keepers = self.lending().keepers(tree, *id, path, resource);
        keepers.sort_by_key(|(id, kept)| (Reverse(*kept), tree.name(*id)));
        let mut kept = Vec::from_iter(
            keepers
                .iter()
                .take(NAMED)
                .map(|(id, kept)| format!("{kept} for {}", tree.name(*id))),
        );
        if let Some(rest) = keepers
            .iter()
            .skip(NAMED)
            .map(|(_, kept)| *kept)
            .reduce(Quantity::plus)
        {
            kept.push(format!("{rest} for other queues"));
        }
        let cause = if kept.is_empty() {
            String::new()
        } else {
            format!(", because lending limits keep {}", kept.join(", "))
        };
        let message = format!(
            "queue {} has too little to lend: {} is short by {} ({asked} asked; {} free of {hard}){cause}",
            tree.name(*id),
            describe_resource(resource),
            used.plus(*asked).minus(*hard),
            hard.minus(*used),
        );
        Some(Why::new(Reason::QueueMaxReached, message))
    }
}
