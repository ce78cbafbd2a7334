//! Random trees. A model of Kueue's accounts hands out one unit at a time, and so does the real dispatcher with the
//! imported Queues.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::testing::seeded;
use muster_api::{Quantity, QueueSpec, QueueStatus, Time};
use muster_dispatch::{ChargedQueues, Decision, Dispatcher, Gang, PendingGang};
use muster_workload::testing::{job, raw};
use muster_workload::view::{Key, Node};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::*;
use crate::app::draft::{Draft, Validator};
use crate::app::options::Options;

const COHORTS: usize = 3;
/// Cohorts and ClusterQueues take their names from this list, so that paths collide.
const NAMES: [&str; 5] = ["a.b", "default", "a-b", "a-b-queue", "root"];
const FLAVORS: [&str; 3] = ["plain", "spot", "large"];

#[derive(Clone, Debug)]
struct Quota {
    flavor: &'static str,
    nominal: u32,
    borrowing_limit: Option<u32>,
    lending_limit: Option<u32>,
}

#[derive(Clone, Debug)]
struct Member {
    /// The index of a cohort.
    parent: Option<usize>,
    /// Of CPUs, in the order in which they are tried.
    quotas: Vec<Quota>,
}

/// The cohorts, and then the ClusterQueues.
#[derive(Clone, Debug)]
struct Forest(Vec<Member>);

/// The CPUs in use, by member and flavor.
type Usage = BTreeMap<(usize, &'static str), u32>;

fn members(flavors: usize) -> impl Strategy<Value = Member> {
    let listed = proptest::sample::subsequence(&FLAVORS[..flavors], 1..=flavors).prop_shuffle();
    let amounts = (0..6u32, option::of(0..4u32), option::weighted(0.3, 0..4u32));
    (
        option::weighted(0.8, 0..COHORTS),
        listed,
        vec(amounts, flavors),
    )
        .prop_map(|(parent, listed, amounts)| {
            let quota = |(flavor, (nominal, borrowing_limit, lending_limit))| Quota {
                flavor,
                nominal,
                borrowing_limit,
                lending_limit,
            };
            Member {
                parent,
                quotas: listed.into_iter().zip(amounts).map(quota).collect(),
            }
        })
}

fn forests() -> impl Strategy<Value = Forest> {
    let all = |flavors| vec(members(flavors), COHORTS + 1..=COHORTS + NAMES.len());
    (1..=FLAVORS.len())
        .prop_flat_map(all)
        .prop_map(|mut members| {
            for (index, member) in members.iter_mut().enumerate() {
                member.parent = member.parent.filter(|parent| *parent < index);
                for quota in member.quotas.iter_mut().filter(|_| member.parent.is_none()) {
                    (quota.borrowing_limit, quota.lending_limit) = (None, None);
                }
            }
            Forest(members)
        })
}

impl Quota {
    fn text(&self) -> String {
        let limits = [
            ("borrowingLimit", self.borrowing_limit),
            ("lendingLimit", self.lending_limit),
        ];
        let limits = limits
            .into_iter()
            .filter_map(|(field, limit)| Some(format!("{field}: {}, ", limit?)));
        let (flavor, limits, nominal) = (self.flavor, String::from_iter(limits), self.nominal);
        format!("{{name: {flavor}, resources: [{{name: cpu, {limits}nominalQuota: {nominal}}}]}},")
    }
}

impl Forest {
    fn documents(&self) -> Vec<String> {
        let document = |(index, member): (usize, &Member)| {
            let flavors = String::from_iter(member.quotas.iter().map(Quota::text));
            let groups =
                format!("resourceGroups: [{{coveredResources: [cpu], flavors: [{flavors}]}}]");
            let parent = member.parent.map_or("", |parent| NAMES[parent]);
            let Some(name) = index.checked_sub(COHORTS).map(|own| NAMES[own]) else {
                return object(
                    "Cohort",
                    NAMES[index],
                    &format!("parentName: '{parent}', {groups}"),
                );
            };
            let spec = format!("namespaceSelector: {{}}, cohortName: '{parent}', {groups}");
            object("ClusterQueue", name, &spec)
                + &object(
                    "LocalQueue",
                    &format!("team/{name}"),
                    &format!("clusterQueue: {name}"),
                )
        };
        let flavors = FLAVORS[1..]
            .iter()
            .map(|name| object("ResourceFlavor", name, ""));
        self.0
            .iter()
            .enumerate()
            .map(document)
            .chain(flavors)
            .collect()
    }

    /// What a node has left of a flavor, or with a negative number what it borrows. `None` if a limit is passed in or
    /// below it.
    fn balance(&self, index: usize, flavor: &'static str, usage: &Usage) -> Option<i64> {
        let quota = |index: usize| {
            self.0[index]
                .quotas
                .iter()
                .find(|quota| quota.flavor == flavor)
        };
        let used = usage.get(&(index, flavor)).copied().unwrap_or_default();
        let mut balance =
            i64::from(quota(index).map_or(0, |quota| quota.nominal)) - i64::from(used);
        for child in (0..self.0.len()).filter(|child| self.0[*child].parent == Some(index)) {
            let most_lent = quota(child).and_then(|quota| quota.lending_limit);
            balance += self
                .balance(child, flavor, usage)?
                .min(most_lent.map_or(i64::MAX, i64::from));
        }
        let borrowing_limit = quota(index).and_then(|quota| quota.borrowing_limit);
        let most_borrowed = self.0[index].parent.map_or(Some(0), |_| borrowing_limit);
        most_borrowed
            .is_none_or(|most| -balance <= most.into())
            .then_some(balance)
    }

    /// Gives a ClusterQueue one more CPU in its first flavor that has one.
    fn admit(&self, member: usize, usage: &mut Usage) -> Option<&'static str> {
        self.0[member].quotas.iter().find_map(|quota| {
            let mut more = usage.clone();
            *more.entry((member, quota.flavor)).or_default() += 1;
            (0..self.0.len())
                .try_for_each(|index| self.balance(index, quota.flavor, &more).map(drop))?;
            *usage = more;
            Some(quota.flavor)
        })
    }
}

