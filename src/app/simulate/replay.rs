//! Drives the dispatcher as the engine does, with jobs in place of wrappers and an agenda in place of a cluster.
//!
//! All that is due at one instant happens first. Then cycles run, taking no time, until one decides nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::{Labels, Reason, Span, Time, Timeouts, Why, WrapperStatus};
use muster_dispatch::{BookingRequest, Decision, Dispatcher, End, GangBuilder, PendingGang, SortKey};
use muster_workload::view::Key;

use super::attempt::Attempt;
use super::history::{Course, Ending, History};
use super::scenario::{Job, Policy, Scenario};

const NAMESPACE: &str = "trace";
/// More cycles than this at one instant mean that jobs evict one another in a circle.
const MAX_CYCLES: usize = 10_000;
/// Of all running jobs together, gated or not. Each is held in memory.
const MAX_LIVE_PODS: u64 = 1_000_000;

/// Why a replay stops early. `at` is the time since the start of the trace.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("the dispatcher does not settle at {at}; this is a fault in Muster")]
    NotSettled { at: Span },
    #[error("at {at}, the running jobs would have more than the limit of {MAX_LIVE_PODS} pods")]
    TooManyPods { at: Span },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    End,
    GiveUp,
    Submit,
}

struct Waiting {
    pending: PendingGang,
    /// What keeps it out of line, whatever the room.
    obstacle: Option<Why>,
    gives_up: Option<Time>,
}

struct Replay<'a> {
    jobs: &'a [Job],
    dispatcher: Dispatcher,
    now: Time,
    agenda: BTreeSet<(Time, Event, usize)>,
    waiting: BTreeMap<usize, Waiting>,
    running: BTreeMap<usize, Attempt>,
    live_pods: u64,
    courses: Vec<Course>,
}

/// The UID is the job's position, padded so that keys sort in the order of the trace.
fn key(index: usize) -> Key {
    Key { namespace: NAMESPACE.into(), uid: format!("{index:09}").into() }
}

fn position(key: &Key) -> Option<usize> {
    key.uid.parse().ok()
}

fn limit(timeout: Option<Span>) -> Option<Span> {
    timeout.filter(|timeout| *timeout > Span::ZERO)
}

pub fn replay(scenario: &Scenario, policy: Option<Policy>) -> Result<History, ReplayError> {
    let (jobs, mut dispatcher) = (&scenario.jobs, scenario.dispatcher(policy));
    dispatcher.defer_messages();
    let from = jobs.iter().map(|job| job.submit).min().unwrap_or_default();
    let mut replay = Replay {
        jobs,
        dispatcher,
        now: from,
        agenda: jobs.iter().enumerate().map(|(index, job)| (job.submit, Event::Submit, index)).collect(),
        waiting: BTreeMap::new(),
        running: BTreeMap::new(),
        live_pods: 0,
        courses: vec![Course::default(); jobs.len()],
    };
    while !replay.agenda.is_empty() {
        replay.advance()?;
    }
    for index in replay.waiting.keys() {
        replay.courses[*index].stuck = Some(replay.why(*index));
    }
    let until = replay.courses.iter().flat_map(|course| &course.runs).map(|run| run.until).max().unwrap_or(from);
    Ok(History { policy, courses: replay.courses, from, until })
}

