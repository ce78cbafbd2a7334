//! The part of a `World` that knows users, records runs and stores usage, as the engine does.

use std::collections::BTreeSet;

use muster_api::usage::{Account, Outcome, Run, Used};
use muster_api::{PerUser, Span};

use super::world::{State, World, key, time};
use crate::WorkKind;

impl World {
    fn run_of(&self, name: &str, since: i64, outcome: Outcome) -> Run {
        let wrapper = &self.wrappers[name];
        Run {
            name: name.into(),
            account: Account {
                queue: wrapper.work.queues.queue.clone(),
                user: wrapper.work.user.clone(),
                flavor: wrapper.flavor.clone().unwrap_or_default(),
            },
            timeout: wrapper.work.declared.map(Span::seconds),
            request: wrapper.gang.request().to_list(),
            admitted: time(since),
            checkpointed: wrapper.checkpointed.map(time),
            ended: time(self.now),
            outcome,
            ..Run::default()
        }
    }

    pub fn kind_of(&self, name: &str) -> Option<WorkKind> {
        let has_user = !self.wrappers[name].work.user.is_empty();
        has_user.then(|| WorkKind::of(&self.run_of(name, 0, Outcome::Finished)))
    }

    pub fn record_run(&mut self, name: &str, outcome: Outcome) {
        if let State::Running(since) = self.wrappers[name].state {
            let run = self.run_of(name, since, outcome);
            self.dispatcher.record_run(&key(name), &run);
            self.history.runs.push(run);
        }
    }

    pub fn save_history(&mut self) {
        let (now, history) = (time(self.now), &mut self.history);
        history.totals.add(&self.dispatcher.take_totals(now));
        (history.at, history.holdings) = (now, self.dispatcher.meter().holdings());
    }

    pub fn checkpoint(&mut self, name: &str) {
        self.wrappers.get_mut(name).unwrap().checkpointed = Some(self.now);
        self.tell(name);
    }

    /// The CPU-seconds that the stored history has for some accounts, and how many of those were lost.
    pub fn cpu_seconds(&mut self, counts: impl Fn(&Account) -> bool) -> [i64; 2] {
        self.save_history();
        let mut sum = Used::default();
        let totals = self.history.totals.0.iter();
        totals
            .filter(|((_, account), _)| counts(account))
            .for_each(|(_, used)| sum.add(used));
        [sum.hours, sum.lost].map(|hours| (hours.get("cpu") * 3600.0).round() as i64)
    }

    /// In seconds.
    pub fn expected_run(&self, name: &str) -> Option<i64> {
        Some(self.dispatcher.expected_run(&key(name))?.as_millis() / 1000)
    }

    pub fn check_user_limits(&self, queue: &str, limits: &PerUser) {
        let users = BTreeSet::from_iter(self.wrappers.values().map(|it| &it.work.user));
        for user in users.into_iter().filter(|user| !user.is_empty()) {
            let is_own = |name: &str| {
                let work = &self.wrappers[name].work;
                work.user == *user && work.queues.is_within(queue)
            };
            let usage = self.usage(queue, &|name, _| is_own(name));
            let is_within = |(resource, most): (&String, &_)| usage.get(resource) <= *most;
            assert!(
                limits.max.iter().all(is_within),
                "{user} is past perUser.max of {queue}"
            );
            let running = self.running().into_iter().filter(|name| is_own(name));
            assert!(
                running.count() <= limits.max_running.map_or(usize::MAX, |most| most as usize),
                "{user} runs too many in {queue}"
            );
        }
    }
}
