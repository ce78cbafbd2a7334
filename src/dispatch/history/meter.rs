//! Sums the bookings over time, by account and day.
//!
//! The meter begins with the first cycle. What was used before that comes from the stored history, by `restore`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_api::usage::{
    Account, Holding, Hours, KEPT_DAYS, Outcome, Run, Totals, UsageSpec, Used, by_day,
    first_of_days, user_or_namespace,
};
use muster_api::{Resources, Time};
use muster_workload::view::Key;
use smol_str::SmolStr;

use crate::ledger::{Booking, Ledger};
use crate::model::is_within;

/// While this many accounts hold anything, the work of further users is summed under `OTHER_USERS`. The stored record
/// lists them all, and must stay within the size of an object.
const MAX_ACCOUNTS: usize = 2_000;
const OTHER_USERS: &str = "(other users)";

/// One booking.
#[derive(Clone, Debug)]
struct Metered {
    account: Account,
    amounts: Resources,
    since: Time,
    /// While it is running: when its attempt began, and what that had used by `since`.
    attempt: Option<(Time, Hours)>,
}

#[derive(Clone, Debug, Default)]
pub struct Meter {
    began: Option<Time>,
    /// The attempts that were running then, with their admissions. They are dropped once the history is restored.
    found_running: Vec<(Account, Resources, Time)>,
    changed: BTreeSet<Key>,
    bookings: HashMap<Key, Metered>,
    /// What each account holds, and up to when that is counted.
    holdings: BTreeMap<Account, (Resources, Time)>,
    /// What has been counted since `take_totals`.
    totals: Totals,
    /// All that is known, for budgets.
    by_queue: BTreeMap<SmolStr, BTreeMap<Time, Hours>>,
    /// Counts the changes of `holdings`.
    version: u64,
}

impl Meter {
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn began(&self) -> Option<Time> {
        self.began
    }

    pub fn note_change(&mut self, key: &Key) {
        self.changed.insert(key.clone());
    }

    fn days_of(&mut self, queue: &SmolStr) -> &mut BTreeMap<Time, Hours> {
        self.by_queue.entry(queue.clone()).or_default()
    }

    /// Counts what an account has held until now, and then changes that.
    fn change_holding(
        &mut self,
        account: &Account,
        now: Time,
        change: impl FnOnce(&mut Resources),
    ) {
        let (mut amounts, since) = self
            .holdings
            .remove(account)
            .unwrap_or((Resources::NONE, now));
        self.totals.add_held(account, &amounts, (since, now), 1.0);
        for (day, span) in by_day(since, now) {
            let hours = self.days_of(&account.queue).entry(day).or_default();
            hours.add_held(&amounts, span.as_hours());
        }
        change(&mut amounts);
        if !amounts.is_empty() {
            self.holdings
                .insert(account.clone(), (amounts, since.max(now)));
        }
    }

    fn account_of(&self, Booking { key, request, .. }: &Booking) -> Account {
        let own = Account {
            queue: request.queues.queue.clone(),
            user: user_or_namespace(&request.sort_key.user, &key.namespace),
            flavor: request.flavor.clone().unwrap_or_default(),
        };
        let is_listed = self.holdings.len() < MAX_ACCOUNTS || self.holdings.contains_key(&own);
        if is_listed {
            return own;
        }
        Account {
            user: OTHER_USERS.into(),
            ..own
        }
    }

    /// Takes in the bookings that have changed.
    pub fn update(&mut self, ledger: &Ledger, now: Time) {
        let is_first = self.began.is_none();
        self.began.get_or_insert(now);
        for key in std::mem::take(&mut self.changed) {
            let old = self.bookings.remove(&key);
            let new = ledger.bookings().get(&key).map(|booking| {
                let (request, amounts) = (&booking.request, booking.charged.of_flavor(None));
                let used = old.as_ref().and_then(|old| old.used(request.admitted, now));
                let so_far = || Hours::of(&amounts, now - request.admitted);
                Metered {
                    account: self.account_of(booking),
                    attempt: request
                        .running
                        .then(|| (request.admitted, used.unwrap_or_else(so_far))),
                    amounts,
                    since: now,
                }
            });
            let [before, after] =
                [&old, &new].map(|one| one.as_ref().map(|it| (&it.account, &it.amounts)));
            if before != after {
                self.version += 1;
                before.inspect(|(account, amounts)| {
                    self.change_holding(account, now, |held| held.subtract(amounts))
                });
                after.inspect(|(account, amounts)| {
                    self.change_holding(account, now, |held| held.add(amounts))
                });
            }
            let Some(new) = new else { continue };
            if let Some((admitted, _)) = new.attempt.as_ref().filter(|_| is_first) {
                self.found_running
                    .push((new.account.clone(), new.amounts.clone(), *admitted));
            }
            self.bookings.insert(key, new);
        }
    }

