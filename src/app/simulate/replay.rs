//! Drives the dispatcher as the engine does, with jobs in place of wrappers and timed events in place of a cluster.
//!
//! All events of one instant are handled first. Then cycles run, taking no time, until one decides nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::usage::user_or_namespace;
use muster_api::{Labels, Reason, Span, Time, Timeouts, Why, WrapperStatus};
use muster_dispatch::{
    BookingRequest, Decision, Dispatcher, End, GangBuilder, PendingGang, SortKey, WorkKind,
};
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::attempt::Attempt;
use super::history::{Ending, History, JobHistory};
use super::scenario::{Job, Policy, Scenario};

const NAMESPACE: &str = "trace";
/// More cycles than this at one instant mean that jobs evict one another in a circle.
const MAX_CYCLES: usize = 10_000;
/// An evicted attempt counts as at least this long, since an eviction takes time in a cluster. A job that lost nothing
/// would never be protected from reclaim, and jobs could evict one another without end.
const LEAST_LOSS: Span = Span::seconds(1);
/// The limit on the pods of all running jobs together, gated or not, because each takes memory.
const MAX_LIVE_PODS: u64 = 1_000_000;

/// Why a replay stops early. `at` is the time since the start of the trace.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("the dispatcher does not settle at {at}; this is a fault in Muster")]
    NotSettled { at: Span },
    #[error("at {at}, the running jobs would have more than the limit of {MAX_LIVE_PODS} pods")]
    TooManyPods { at: Span },
}

/// Events of one instant are handled in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    End,
    /// A pending job reaches its queue's pending or total timeout.
    PendingTimeout,
    Submit,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Replaces the policy of every queue.
    pub policy: Option<Policy>,
    pub no_learning: bool,
    pub estimates: bool,
}

struct PendingJob {
    pending: PendingGang,
    /// Why the job cannot be admitted, however much is free.
    obstacle: Option<Why>,
    times_out_at: Option<Time>,
}

struct Replay<'a> {
    jobs: &'a [Job],
    options: Options,
    dispatcher: Dispatcher,
    now: Time,
    /// Future events, each with the index of its job.
    events: BTreeSet<(Time, Event, usize)>,
    waiting: BTreeMap<usize, PendingJob>,
    running: BTreeMap<usize, Attempt>,
    live_pods: u64,
    histories: Vec<JobHistory>,
}

/// The UID is the job's index, padded so that keys sort in the order of the trace.
fn key(index: usize) -> Key {
    Key {
        namespace: NAMESPACE.into(),
        uid: format!("{index:09}").into(),
    }
}

fn job_index(key: &Key) -> Option<usize> {
    key.uid.parse().ok()
}

fn unless_zero(timeout: Option<Span>) -> Option<Span> {
    timeout.filter(|timeout| *timeout > Span::ZERO)
}

pub fn replay(scenario: &Scenario, options: Options) -> Result<History, ReplayError> {
    let policy = options.policy;
    let (jobs, mut dispatcher) = (&scenario.jobs, scenario.dispatcher(policy));
    dispatcher.defer_messages();
    let from = jobs.iter().map(|job| job.submit).min().unwrap_or_default();
    let mut replay = Replay {
        jobs,
        options,
        dispatcher,
        now: from,
        events: jobs
            .iter()
            .enumerate()
            .map(|(index, job)| (job.submit, Event::Submit, index))
            .collect(),
        waiting: BTreeMap::new(),
        running: BTreeMap::new(),
        live_pods: 0,
        histories: vec![JobHistory::default(); jobs.len()],
    };
    while !replay.events.is_empty() {
        replay.advance()?;
    }
    for index in replay.waiting.keys() {
        replay.histories[*index].stuck = Some(replay.why(*index));
    }
    let until = replay
        .histories
        .iter()
        .flat_map(|history| &history.runs)
        .map(|run| run.until)
        .max()
        .unwrap_or(from);
    Ok(History {
        policy,
        has_estimates: options.estimates,
        jobs: replay.histories,
        from,
        until,
    })
}

