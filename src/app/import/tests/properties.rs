//! Random trees, compared with a model of Kueue's accounts that hands out one CPU at a time.

use muster_api::testing::{amounts, seeded};
use muster_api::{QueueSpec, QueueStatus, Time};
use muster_dispatch::Queues;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::*;

const COHORTS: usize = 3;
/// Cohorts and ClusterQueues take their names from this list, so that paths collide.
const NAMES: [&str; 5] = ["a.b", "default", "a-b", "a-b-queue", "root"];

#[derive(Clone, Debug)]
struct Member {
    /// The index of a cohort.
    parent: Option<usize>,
    nominal: u32,
    borrowing_limit: Option<u32>,
    lending_limit: Option<u32>,
}

/// The cohorts, and then the ClusterQueues.
#[derive(Clone, Debug)]
struct Forest(Vec<Member>);

fn forests() -> impl Strategy<Value = Forest> {
    let member = (
        option::weighted(0.8, 0..COHORTS),
        0..6u32,
        option::of(0..4u32),
        option::weighted(0.15, 0..4u32),
    );
    vec(member, COHORTS + 1..=COHORTS + NAMES.len()).prop_map(|members| {
        let members = members.into_iter().enumerate();
        let member = |(index, (parent, nominal, borrowing, lending)): (_, (Option<_>, _, _, _))| {
            let parent = parent.filter(|parent| *parent < index);
            Member {
                parent,
                nominal,
                borrowing_limit: parent.and(borrowing),
                lending_limit: parent.and(lending),
            }
        };
        Forest(members.map(member).collect())
    })
}

impl Forest {
    fn documents(&self) -> Vec<String> {
        let document = |(index, member): (usize, &Member)| {
            let limit =
                |field, limit: Option<u32>| limit.map(|limit| format!("{field}: {limit}, "));
            let limits = [
                limit("borrowingLimit", member.borrowing_limit),
                limit("lendingLimit", member.lending_limit),
            ];
            let quota = format!(
                "{}nominalQuota: {}",
                String::from_iter(limits.into_iter().flatten()),
                member.nominal
            );
            let parent = member.parent.map_or("", |parent| NAMES[parent]);
            match index.checked_sub(COHORTS) {
                Some(own) => queue(NAMES[own], &quota, &format!("cohortName: '{parent}'")),
                None => {
                    let spec = format!("parentName: '{parent}', {}", group("cpu", "plain", &quota));
                    object("Cohort", NAMES[index], &spec)
                }
            }
        };
        self.0.iter().enumerate().map(document).collect()
    }

    /// What a node has left, or with a negative number what it borrows. `None` if a limit is passed in or below it.
    fn balance(&self, index: usize, usage: &[u32]) -> Option<i64> {
        let node = &self.0[index];
        let mut balance = i64::from(node.nominal) - i64::from(usage[index]);
        for (child, member) in self
            .0
            .iter()
            .enumerate()
            .filter(|(_, member)| member.parent == Some(index))
        {
            let most_lent = member.lending_limit.map_or(i64::MAX, i64::from);
            balance += self.balance(child, usage)?.min(most_lent);
        }
        let most_borrowed = node.parent.map_or(Some(0), |_| node.borrowing_limit);
        most_borrowed
            .is_none_or(|most| -balance <= most.into())
            .then_some(balance)
    }

    fn kueue_allows(&self, usage: &[u32]) -> bool {
        (0..self.0.len()).all(|index| self.balance(index, usage).is_some())
    }
}

fn queues_of(imported: &Imported) -> Queues {
    let mut queues = Queues::default();
    for name in imported.names() {
        queues.set(
            name,
            Some(Ok(yaml::<QueueSpec>(&imported.spec(name).to_string()))),
        );
    }
    queues
}

fn muster_allows(imported: &Imported, queues: &Queues, usage: &[u32]) -> bool {
    imported.names().iter().all(|name| {
        let used = usage[COHORTS..].iter().zip(NAMES).filter(|(_, local)| {
            let path = queues.aliases().resolve("team", Some(local));
            format!("{path}.").starts_with(&format!("{name}."))
        });
        let used = amounts(&format!("cpu: {}", used.map(|(cpus, _)| cpus).sum::<u32>()));
        used.get("cpu") <= queues.valid_spec(name).unwrap().max["cpu"]
    })
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn the_queues_admit_what_kueue_did_and_more_only_with_a_note(forest in forests(), turns in vec(0..NAMES.len(), 60)) {
        let imported = import(&forest.documents());
        let (queues, members) = (queues_of(&imported), forest.0.len());
        let is_noted = imported.noted().iter().any(|note| note.ends_with("lendingLimit"));
        let mut usage = vec![0; members];
        for turn in turns {
            let mut more = usage.clone();
            more[COHORTS + turn % (members - COHORTS)] += 1;
            let (theirs, ours) = (forest.kueue_allows(&more), muster_allows(&imported, &queues, &more));
            prop_assert!(ours == theirs || (ours && is_noted), "{more:?}");
            if theirs {
                usage = more;
            }
        }
        for (index, cpus) in (COHORTS..members).flat_map(|index| (0..40).map(move |cpus| (index, cpus))) {
            let mut alone = vec![0; members];
            alone[index] = cpus;
            prop_assert_eq!(forest.kueue_allows(&alone), muster_allows(&imported, &queues, &alone));
        }
    }

    #[test]
    fn the_queues_are_consistent_and_do_not_depend_on_the_order_of_the_objects(forest in forests()) {
        let mut documents = forest.documents();
        let imported = import(&documents);
        documents.reverse();
        prop_assert_eq!(&import(&documents), &imported);
        let queues = queues_of(&imported);
        for name in imported.names() {
            let status = queues.status(name, &QueueStatus::default(), 1, Time::default());
            prop_assert_eq!(status.warnings, [""; 0]);
        }
        for (member, local) in forest.0[COHORTS..].iter().zip(NAMES) {
            let path = queues.aliases().resolve("team", Some(local));
            prop_assert_eq!(queues.guarantee(&path), &amounts(&format!("cpu: {}", member.nominal)));
            prop_assert!(queues.check_new_work(&path, "team", &Default::default()).is_ok());
        }
    }
}
