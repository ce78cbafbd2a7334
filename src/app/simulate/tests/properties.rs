//! What must hold in every history, checked from the recorded node usage alone.

use muster_api::testing::seeded;
use muster_api::{PODS, Quantity, Resources, Time};
use proptest::prelude::*;

use super::{Replayed, queue, scenario};
use crate::app::simulate::Policy;
use crate::app::simulate::history::{Ending, NodeUsage};
use crate::app::simulate::scenario::Job;

const QUEUES: [&str; 3] = ["root.a", "root.b.x", "root.b.y"];

prop_compose! {
    fn any_queue()(guaranteed in 0..5u32, max in 4..24u32, evicts in any::<bool>()) -> String {
        format!("{{guaranteed: {{cpu: {guaranteed}}}, max: {{cpu: {max}}}, preemption: {{lowerPriority: {evicts}}}}}")
    }
}

prop_compose! {
    fn any_job()(
        (queue, priority, submit) in (0..QUEUES.len(), 0..3, 0..40),
        (pods, extra, cpu) in (1..5u32, prop::option::weighted(0.25, 1..5u32), 1..4),
        (duration, timeout) in (0..30, 0..40),
    ) -> String {
        let (queue, max) = (QUEUES[queue], pods + extra.unwrap_or(0));
        format!(
            "- {{queue: {queue}, priority: {priority}, submit: {submit}m, pods: {pods}, maxPods: {max}, \
             resources: {{cpu: {cpu}}}, duration: {duration}m, timeout: {timeout}m}}\n"
        )
    }
}

prop_compose! {
    fn any_input()(
        specs in prop::collection::vec(any_queue(), QUEUES.len()),
        cpus in prop::collection::vec(2..9u32, 1..4),
        jobs in prop::collection::vec(any_job(), 1..20),
    ) -> String {
        let queues = String::from_iter(QUEUES.iter().zip(specs).map(|(name, spec)| queue(name, &spec)));
        let nodes = String::from_iter(cpus.iter().map(|cpu| format!("- allocatable: {{cpu: {cpu}}}\n")));
        format!("{queues}nodes:\n{nodes}jobs:\n{}", jobs.concat())
    }
}

fn any_policy() -> impl Strategy<Value = Policy> {
    prop::sample::select(&[Policy::Backfill, Policy::BestEffort, Policy::Strict][..])
}

fn node_usages(replayed: &Replayed) -> impl Iterator<Item = (&Job, &NodeUsage)> {
    let jobs = replayed.scenario.jobs.iter().zip(&replayed.history.jobs);
    jobs.flat_map(|(job, job_history)| {
        job_history
            .runs
            .iter()
            .flat_map(|run| &run.usage)
            .map(move |used| (job, used))
    })
}

fn usage(replayed: &Replayed, time: Time, counts: impl Fn(&Job, &NodeUsage) -> bool) -> Resources {
    let present = node_usages(replayed)
        .filter(|(job, used)| (used.from..used.until).contains(&time) && counts(job, used));
    present
        .map(|(_, used)| Resources::clone(&used.amount))
        .sum()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_node_or_queue_is_overfilled_and_no_gang_runs_in_part(text in any_input(), policy in any_policy()) {
        let replayed = Replayed::new(scenario(&text), Some(policy));
        for time in node_usages(&replayed).flat_map(|(_, used)| [used.from, used.until]) {
            for (name, node) in &replayed.scenario.nodes {
                let on_node = usage(&replayed, time, |_, used| used.node.as_ref() == Some(name));
                prop_assert!(node.allocatable.covers(&on_node));
            }
            for (name, spec) in &replayed.scenario.queues {
                prop_assert!(usage(&replayed, time, |job, _| job.queue == *name).get("cpu") <= spec.max["cpu"]);
            }
            for (job, job_history) in replayed.scenario.jobs.iter().zip(&replayed.history.jobs) {
                if job_history.runs.iter().any(|run| (run.from..run.until).contains(&time)) {
                    let pods = usage(&replayed, time, |other, _| other.name == job.name).get(PODS);
                    prop_assert!(pods >= Quantity::ONE.times(job.pods()), "{}", job.name);
                }
            }
        }
        prop_assert!(node_usages(&replayed).all(|(_, used)| used.node.is_some()));
    }

    #[test]
    fn a_job_runs_to_its_end_exactly_if_it_fits_the_empty_cluster(text in any_input(), policy in any_policy()) {
        let Replayed { scenario, history, report } = Replayed::new(scenario(&text), Some(policy));
        for (job, job_history) in scenario.jobs.iter().zip(&history.jobs) {
            let cpu = job.validated.items[0].groups[0].min_resource.get("cpu");
            let room: u128 = scenario.nodes.values().map(|node| node.allocatable.get("cpu").milli() / cpu.milli()).sum();
            let fits = room >= job.pods().into() && cpu.times(job.pods()) <= scenario.queues[&*job.queue].max["cpu"];
            prop_assert_eq!(job_history.stuck.is_none(), fits, "{}: {:?}", job.name, job_history.stuck);
            prop_assert!(job_history.stuck.iter().all(|why| !why.message.is_empty()));
            if let Some(last) = job_history.runs.last() {
                let cut = job.timeout.filter(|timeout| timeout.as_millis() > 0 && *timeout < job.duration);
                let expected = cut.map_or((job.duration, Ending::Completed), |timeout| (timeout, Ending::Killed));
                prop_assert_eq!((last.until - last.from, last.ending), expected);
                let ran: i64 = job_history.runs.iter().map(|run| (run.until - run.from).as_millis()).sum();
                prop_assert_eq!(ran + job_history.wait().unwrap().as_millis(), (last.until - job.submit).as_millis());
            }
        }
        let (total, used) = (&report.total, report.queues.values().map(|queue| queue.utilisation["cpu"].used));
        prop_assert_eq!(total.completed + total.killed + total.never_started, total.jobs);
        prop_assert!((used.sum::<f64>() - total.utilisation["cpu"].used).abs() < 1e-9);
        prop_assert_eq!(crate::app::simulate::replay(&scenario, super::with_policy(Some(policy))).unwrap(), history);
    }
}
