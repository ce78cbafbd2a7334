//! The figures of one replay. Their names are those of the JSON output.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{Reason, Resources, Span, Time};
use muster_workload::view::Node;
use serde::Serialize;
use smol_str::SmolStr;

use super::history::{Ending, History, JobHistory, NodeUsage, Run};
use super::scenario::{Job, Scenario, capacity_of};

type JobWithHistory<'a> = (&'a Job, &'a JobHistory);

/// Fractions of what the nodes offer during the interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Utilisation {
    /// Lost work included.
    pub used: f64,
    pub lost_to_eviction: f64,
    pub lost_to_timeout: f64,
    /// Up to the last submission only, which leaves out the time in which the cluster runs empty.
    pub used_while_submitting: Option<f64>,
}

/// In seconds, over the jobs that started.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Waits {
    pub mean: f64,
    pub median: f64,
    pub p95: f64,
    pub longest: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GangSize {
    pub min_pods: u32,
    pub max_pods: u32,
    pub started: usize,
    pub wait_seconds: Option<Waits>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub jobs: usize,
    pub completed: usize,
    pub killed: usize,
    pub never_started: usize,
    /// Evicted, and not admitted again.
    pub never_restarted: usize,
    pub evictions: usize,
    pub pods_taken_back: usize,
    pub utilisation: BTreeMap<String, Utilisation>,
    pub wait_seconds: Option<Waits>,
    pub gang_sizes: Vec<GangSize>,
}

/// Of the attempts that ran in one flavor.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FlavorFigures {
    pub nodes: usize,
    pub attempts: usize,
    pub evictions: usize,
    /// Of what the flavor's nodes offer. Pods that ran on other nodes, as a launcher may, do not count.
    pub utilisation: BTreeMap<String, Utilisation>,
}

/// How the first starts of jobs compare with the estimates that they got as they were submitted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Estimates {
    /// The jobs that did not start at once, and did start later.
    pub waited: usize,
    pub estimated: usize,
    pub started_by_estimate: usize,
    pub early_seconds: Option<Waits>,
    pub late_seconds: Option<Waits>,
}

impl Estimates {
    fn of(jobs: &[JobWithHistory]) -> Self {
        let starts = jobs.iter().filter_map(|(job, history)| {
            let start = history.runs.first()?.from;
            (start > job.submit).then_some((start, history.estimate))
        });
        let estimated = starts
            .clone()
            .filter_map(|(start, estimate)| Some((start, estimate?)));
        let (timely, late): (Vec<_>, Vec<_>) =
            estimated.partition(|(start, estimate)| start <= estimate);
        Self {
            waited: starts.count(),
            estimated: timely.len() + late.len(),
            started_by_estimate: timely.len(),
            early_seconds: Waits::from_spans(
                timely.iter().map(|(start, by)| *by - *start).collect(),
            ),
            late_seconds: Waits::from_spans(late.iter().map(|(start, by)| *start - *by).collect()),
        }
    }
}

/// A job that was still pending at the end, or timed out while pending.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Stuck {
    pub job: String,
    pub queue: String,
    pub evictions: usize,
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub policy: String,
    pub from_seconds: f64,
    pub until_seconds: f64,
    pub last_submission_seconds: f64,
    pub total: Figures,
    pub queues: BTreeMap<String, Figures>,
    /// Of the jobs that name a user.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub users: BTreeMap<String, Figures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimates: Option<Estimates>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub flavors: BTreeMap<String, FlavorFigures>,
    pub stuck: Vec<Stuck>,
}

pub fn seconds(span: Span) -> f64 {
    span.as_millis() as f64 / 1000.0
}

/// In whole units: CPUs, bytes or devices.
pub fn units(amounts: &Resources, resource: &str) -> f64 {
    amounts.get(resource).units()
}

impl Waits {
    fn of(jobs: &[JobWithHistory]) -> Option<Self> {
        Self::from_spans(
            jobs.iter()
                .filter_map(|(_, history)| history.wait())
                .collect(),
        )
    }

    /// Percentiles are by nearest rank, so each is a wait that some job had.
    fn from_spans(mut waits: Vec<Span>) -> Option<Self> {
        waits.sort_unstable();
        let longest = seconds(*waits.last()?);
        let percentile = |percent: usize| seconds(waits[(waits.len() * percent).div_ceil(100) - 1]);
        let mean = waits.iter().copied().map(seconds).sum::<f64>() / waits.len() as f64;
        Some(Self {
            mean,
            median: percentile(50),
            p95: percentile(95),
            longest,
        })
    }
}

fn grouped<'a, K: Ord>(
    jobs: &[JobWithHistory<'a>],
    key: impl Fn(&Job) -> K,
) -> BTreeMap<K, Vec<JobWithHistory<'a>>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    jobs.iter()
        .for_each(|entry| groups.entry(key(entry.0)).or_default().push(*entry));
    groups
}

/// What utilisation is measured against.
struct Basis {
    /// Only the resources that some job asks for.
    capacity: Resources,
    from: Time,
    until: Time,
    last_submission: Time,
}

