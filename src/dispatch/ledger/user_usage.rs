//! What one user holds in each queue that has `perUser`, and whether that leaves room for more.

use std::collections::BTreeMap;

use muster_api::{Reason, Resources, Why};
use smol_str::SmolStr;

use super::state::Ledger;
use crate::model::ChargedQueues;
use crate::quota::{Account, Queues, shortfalls};

pub struct UserUsage<'a> {
    queues: &'a Queues,
    user: &'a SmolStr,
    /// By the name of the queue that has the limits. A gang in line counts as pending, and as if it ran.
    accounts: BTreeMap<SmolStr, Account>,
}

impl<'a> UserUsage<'a> {
    /// As if the user had no work.
    pub fn idle(queues: &'a Queues, user: &'a SmolStr) -> Self {
        Self {
            queues,
            user,
            accounts: BTreeMap::new(),
        }
    }

    pub fn of(ledger: &'a Ledger, user: &'a SmolStr) -> Self {
        let mut usage = Self::idle(ledger.queues(), user);
        for booking in ledger.bookings().of_user(user) {
            usage.change(&booking.request.queues, |account| {
                account.usage.add(&booking.charged);
                account.running += u32::from(booking.summary.is_running);
            });
        }
        usage
    }

    fn change(&mut self, queues: &ChargedQueues, change: impl Fn(&mut Account)) {
        for (name, _) in self.queues.user_limits(queues) {
            change(self.accounts.entry(name.into()).or_default());
        }
    }

    pub fn add_in_line(&mut self, queues: &ChargedQueues, request: &Resources) {
        self.change(queues, |account| {
            account.usage.add(request);
            (account.running, account.pending) = (account.running + 1, account.pending + 1);
        });
    }

    /// Whether the user may have `request` more, and one more wrapper if it is a new one.
    pub fn check_room(
        &self,
        queues: &ChargedQueues,
        request: &Resources,
        is_new_wrapper: bool,
    ) -> Result<(), Why> {
        let idle = Account::default();
        for (name, limits) in self.queues.user_limits(queues) {
            let account = self.accounts.get(name).unwrap_or(&idle);
            let is_reached = |count| move |most: &u32| is_new_wrapper && count >= *most;
            let used = |resource: &str| account.usage.get(resource);
            let cause = if let Some(short) = shortfalls(&limits.max, request, used) {
                format!("perUser.max: {short}")
            } else if let Some(most) = limits.max_running.filter(is_reached(account.running)) {
                format!("perUser.maxRunning: {most} wrappers")
            } else if let Some(most) = limits.max_pending.filter(is_reached(account.pending)) {
                format!("perUser.maxPending: {most} wrappers in line")
            } else {
                continue;
            };
            let counted = if account.pending > 0 {
                ", counting their work that is ahead in line"
            } else {
                ""
            };
            let user = self.user;
            let message =
                format!("user {user} has reached a limit of queue {name}{counted}; {cause}");
            return Err(Why::new(Reason::UserLimitReached, message));
        }
        Ok(())
    }
}