    /// Counts the work that an evicted attempt has lost, on the days on which it was done.
    pub fn count_loss(&mut self, key: &Key, run: &Run) {
        if run.outcome != Outcome::Evicted {
            return;
        }
        let known = self
            .bookings
            .get(key)
            .and_then(|own| Some((&own.account, own.used(run.admitted, run.ended)?)));
        let (account, used) = known.unwrap_or_else(|| {
            (
                &run.account,
                Hours::of(&(&run.request).into(), run.duration()),
            )
        });
        for (day, span) in by_day(
            run.admitted.max(run.checkpointed.unwrap_or(run.admitted)),
            run.ended,
        ) {
            let part = span.as_hours() / run.duration().as_hours();
            self.totals.entry(day, account).lost.add(&used, part);
        }
    }

    /// Counts all that is held until now.
    fn catch_up(&mut self, now: Time) {
        for account in Vec::from_iter(self.holdings.keys().cloned()) {
            self.change_holding(&account, now, |_| ());
        }
    }

    /// What has been used since the last call.
    pub fn take_totals(&mut self, now: Time) -> Totals {
        self.catch_up(now);
        let oldest = first_of_days(KEPT_DAYS, now);
        self.by_queue.retain(|_, days| {
            *days = days.split_off(&oldest);
            !days.is_empty()
        });
        std::mem::take(&mut self.totals)
    }

    pub fn holdings(&self) -> Vec<Holding> {
        let holding = |(account, (amounts, _)): (&Account, &(Resources, Time))| Holding {
            account: account.clone(),
            resources: amounts.to_list(),
        };
        self.holdings.iter().map(holding).collect()
    }

    /// What has been used since the last `take_totals`, by account.
    pub fn untaken(&self, now: Time) -> BTreeMap<Account, Used> {
        let mut all = BTreeMap::<_, Used>::new();
        for ((_, account), used) in &self.totals.0 {
            all.entry(account.clone()).or_default().add(used);
        }
        for (account, (amounts, since)) in &self.holdings {
            let used = all.entry(account.clone()).or_default();
            used.hours.add_held(amounts, (now - *since).as_hours());
        }
        all
    }

    /// What a queue and the queues below it have used from the start of a day until now.
    pub fn used_by(&self, queue: &str, first_day: Time, now: Time) -> Hours {
        let mut hours = Hours::default();
        let from_queue = self.by_queue.range(SmolStr::from(queue)..);
        let below = from_queue
            .take_while(|(name, _)| name.starts_with(queue))
            .filter(|(name, _)| is_within(name, queue));
        for (_, of_day) in below.flat_map(|(_, days)| days.range(first_day..)) {
            hours.add(of_day, 1.0);
        }
        let held = self
            .holdings
            .iter()
            .filter(|(account, _)| is_within(&account.queue, queue));
        for (_, (amounts, since)) in held {
            hours.add_held(amounts, (now - first_day.max(*since)).as_hours());
        }
        hours
    }

    /// Takes up the stored history, and counts the time between it and the meter's own beginning. `unlisted` are the runs
    /// that ended in that time, as far as their wrappers still tell. Work that was deleted in it counts for all of it.
    pub fn restore(&mut self, stored: Option<&UsageSpec>, unlisted: &[Run]) {
        let found_running = std::mem::take(&mut self.found_running);
        let Some((stored, began)) = stored.zip(self.began) else {
            return;
        };
        let mut gap = stored.held_until(began);
        for (account, amounts, admitted) in found_running {
            if admitted > stored.at {
                gap.add_held(&account, &amounts, (admitted, began), 1.0);
            }
        }
        for run in unlisted {
            let (interval, factor) = if run.admitted > stored.at {
                ((run.admitted, run.ended), 1.0)
            } else {
                ((run.ended, began), -1.0)
            };
            gap.add_held(&run.account, &(&run.request).into(), interval, factor);
        }
        gap.0.retain(|_, used| {
            used.hours.0.retain(|_, hours| *hours > 0.0);
            !used.hours.0.is_empty()
        });
        for ((day, account), used) in stored.totals.0.iter().chain(&gap.0) {
            let hours = self.days_of(&account.queue).entry(*day).or_default();
            hours.add(&used.hours, 1.0);
        }
        self.totals.add(&gap);
    }
}

impl Metered {
    /// What the attempt that began at this time has used, if that is the booking's.
    fn used(&self, admitted: Time, until: Time) -> Option<Hours> {
        let (_, mut used) = self.attempt.clone().filter(|(own, _)| *own == admitted)?;
        used.add_held(&self.amounts, (until - self.since).as_hours());
        Some(used)
    }
}