impl Replay<'_> {
    fn advance(&mut self) -> Result<(), ReplayError> {
        let next = self
            .events
            .first()
            .map(|(time, ..)| *time)
            .into_iter()
            .chain(self.dispatcher.next_cycle())
            .min();
        let next = next.map_or(self.now, |next| next.max(self.now));
        self.explain_before_timeouts(next)?;
        self.now = next;
        let mut submitted = Vec::new();
        while let Some((_, event, index)) = self
            .events
            .first()
            .copied()
            .filter(|(time, ..)| *time == self.now)
        {
            self.events.pop_first();
            match event {
                Event::End => self.end(index, None),
                Event::PendingTimeout => self.time_out(index),
                Event::Submit => {
                    self.enqueue(index);
                    submitted.push(index);
                }
            }
        }
        if self.events.is_empty() {
            // The report gives the reasons of the jobs that are still pending, so their figures must be up to date.
            self.dispatcher.refresh_explanations();
            self.dispatcher.request_messages(usize::MAX);
        }
        self.run_cycles()?;
        submitted.retain(|index| {
            self.options.estimates
                && self.histories[*index].runs.is_empty()
                && self.waiting.contains_key(index)
        });
        if !submitted.is_empty() {
            self.dispatcher.estimate_starts(self.now);
        }
        for index in submitted {
            self.histories[index].estimate = self.dispatcher.estimated_start(&key(index));
        }
        Ok(())
    }

    /// A job that times out reports why it waited, and the dispatcher works out a message only when it is asked to.
    fn explain_before_timeouts(&mut self, at: Time) -> Result<(), ReplayError> {
        let timing_out = Vec::from_iter(
            self.events
                .range((at, Event::PendingTimeout, 0)..(at, Event::Submit, 0))
                .map(|(.., index)| key(*index)),
        );
        timing_out
            .iter()
            .for_each(|key| self.dispatcher.request_message(key));
        if timing_out.is_empty() {
            Ok(())
        } else {
            self.run_cycles()
        }
    }

    fn run_cycles(&mut self) -> Result<(), ReplayError> {
        for _ in 0..MAX_CYCLES {
            let decisions = self.dispatcher.cycle(self.now);
            if decisions.is_empty() {
                return Ok(());
            }
            self.check_pod_limit(&decisions)?;
            // As in the engine, all decisions of a cycle are applied before any job's new state goes to the dispatcher.
            let affected: BTreeSet<_> = decisions
                .into_iter()
                .filter_map(|decision| self.apply_decision(decision))
                .collect();
            affected.into_iter().for_each(|index| self.sync_job(index));
        }
        Err(ReplayError::NotSettled {
            at: self.now - Time::default(),
        })
    }

    fn check_pod_limit(&self, decisions: &[Decision]) -> Result<(), ReplayError> {
        let admitted = decisions
            .iter()
            .filter_map(|decision| job_index(decision.admitted()?));
        if self.live_pods
            + admitted
                .map(|index| self.jobs[index].max_pods())
                .sum::<u64>()
            > MAX_LIVE_PODS
        {
            return Err(ReplayError::TooManyPods {
                at: self.now - Time::default(),
            });
        }
        Ok(())
    }

    fn timeouts(&self, job: &Job) -> Timeouts {
        let own = Timeouts {
            run: job.timeout,
            ..Timeouts::default()
        };
        self.dispatcher
            .queues()
            .effective_spec(&job.queue)
            .timeouts_of(own)
    }

    /// When the job's total timeout ends. `None` until its first start.
    fn total_deadline(&self, index: usize) -> Option<Time> {
        Some(
            self.histories[index].runs.first()?.from
                + unless_zero(self.timeouts(&self.jobs[index]).total)?,
        )
    }

    /// The longest that an attempt can last if it starts now.
    fn run_time(&self, index: usize) -> Option<Span> {
        let timeouts = self.timeouts(&self.jobs[index]);
        let left = self
            .total_deadline(index)
            .map(|deadline| deadline - self.now);
        [unless_zero(timeouts.run), unless_zero(timeouts.total), left]
            .into_iter()
            .flatten()
            .min()
    }

    fn enqueue(&mut self, index: usize) {
        let (job, queues) = (&self.jobs[index], self.dispatcher.queues());
        let builder = GangBuilder {
            namespace: NAMESPACE,
            wrapper: &job.name,
            queue: &queues.effective_spec(&job.queue),
            defaults: Default::default(),
            priority_classes: &BTreeMap::new(),
            runtime_classes: &BTreeMap::new(),
            devices: &Default::default(),
            topology: None,
            plural: &|_| None,
        };
        let accepted = queues.check_access(&job.queue, NAMESPACE, &Labels::new());
        let accepted = accepted
            .and_then(|()| queues.check_new_work(&job.queue, NAMESPACE, &Default::default()));
        let unknown = builder.queue.flavors.unknown(&job.queue, &job.flavors);
        let obstacle = accepted
            .and_then(|()| queues.check_open(&job.queue))
            .err()
            .or(unknown.map(|message| Why::new(Reason::FlavorNotFound, message)))
            .or(builder.obstacle(&job.validated));
        let (gang, user) = (
            builder.gang(&job.validated, &WrapperStatus::default()),
            user_or_namespace(&job.user, NAMESPACE),
        );
        let kind = WorkKind::new(
            (&job.queue, &user),
            (&job.name, &job.image),
            &gang.request().to_list(),
            unless_zero(self.timeouts(job).run),
        );
        let pending = PendingGang {
            queues: job.queue.as_str().into(),
            // An evicted job keeps its place, because its age is still that of its submission.
            sort_key: SortKey {
                priority: job.priority,
                slope: 0.0,
                since: job.submit,
                name: job.name.clone(),
                user,
                turn: None,
            },
            gang: obstacle.is_none().then(|| Arc::new(gang)),
            kind: (!self.options.no_learning).then_some(kind),
            has_run: !self.histories[index].runs.is_empty(),
            run: self.run_time(index),
            flavors: job.flavors.to_vec(),
            ..PendingGang::default()
        };
        let pending_deadline =
            unless_zero(self.timeouts(job).pending).map(|pending| self.now + pending);
        let times_out_at = pending_deadline
            .into_iter()
            .chain(self.total_deadline(index))
            .min();
        self.events
            .extend(times_out_at.map(|time| (time, Event::PendingTimeout, index)));
        self.dispatcher
            .set_pending(&key(index), Some(pending.clone()));
        self.waiting.insert(
            index,
            PendingJob {
                pending,
                obstacle,
                times_out_at,
            },
        );
        self.histories[index].pending_since = Some(self.now);
    }

    fn dequeue(&mut self, index: usize) -> Option<PendingGang> {
        let (
            PendingJob {
                pending,
                times_out_at,
                ..
            },
            history,
        ) = (self.waiting.remove(&index)?, &mut self.histories[index]);
        if let Some(time) = times_out_at {
            self.events.remove(&(time, Event::PendingTimeout, index));
        }
        history
            .waits
            .extend(history.pending_since.take().map(|since| (since, self.now)));
        self.dispatcher.set_pending(&key(index), None);
        Some(pending)
    }

    fn why(&self, index: usize) -> Why {
        let obstacle = self
            .waiting
            .get(&index)
            .and_then(|waiting| waiting.obstacle.as_ref());
        obstacle
            .cloned()
            .or_else(|| self.dispatcher.why(&key(index)))
            .unwrap_or_default()
    }

    fn time_out(&mut self, index: usize) {
        let is_total = self
            .total_deadline(index)
            .is_some_and(|deadline| deadline <= self.now);
        let (reason, field) = if is_total {
            (Reason::RunTimeout, "total")
        } else {
            (Reason::PendingTimeout, "pending")
        };
        let message = format!(
            "its queue's timeouts.{field} ran out: {}",
            self.why(index).message
        );
        self.histories[index].stuck = Some(Why::new(reason, message.trim_end_matches([':', ' '])));
        self.dequeue(index);
    }

    fn start(&mut self, index: usize, flavor: Option<SmolStr>) {
        let predicted = self.dispatcher.expected_run(&key(index));
        let Some(PendingGang {
            queues,
            sort_key,
            gang: Some(gang),
            ..
        }) = self.dequeue(index)
        else {
            return;
        };
        let size = gang.request().to_list();
        let (now, duration, run) = (self.now, self.jobs[index].duration, self.run_time(index));
        let planned_end = match run {
            Some(run) if run < duration => (now + run, Ending::Killed),
            _ => (now + duration, Ending::Completed),
        };
        let spec = self.dispatcher.queues().effective_spec(&queues.queue);
        let flavored = flavor
            .as_ref()
            .and_then(|name| spec.flavors.apply(&gang, name));
        let (gang, end) = (
            flavored.map_or_else(|| Arc::unwrap_or_clone(gang), |flavored| flavored.gang),
            run.map_or(End::Unknown, |run| End::By(now + run)),
        );
        let evicted = self.histories[index]
            .runs
            .iter()
            .filter(|run| run.ending == Ending::Evicted);
        let lost = Span::millis(
            evicted
                .map(|run| (run.until - run.from).max(LEAST_LOSS).as_millis())
                .fold(0, i64::saturating_add),
        );
        let request = BookingRequest {
            predicted,
            queues,
            flavor,
            running: true,
            sort_key,
            admitted: now,
            end,
            gang,
            lost,
            ..BookingRequest::default()
        };
        self.events.insert((planned_end.0, Event::End, index));
        self.live_pods += self.jobs[index].max_pods();
        self.running.insert(
            index,
            Attempt::begin(request, size, planned_end, &mut self.dispatcher),
        );
    }

    /// Ends an attempt with its planned ending, or with `early` if that is given.
    fn end(&mut self, index: usize, early: Option<Ending>) {
        let Some(attempt) = self.running.remove(&index) else {
            return;
        };
        self.live_pods -= self.jobs[index].max_pods();
        self.events
            .remove(&(attempt.planned_end.0, Event::End, index));
        let ending = early.unwrap_or(attempt.planned_end.1);
        let job = &self.jobs[index];
        let timeout = unless_zero(self.timeouts(job).run);
        self.dispatcher
            .record_run(&key(index), &attempt.as_run(job, timeout, ending, self.now));
        self.histories[index]
            .runs
            .push(attempt.end(ending, self.now, &mut self.dispatcher));
        self.dispatcher
            .set_booking(&key(index), BookingRequest::default());
    }

    /// Returns the job that the decision is about.
    fn apply_decision(&mut self, decision: Decision) -> Option<usize> {
        match decision {
            Decision::Admit(key, assignment) => {
                job_index(&key).inspect(|index| self.start(*index, assignment.flavor))
            }
            Decision::Release(key, pod) => {
                let index = job_index(&key)?;
                self.running.get_mut(&index)?.release(&pod, self.now);
                Some(index)
            }
            Decision::Explain(key)
            | Decision::Preempt(key)
            | Decision::Evict(key)
            | Decision::Shrink(key, _) => job_index(&key),
        }
    }

    /// Carries out a job's eviction or shrinking, and gives the dispatcher its current booking or pending gang.
    fn sync_job(&mut self, index: usize) {
        let key = key(index);
        if self.dispatcher.eviction(&key).is_some() {
            self.end(index, Some(Ending::Evicted));
            self.enqueue(index);
        } else if let Some(attempt) = self.running.get_mut(&index) {
            for uid in Vec::from_iter(self.dispatcher.shrunk(&key).map(|(uid, _)| uid.clone())) {
                attempt.shrink(&uid, self.now, &mut self.dispatcher);
                self.histories[index].shrinks.push(self.now);
            }
            self.dispatcher.set_booking(&key, attempt.request.clone());
        } else if let Some(PendingJob { pending, .. }) = self.waiting.get_mut(&index) {
            pending.preempting = self
                .dispatcher
                .why(&key)
                .is_some_and(|why| why.reason == Reason::Preempting);
            self.dispatcher.set_pending(&key, Some(pending.clone()));
        }
    }
}