/// The imported Queues on a node that is large enough for everything.
struct Cluster {
    dispatcher: Dispatcher,
    one_cpu: Arc<Gang>,
    submitted: u32,
}

fn one_cpu() -> Arc<Gang> {
    let head = "apiVersion: muster.dev/v1alpha1, kind: Wrapper, metadata: {name: a}";
    let text = format!(
        "{{{head}, spec: {{items: [{{name: a, template: {}}}]}}}}",
        job(1, "cpu: 1")
    );
    let validator = Validator::new(Options::default().settings().unwrap(), &[]);
    let validated = validator.validate(&Draft::new(yaml(&text)), "team");
    validated.unwrap().unwrap().gang().into()
}

impl Cluster {
    fn new(imported: &Imported, one_cpu: &Arc<Gang>) -> Self {
        let mut dispatcher = Dispatcher::default();
        for name in imported.names() {
            let spec = serde_json::from_value::<QueueSpec>(imported.spec(name).clone());
            dispatcher.set_queue(name, Some(Ok(spec.unwrap())));
        }
        let node = "{metadata: {name: a}, status: {allocatable: {cpu: 999, pods: 999}, conditions: [{type: Ready, status: 'True'}]}}";
        dispatcher.set_node(&"a".into(), Node::read(&raw(node)).ok());
        Self {
            dispatcher,
            one_cpu: one_cpu.clone(),
            submitted: 0,
        }
    }

    fn path(&self, member: usize) -> String {
        let aliases = self.dispatcher.queues().aliases();
        aliases.resolve("team", Some(NAMES[member - COHORTS]))
    }

    /// The flavor of a new wrapper of one CPU, if it is admitted. It has none if its Queue has none.
    fn admit(&mut self, member: usize) -> Option<Option<String>> {
        self.submitted += 1;
        let key = Key {
            namespace: "team".into(),
            uid: self.submitted.to_string().into(),
        };
        let pending = PendingGang {
            queues: ChargedQueues::from(self.path(member).as_str()),
            gang: Some(self.one_cpu.clone()),
            ..PendingGang::default()
        };
        self.dispatcher.set_pending(&key, Some(pending));
        match &self.dispatcher.cycle(Time::default())[..] {
            [Decision::Admit(_, assignment)] => Some(assignment.flavor.as_deref().map(Into::into)),
            [] => {
                self.dispatcher.set_pending(&key, None);
                None
            }
            other => panic!("{other:?}"),
        }
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn the_queues_admit_exactly_what_kueue_did_and_in_the_same_flavors(forest in forests(), turns in vec(0..NAMES.len(), 80)) {
        let (imported, one_cpu) = (import(&forest.documents()), one_cpu());
        let queues = COHORTS..forest.0.len();
        let in_turns = Vec::from_iter(turns.iter().map(|turn| COHORTS + turn % queues.len()));
        for order in queues.map(|alone| vec![alone; 40]).chain([in_turns]) {
            let (mut cluster, mut usage) = (Cluster::new(&imported, &one_cpu), Usage::new());
            for member in order {
                let first = forest.0[member].quotas[0].flavor;
                let ours = cluster.admit(member).map(|flavor| flavor.unwrap_or(first.into()));
                prop_assert_eq!(ours.as_deref(), forest.admit(member, &mut usage), "{} with {:?}", member, usage);
            }
        }
    }

    #[test]
    fn the_queues_are_consistent_and_do_not_depend_on_the_order_of_the_objects(forest in forests()) {
        let mut documents = forest.documents();
        let imported = import(&documents);
        documents.reverse();
        prop_assert_eq!(&import(&documents), &imported);
        let cluster = Cluster::new(&imported, &one_cpu());
        let queues = cluster.dispatcher.queues();
        for name in imported.names() {
            let status = queues.status(name, &QueueStatus::default(), 1, Time::default());
            prop_assert_eq!(status.warnings, [""; 0]);
        }
        for (index, member) in forest.0.iter().enumerate().skip(COHORTS) {
            let path = cluster.path(index);
            let has_flavors = !queues.effective_spec(&path).flavors.is_empty();
            for quota in &member.quotas {
                let guarantee = queues.guarantee(&path).of_flavor(has_flavors.then_some(quota.flavor));
                prop_assert_eq!(guarantee.get("cpu"), Quantity::ONE.times(quota.nominal));
            }
            prop_assert!(queues.check_new_work(&path, "team", &Default::default()).is_ok());
        }
    }
}