impl Basis {
    fn utilisation<'a>(
        &self,
        runs: impl Iterator<Item = &'a Run>,
        counts: impl Fn(&NodeUsage) -> bool,
        resource: &str,
    ) -> Utilisation {
        let (mut used, mut evicted, mut killed, mut while_submitting) = (0.0, 0.0, 0.0, 0.0);
        for run in runs {
            for usage in run.usage.iter().filter(|usage| counts(usage)) {
                let amount = units(&usage.amount, resource);
                let work_until =
                    |until: Time| amount * seconds(usage.until.min(until) - usage.from);
                let work = work_until(self.until);
                used += work;
                while_submitting += work_until(self.last_submission);
                match run.ending {
                    Ending::Evicted => evicted += work,
                    Ending::Killed => killed += work,
                    Ending::Completed => {}
                }
            }
        }
        let share = |work: f64, until: Time| {
            let offered = units(&self.capacity, resource) * seconds(until - self.from);
            (offered > 0.0).then(|| work / offered)
        };
        Utilisation {
            used: share(used, self.until).unwrap_or_default(),
            lost_to_eviction: share(evicted, self.until).unwrap_or_default(),
            lost_to_timeout: share(killed, self.until).unwrap_or_default(),
            used_while_submitting: share(while_submitting, self.last_submission),
        }
    }

    fn of_flavor(
        &self,
        history: &History,
        flavor: &SmolStr,
        nodes: &BTreeMap<&SmolStr, &Node>,
    ) -> FlavorFigures {
        let runs = || {
            history
                .jobs
                .iter()
                .flat_map(|job| &job.runs)
                .filter(|run| run.flavor.as_ref() == Some(flavor))
        };
        let own = Self {
            capacity: capacity_of(nodes.values().copied()),
            ..*self
        };
        let counts = |usage: &NodeUsage| {
            usage
                .node
                .as_ref()
                .is_none_or(|node| nodes.contains_key(node))
        };
        let offered = self
            .capacity
            .iter()
            .filter(|(resource, _)| !own.capacity.get(resource).is_zero());
        FlavorFigures {
            nodes: nodes.len(),
            attempts: runs().count(),
            evictions: runs().filter(|run| run.ending == Ending::Evicted).count(),
            utilisation: offered
                .map(|(resource, _)| {
                    (
                        resource.to_owned(),
                        own.utilisation(runs(), counts, resource),
                    )
                })
                .collect(),
        }
    }

    fn figures(&self, jobs: &[JobWithHistory]) -> Figures {
        let ended = |ending| {
            jobs.iter()
                .map(|(_, history)| history.ended(ending).count())
                .sum()
        };
        let started = |jobs: &[JobWithHistory]| {
            jobs.iter()
                .filter(|(_, history)| !history.runs.is_empty())
                .count()
        };
        let never_started = jobs.len() - started(jobs);
        let gang_size = |of_size: Vec<JobWithHistory>| {
            let sizes = || of_size.iter().map(|(job, _)| job.pods());
            let (min_pods, max_pods) = (
                sizes().min().unwrap_or_default(),
                sizes().max().unwrap_or_default(),
            );
            GangSize {
                min_pods,
                max_pods,
                started: started(&of_size),
                wait_seconds: Waits::of(&of_size),
            }
        };
        let utilisation = |(resource, _): (&str, _)| {
            let runs = jobs.iter().flat_map(|(_, history)| &history.runs);
            (
                resource.to_owned(),
                self.utilisation(runs, |_| true, resource),
            )
        };
        Figures {
            jobs: jobs.len(),
            completed: ended(Ending::Completed),
            killed: ended(Ending::Killed),
            never_started,
            never_restarted: jobs
                .iter()
                .filter(|(_, history)| history.stuck.is_some())
                .count()
                - never_started,
            evictions: ended(Ending::Evicted),
            pods_taken_back: jobs.iter().map(|(_, history)| history.shrinks.len()).sum(),
            utilisation: self.capacity.iter().map(utilisation).collect(),
            wait_seconds: Waits::of(jobs),
            gang_sizes: grouped(jobs, |job| job.pods().next_power_of_two())
                .into_values()
                .map(gang_size)
                .collect(),
        }
    }
}

impl Report {
    pub fn new(scenario: &Scenario, history: &History) -> Self {
        let jobs: Vec<_> = scenario.jobs.iter().zip(&history.jobs).collect();
        let groups = scenario.jobs.iter().flat_map(|job| job.validated.groups());
        let asked: BTreeSet<_> = groups
            .flat_map(|group| group.min_resource.iter().map(|(name, _)| name))
            .collect();
        let basis = Basis {
            capacity: scenario
                .capacity()
                .iter()
                .filter(|(name, _)| asked.contains(name))
                .collect(),
            from: history.from,
            until: history.until,
            last_submission: scenario
                .jobs
                .iter()
                .map(|job| job.submit)
                .max()
                .unwrap_or_default(),
        };
        let stuck = jobs.iter().filter_map(|(job, history)| {
            let (why, evictions) = (history.stuck.clone()?, history.runs.len());
            let (job, queue) = (job.name.to_string(), job.queue.to_string());
            Some(Stuck {
                job,
                queue,
                evictions,
                reason: why.reason,
                message: why.message,
            })
        });
        let queues = grouped(&jobs, |job| job.queue.to_string());
        Self {
            policy: history.title(),
            from_seconds: seconds(basis.from - Time::default()),
            until_seconds: seconds(basis.until - Time::default()),
            last_submission_seconds: seconds(basis.last_submission - Time::default()),
            total: basis.figures(&jobs),
            queues: queues
                .into_iter()
                .map(|(queue, jobs)| (queue, basis.figures(&jobs)))
                .collect(),
            users: grouped(&jobs, |job| job.user.to_string())
                .into_iter()
                .filter(|(user, _)| !user.is_empty())
                .map(|(user, jobs)| (user, basis.figures(&jobs)))
                .collect(),
            estimates: history.has_estimates.then(|| Estimates::of(&jobs)),
            flavors: scenario
                .nodes_by_flavor()
                .iter()
                .map(|(flavor, nodes)| {
                    (flavor.to_string(), basis.of_flavor(history, flavor, nodes))
                })
                .collect(),
            stuck: stuck.collect(),
        }
    }
}
