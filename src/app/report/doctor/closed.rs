//! Work and namespaces that rely on a queue which takes no new work from them.
//!
//! It is judged from the Queues and the namespaces, and not from any status, so it holds before an upgrade too.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::Reason;
use muster_dialects::schedule;
use muster_dispatch::{DEFAULT_QUEUE, Queues};
use muster_workload::view::Namespace;

use super::facts::Facts;
use super::finding::{Finding, Outcome, Verdict, finding, or_ok, some_of};
use crate::app::report::queues::queue_spec;

#[derive(Default)]
struct Affected {
    waiting: BTreeSet<String>,
    running: BTreeSet<String>,
    /// The namespaces of schedules whose earlier runs were in the queue.
    scheduled: BTreeSet<String>,
    defaulting: BTreeSet<String>,
}

impl Affected {
    fn finding(&self, queue: &str, reason: Reason) -> Finding {
        let parts = [
            ("waiting work that will not start", &self.waiting),
            (
                "running work, which is left alone until it goes back in line",
                &self.running,
            ),
            ("namespaces whose schedules run there", &self.scheduled),
            ("namespaces that default to it", &self.defaulting),
        ];
        let parts = parts.iter().filter(|(_, names)| !names.is_empty());
        let parts =
            Vec::from_iter(parts.map(|(what, names)| format!("{what}: {}", some_of(*names))))
                .join("; ");
        let (message, remedy) = match reason {
            Reason::NamespaceNotAllowed => (
                format!("{DEFAULT_QUEUE} is closed to namespaces that have a queue of their own"),
                format!(
                    "name the namespace's queue in the work or in the namespace's annotation muster.dev/queue, or define a Queue {DEFAULT_QUEUE}"
                ),
            ),
            _ => (
                format!("queue {queue} has queues below it, and so takes no work"),
                format!(
                    "use a queue below it, or with this version's CRDs installed, set spec.acceptsWork: true on {queue}"
                ),
            ),
        };
        finding(Verdict::Warning, format!("{message}; {parts}"), remedy)
    }
}

pub fn check(facts: &Facts) -> Outcome {
    let (tenants, mut queues) = (facts.tenants.as_ref()?, Queues::default());
    for object in &tenants.queues {
        queues.set(&object.meta.name, Some(queue_spec(object)));
    }
    let namespaces = tenants
        .namespaces
        .iter()
        .filter_map(|raw| Some((raw.meta.name.as_str(), Namespace::read(raw).ok()?)));
    let (namespaces, mut found) = (
        BTreeMap::from_iter(namespaces),
        BTreeMap::<String, (Reason, Affected)>::new(),
    );
    let mut note = |queue: &str,
                    namespace: &str,
                    name: &str,
                    list: fn(&mut Affected) -> &mut BTreeSet<String>| {
        if let Some(Err(why)) = namespaces
            .get(namespace)
            .map(|known| queues.check_new_work(queue, namespace, known))
        {
            let (_, affected) = found
                .entry(queue.to_owned())
                .or_insert((why.reason, Affected::default()));
            list(affected).insert(name.to_owned());
        }
    };
    for (name, namespace) in &namespaces {
        if let Some(queue) = &namespace.default_queue {
            note(
                &queues.aliases().resolve(name, Some(queue)),
                name,
                name,
                |affected| &mut affected.defaulting,
            );
        }
    }
    // A wrapper that is an item uses its outer wrapper's queue.
    for work in tenants
        .work
        .iter()
        .filter(|work| work.object.meta.membership().is_none())
    {
        let (meta, Some(record)) = (&work.object.meta, &work.record) else {
            continue;
        };
        let (namespace, name) = (
            meta.namespace.as_str(),
            format!("{}/{}", meta.namespace, work.title()),
        );
        for queue in [&record.queue]
            .into_iter()
            .chain(&record.additional_queues)
            .filter(|queue| !queue.is_empty())
        {
            if record.state.is_active() {
                note(queue, namespace, &name, |affected| &mut affected.running);
            } else if !record.state.is_final() {
                note(queue, namespace, &name, |affected| &mut affected.waiting);
            } else if meta.owners(schedule::NAMES.kind).next().is_some() {
                note(queue, namespace, namespace, |affected| {
                    &mut affected.scheduled
                });
            }
        }
    }
    let found = found
        .iter()
        .map(|(queue, (reason, affected))| affected.finding(queue, *reason));
    Ok(or_ok(
        found,
        "no work or namespace relies on a queue that is closed to it",
    ))
}