impl Replay<'_> {
    fn advance(&mut self) -> Result<(), ReplayError> {
        let next = self.agenda.first().map(|(time, ..)| *time).into_iter().chain(self.dispatcher.next_cycle()).min();
        let next = next.map_or(self.now, |next| next.max(self.now));
        self.explain_those_giving_up(next)?;
        self.now = next;
        while let Some((_, event, index)) = self.agenda.first().copied().filter(|(time, ..)| *time == self.now) {
            self.agenda.pop_first();
            match event {
                Event::End => self.end(index, None),
                Event::GiveUp => self.give_up(index),
                Event::Submit => self.enqueue(index),
            }
        }
        if self.agenda.is_empty() {
            // The reasons of those that are left are reported, so their numbers must be those of the end.
            self.dispatcher.refresh_explanations();
            self.dispatcher.request_messages(usize::MAX);
        }
        self.settle()
    }

    /// A job that gives up reports why it waited, and the dispatcher works out a message only when it is asked to.
    fn explain_those_giving_up(&mut self, at: Time) -> Result<(), ReplayError> {
        let giving_up = Vec::from_iter(
            self.agenda.range((at, Event::GiveUp, 0)..(at, Event::Submit, 0)).map(|(.., index)| key(*index)),
        );
        giving_up.iter().for_each(|key| self.dispatcher.request_message(key));
        if giving_up.is_empty() { Ok(()) } else { self.settle() }
    }

    fn settle(&mut self) -> Result<(), ReplayError> {
        for _ in 0..MAX_CYCLES {
            let decisions = self.dispatcher.cycle(self.now);
            if decisions.is_empty() {
                return Ok(());
            }
            self.check_room_for(&decisions)?;
            // As in the engine, a job takes in all that a cycle decided before the dispatcher hears from it.
            let touched: BTreeSet<_> = decisions.into_iter().filter_map(|decision| self.obey(decision)).collect();
            touched.into_iter().for_each(|index| self.tell(index));
        }
        Err(ReplayError::NotSettled { at: self.now - Time::default() })
    }

    fn check_room_for(&self, decisions: &[Decision]) -> Result<(), ReplayError> {
        let admitted = decisions.iter().filter_map(|decision| position(decision.admitted()?));
        if self.live_pods + admitted.map(|index| self.jobs[index].most_pods()).sum::<u64>() > MAX_LIVE_PODS {
            return Err(ReplayError::TooManyPods { at: self.now - Time::default() });
        }
        Ok(())
    }

    fn timeouts(&self, job: &Job) -> Timeouts {
        Timeouts { run: job.timeout, ..Timeouts::default() }.or(self
            .dispatcher
            .queues()
            .effective_spec(&job.queue)
            .timeouts)
    }

    /// When its total timeout ends, once it has started.
    fn deadline(&self, index: usize) -> Option<Time> {
        Some(self.courses[index].runs.first()?.from + limit(self.timeouts(&self.jobs[index]).total)?)
    }

    /// The longest that an attempt can last if it starts now.
    fn run_time(&self, index: usize) -> Option<Span> {
        let timeouts = self.timeouts(&self.jobs[index]);
        let left = self.deadline(index).map(|deadline| deadline - self.now);
        [limit(timeouts.run), limit(timeouts.total), left].into_iter().flatten().min()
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
            plural: &|_| None,
        };
        let door = queues.check_access(&job.queue, NAMESPACE, &Labels::new());
        let door = door.and_then(|()| queues.check_new_work(&job.queue, NAMESPACE, &Default::default()));
        let obstacle = door.and_then(|()| queues.check_open(&job.queue)).err().or(builder.obstacle(&job.validated));
        let pending = PendingGang {
            queues: job.queue.as_str().into(),
            // An evicted job keeps its place, because its age is still that of its submission.
            sort_key: SortKey { priority: job.priority, slope: 0.0, since: job.submit, name: job.name.clone() },
            gang: obstacle.is_none().then(|| Arc::new(builder.gang(&job.validated, &WrapperStatus::default()))),
            run: self.run_time(index),
            ..PendingGang::default()
        };
        let patience = limit(self.timeouts(job).pending).map(|pending| self.now + pending);
        let gives_up = patience.into_iter().chain(self.deadline(index)).min();
        self.agenda.extend(gives_up.map(|time| (time, Event::GiveUp, index)));
        self.dispatcher.set_pending(&key(index), Some(pending.clone()));
        self.waiting.insert(index, Waiting { pending, obstacle, gives_up });
        self.courses[index].in_line = Some(self.now);
    }

    fn leave_line(&mut self, index: usize) -> Option<PendingGang> {
        let (Waiting { pending, gives_up, .. }, course) = (self.waiting.remove(&index)?, &mut self.courses[index]);
        if let Some(time) = gives_up {
            self.agenda.remove(&(time, Event::GiveUp, index));
        }
        course.waits.extend(course.in_line.take().map(|since| (since, self.now)));
        self.dispatcher.set_pending(&key(index), None);
        Some(pending)
    }

    fn why(&self, index: usize) -> Why {
        let obstacle = self.waiting.get(&index).and_then(|waiting| waiting.obstacle.as_ref());
        obstacle.cloned().or_else(|| self.dispatcher.why(&key(index))).unwrap_or_default()
    }

    fn give_up(&mut self, index: usize) {
        let is_total = self.deadline(index).is_some_and(|deadline| deadline <= self.now);
        let (reason, field) =
            if is_total { (Reason::RunTimeout, "total") } else { (Reason::PendingTimeout, "pending") };
        let message = format!("its queue's timeouts.{field} ran out: {}", self.why(index).message);
        self.courses[index].stuck = Some(Why::new(reason, message.trim_end_matches([':', ' '])));
        self.leave_line(index);
    }

    fn start(&mut self, index: usize) {
        let Some(PendingGang { queues: charged, sort_key, gang: Some(gang), .. }) = self.leave_line(index) else {
            return;
        };
        let (now, duration, run) = (self.now, self.jobs[index].duration, self.run_time(index));
        let due = match run {
            Some(run) if run < duration => (now + run, Ending::Killed),
            _ => (now + duration, Ending::Completed),
        };
        let (gang, end) = (Arc::unwrap_or_clone(gang), run.map_or(End::Unknown, |run| End::By(now + run)));
        let evicted = self.courses[index].runs.iter().filter(|run| run.ending == Ending::Evicted);
        let lost = Span::millis(evicted.map(|run| (run.until - run.from).as_millis()).fold(0, i64::saturating_add));
        let request = BookingRequest {
            queues: charged,
            running: true,
            sort_key,
            admitted: now,
            end,
            gang,
            lost,
            ..BookingRequest::default()
        };
        self.agenda.insert((due.0, Event::End, index));
        self.live_pods += self.jobs[index].most_pods();
        self.running.insert(index, Attempt::begin(request, due, &mut self.dispatcher));
    }

    /// Ends an attempt as it was due to, unless `early` says otherwise.
    fn end(&mut self, index: usize, early: Option<Ending>) {
        let Some(attempt) = self.running.remove(&index) else { return };
        self.live_pods -= self.jobs[index].most_pods();
        self.agenda.remove(&(attempt.due.0, Event::End, index));
        let ending = early.unwrap_or(attempt.due.1);
        self.courses[index].runs.push(attempt.end(ending, self.now, &mut self.dispatcher));
        self.dispatcher.set_booking(&key(index), BookingRequest::default());
    }

    /// Returns the job that the decision is about.
    fn obey(&mut self, decision: Decision) -> Option<usize> {
        match decision {
            Decision::Admit(key, _) => position(&key).inspect(|index| self.start(*index)),
            Decision::Release(key, pod) => {
                let index = position(&key)?;
                self.running.get_mut(&index)?.release(&pod, self.now);
                Some(index)
            }
            Decision::Explain(key) | Decision::Preempt(key) | Decision::Evict(key) | Decision::Shrink(key, _) => {
                position(&key)
            }
        }
    }

    /// Gives up what the dispatcher has taken from a job, and tells it what the job holds or waits for now.
    fn tell(&mut self, index: usize) {
        let key = key(index);
        if self.dispatcher.eviction(&key).is_some() {
            self.end(index, Some(Ending::Evicted));
            self.enqueue(index);
        } else if let Some(attempt) = self.running.get_mut(&index) {
            for uid in Vec::from_iter(self.dispatcher.shrunk(&key).map(|(uid, _)| uid.clone())) {
                attempt.shrink(&uid, self.now, &mut self.dispatcher);
                self.courses[index].shrinks.push(self.now);
            }
            self.dispatcher.set_booking(&key, attempt.request.clone());
        } else if let Some(Waiting { pending, .. }) = self.waiting.get_mut(&index) {
            pending.preempting = self.dispatcher.why(&key).is_some_and(|why| why.reason == Reason::Preempting);
            self.dispatcher.set_pending(&key, Some(pending.clone()));
        }
    }
}
