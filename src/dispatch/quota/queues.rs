//! The queue tree with its guarantees and fair shares. Every change goes through here, so that the three stay in step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::{PerUser, Quantity, QueueSpec, RecentUsage, Resources, Time};
use muster_workload::view::Node;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::aliases::Aliases;
use super::effective_spec::EffectiveQueueSpec;
use super::fair_shares::FairShares;
use super::guarantees::Guarantees;
use super::lending::Lending;
use super::limits::{Need, Needs};
use super::tree::{Account, QueuePath, QueueTree, ReadQueueSpec};
use crate::model::{ChargedQueues, DEFAULT_QUEUE, QueueId, is_within, lineage, parent};

#[derive(Clone, Copy, Debug, Default)]
struct CachedShare {
    share: f64,
    is_above_ceiling: bool,
    /// The value of `Queues::version` when the unused part of the queue's guarantee last changed.
    usage_version: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Queues {
    tree: QueueTree,
    guarantees: Guarantees,
    shares: FairShares,
    /// By queue id. `refresh_shares` brings the shares up to date.
    cached: Vec<CachedShare>,
    /// The second for which the cached shares hold. `None` if all are out of date.
    shares_at: Option<Time>,
    /// The queues whose usage or spec has changed since `refresh_shares`.
    usage_changed: BTreeSet<SmolStr>,
    /// Counts changes of usage and of specs.
    version: u64,
    spec_version: u64,
    /// The queues whose status may be out of date.
    status_changed: BTreeSet<SmolStr>,
    /// Whether `status.fairShare` may be out of date for any queue that has work.
    fair_shares_changed: bool,
    /// The queues that have a namespace selector of their own.
    restricted: BTreeSet<SmolStr>,
    /// The queues that have `perUser`.
    limiting_users: BTreeSet<SmolStr>,
    aliases: Aliases,
    has_no_default_queue: bool,
    /// Until when each of these flavors is tried last.
    out_of_stock: BTreeMap<SmolStr, Time>,
}

impl Queues {
    /// Without the default queue, `root.default` exists only if it has a spec.
    pub fn new(has_default_queue: bool) -> Self {
        Self {
            has_no_default_queue: !has_default_queue,
            ..Self::default()
        }
    }

    /// Returns whether the spec has changed.
    pub fn set(&mut self, name: &str, spec: Option<ReadQueueSpec>) -> bool {
        if self.spec(name) == spec.as_ref() {
            return false;
        }
        let (id, guaranteed) = (self.tree.acquire(name), |queues: &Self| {
            queues.valid_spec(name).map(QueueSpec::charged_guarantee)
        });
        let before = guaranteed(self).unwrap_or_default();
        let aliases = |queues: &Self| {
            let spec = queues.valid_spec(name);
            spec.map_or(Vec::new(), |spec| spec.aliases.clone())
        };
        let old_aliases = aliases(self);
        self.tree.set_spec(id, spec);
        let sharing = self.aliases.replace(name, &old_aliases, &aliases(self));
        self.status_changed.extend(sharing);
        if self
            .valid_spec(name)
            .is_some_and(|spec| spec.namespace_selector != Default::default())
        {
            self.restricted.insert(name.into());
        } else {
            self.restricted.remove(name);
        }
        if self
            .valid_spec(name)
            .is_some_and(|spec| spec.per_user != PerUser::default())
        {
            self.limiting_users.insert(name.into());
        } else {
            self.limiting_users.remove(name);
        }
        let mut changed = self.guarantees.update(&self.tree, id);
        for id in changed.iter().copied().chain([id]) {
            let lendable = self.guarantees.lendable(id);
            self.guarantees.lending.update(&self.tree, id, &lendable);
        }
        changed.extend(self.tree.lineage(id).chain(self.tree.descendants(name)));
        self.usage_changed
            .extend(changed.iter().map(|id| self.tree.name(*id).clone()));
        // When siblings are guaranteed too much together, each of them says so in its status.
        if guaranteed(self).unwrap_or_default() != before {
            changed.extend(
                self.tree
                    .ids()
                    .filter(|id| parent(self.tree.name(*id)).is_some_and(|p| is_within(name, p))),
            );
        }
        self.status_changed
            .extend(changed.iter().map(|id| self.tree.name(*id).clone()));
        self.tree.release(id);
        self.version += 1;
        (self.spec_version, self.shares_at, self.fair_shares_changed) = (self.version, None, true);
        true
    }

    /// Until when a flavor is tried last. The time may have passed since the last cycle.
    pub fn out_of_stock_until(&self, flavor: &str) -> Option<Time> {
        self.out_of_stock.get(flavor).copied()
    }

    /// Returns whether that has changed anything.
    pub(crate) fn set_out_of_stock(&mut self, flavor: &str, until: Option<Time>) -> bool {
        let before = match until {
            Some(until) => self.out_of_stock.insert(flavor.into(), until),
            None => self.out_of_stock.remove(flavor),
        };
        let ids = self.tree.ids().take_while(|_| before != until);
        let listing = ids.filter(|id| self.tree.effective(*id).flavors.get(flavor).is_some());
        self.status_changed
            .extend(listing.map(|id| self.tree.name(id).clone()));
        // It changes the tiers of gangs.
        self.version += 1;
        self.spec_version = self.version;
        before != until
    }

    /// The flavor that is next to be back in stock, and when.
    pub(crate) fn next_back_in_stock(&self) -> Option<(&SmolStr, Time)> {
        let all = self
            .out_of_stock
            .iter()
            .map(|(flavor, until)| (flavor, *until));
        all.min_by_key(|(_, until)| *until)
    }

    pub(crate) fn tree(&self) -> &QueueTree {
        &self.tree
    }

    pub(crate) fn guarantees(&self) -> &Guarantees {
        &self.guarantees
    }

    pub(super) fn shares(&self) -> &FairShares {
        &self.shares
    }

    pub(super) fn restricted(&self) -> impl Iterator<Item = &SmolStr> {
        self.restricted.iter()
    }

    pub(crate) fn limits_users(&self) -> bool {
        !self.limiting_users.is_empty()
    }

    /// The limits for each user that apply to work in these queues, each with the queue that has it.
    pub(crate) fn user_limits<'a>(
        &'a self,
        queues: &'a ChargedQueues,
    ) -> impl Iterator<Item = (&'a str, &'a PerUser)> {
        let names = queues.with_ancestors().take_while(|_| self.limits_users());
        names
            .filter(|name| self.limiting_users.contains(*name))
            .filter_map(|name| Some((name, &self.valid_spec(name)?.per_user)))
    }

    pub fn aliases(&self) -> &Aliases {
        &self.aliases
    }

    pub fn spec(&self, name: &str) -> Option<&ReadQueueSpec> {
        self.tree.spec(self.tree.id(name)?)
    }

    pub fn valid_spec(&self, name: &str) -> Option<&QueueSpec> {
        self.spec(name)?.as_ref().ok()
    }

    pub fn effective_spec(&self, name: &str) -> Arc<EffectiveQueueSpec> {
        self.tree
            .nearest_entry(name)
            .map(|id| self.tree.effective(id).clone())
            .unwrap_or_default()
    }

    /// Whether a queue takes wrappers, or would if it were open.
    pub fn exists(&self, name: &str) -> bool {
        self.spec(name).is_some() || (name == DEFAULT_QUEUE && !self.has_no_default_queue)
    }

    /// The queues that exist, and their ancestors.
    pub fn names(&self) -> BTreeSet<&str> {
        let known = self.tree.ids().map(|id| self.tree.name(id).as_str());
        known
            .chain([DEFAULT_QUEUE])
            .filter(|name| self.exists(name))
            .flat_map(lineage)
            .collect()
    }

    pub fn account(&self, name: &str) -> &Account {
        static IDLE: Account = Account {
            usage: Resources::NONE,
            running: 0,
            pending: 0,
        };
        self.tree.id(name).map_or(&IDLE, |id| self.tree.account(id))
    }

    pub fn usage(&self, name: &str) -> &Resources {
        &self.account(name).usage
    }

    pub fn guarantee(&self, name: &str) -> &Resources {
        static NOTHING: Resources = Resources::NONE;
        self.tree
            .id(name)
            .map_or(&NOTHING, |id| self.guarantees.of(id))
    }

    /// What all ready nodes offer.
    pub fn capacity(&self) -> &Resources {
        self.shares.capacity()
    }

    /// Adds what a node offers to the capacity, or subtracts it.
    pub(crate) fn count_node(&mut self, node: &Node, change: fn(&mut Resources, &Resources)) {
        if node.ready {
            change(self.shares.capacity_mut(), &node.allocatable);
            self.guarantees.lending.count_node(node, change);
        }
        (self.shares_at, self.fair_shares_changed) = (None, true);
    }

    /// Must follow each change of a spec, because that can change which nodes a flavor has.
    pub(crate) fn count_nodes_of_flavors<'a>(&mut self, nodes: impl Iterator<Item = &'a Node>) {
        if self.guarantees.lending.update_flavors(&self.tree) {
            for node in nodes.filter(|node| node.ready) {
                self.guarantees.lending.count_node(node, Resources::add);
            }
        }
    }

    pub(crate) fn lending(&self) -> &Lending {
        &self.guarantees.lending
    }

    pub(super) fn lending_needs(&self, path: &QueuePath, request: &Resources) -> Vec<Need> {
        self.guarantees
            .lending
            .needs(&self.tree, path, request, self.capacity())
    }

    /// See `Lending::unlent`.
    pub(crate) fn unlent(
        &self,
        id: QueueId,
        user: QueueId,
        resource: &str,
    ) -> Option<(Quantity, Quantity)> {
        self.lending()
            .unlent(&self.tree, (id, user), resource, self.capacity())
    }

    /// What `request` asks of each `max` and lending limit on a path, and for a new wrapper of each `maxRunning`.
    pub(crate) fn needs(
        &self,
        path: &QueuePath,
        request: &Resources,
        is_new_wrapper: bool,
    ) -> Needs {
        let mut needs = self.tree.needs(path, request, is_new_wrapper);
        needs.extend(self.lending_needs(path, request));
        needs
    }

    pub(crate) fn acquire_path(&mut self, queues: &ChargedQueues) -> QueuePath {
        self.tree.acquire_path(queues)
    }

    pub(crate) fn release_path(&mut self, path: &QueuePath) {
        path.charged().iter().for_each(|id| self.tree.release(*id));
    }

    fn change_accounts(&mut self, path: &QueuePath, change: impl Fn(&mut Account)) {
        for id in path.iter() {
            let account = self.tree.account_mut(id);
            let was_idle = *account == Account::default();
            change(account);
            self.fair_shares_changed |= was_idle != (*account == Account::default());
            self.usage_changed.insert(self.tree.name(id).clone());
            self.status_changed.insert(self.tree.name(id).clone());
        }
    }

    pub(crate) fn count_pending(&mut self, path: &QueuePath, change: i32) {
        self.change_accounts(path, |account| {
            account.pending = account.pending.saturating_add_signed(change)
        });
    }

    /// Changes the usage, or the count of running wrappers, of each queue on a path.
    pub(crate) fn charge(&mut self, path: &QueuePath, change: impl Fn(&mut Account)) {
        // While a queue uses more than all of its guarantee, no work is within that, however its usage changes.
        let is_below = |queues: &Self, id| {
            let mut guaranteed = queues.guarantees.of(id).iter();
            guaranteed.any(|(resource, amount)| queues.tree.usage(id).get(resource) <= amount)
        };
        let was_below = SmallVec::<[bool; 8]>::from_iter(path.iter().map(|id| is_below(self, id)));
        self.change_accounts(path, change);
        self.guarantees.lending.follow_usage(&self.tree, path);
        self.version += 1;
        for (id, was_below) in path.iter().zip(was_below) {
            if !was_below && !is_below(self, id) {
                continue;
            }
            self.cached
                .resize(self.cached.len().max(id.0 + 1), CachedShare::default());
            self.cached[id.0].usage_version = self.version;
        }
    }

    /// The queues on a path that stay within their guarantee if the path is given `request`.
    pub(crate) fn entitled<'a>(
        &'a self,
        path: &'a QueuePath,
        request: &'a Resources,
    ) -> impl Iterator<Item = QueueId> {
        let is_over_budget = self.tree.effective(path.queue()).is_over_budget;
        path.iter()
            .take_while(move |_| !is_over_budget)
            .filter(|id| {
                self.guarantees
                    .admits(&self.tree, *id, path.queue(), request)
            })
    }

    /// A number that changes whenever `entitled` or `Guarantees::covers` may give another answer for work
    /// that is charged to this queue alone.
    pub(crate) fn entitlement_version(&self, queue: QueueId) -> u64 {
        let guaranteed = self
            .tree
            .lineage(queue)
            .filter(|id| self.tree.depth(*id) > 0);
        guaranteed
            .filter_map(|id| Some(self.cached.get(id.0)?.usage_version))
            .fold(self.spec_version, u64::max)
    }

    /// Takes up the history that an earlier controller left in a Queue's status.
    pub(crate) fn restore_recent_usage(&mut self, name: &str, stored: &RecentUsage) {
        self.shares.restore_recent_usage(name, stored);
        self.shares_at = None;
    }

    pub(crate) fn are_shares_fading(&self) -> bool {
        self.shares.are_fading()
    }

    /// Records usage in the histories, and brings `cached_share` up to date. Returns whether the share of a queue may
    /// have changed although its own usage has not.
    pub(crate) fn refresh_shares(&mut self, now: Time) -> bool {
        if self.usage_changed.is_empty() && self.shares_at == Some(now.whole_seconds()) {
            return false;
        }
        let names = std::mem::take(&mut self.usage_changed);
        names
            .iter()
            .for_each(|name| self.shares.record_usage(&self.tree, name, now));
        let mut outdated = Vec::from_iter(names.iter().filter_map(|name| self.tree.id(name)));
        let is_above_ceiling = |id: &QueueId| {
            self.cached
                .get(id.0)
                .is_some_and(|cached| cached.is_above_ceiling)
                || self.shares.is_above_ceiling(&self.tree, *id)
        };
        let has_faded = self.shares.are_fading() && self.shares_at != Some(now.whole_seconds());
        let are_all_outdated =
            self.shares_at.is_none() || has_faded || outdated.iter().any(is_above_ceiling);
        if are_all_outdated {
            outdated = self.tree.ids().collect();
        }
        for id in outdated {
            self.cached
                .resize(self.cached.len().max(id.0 + 1), CachedShare::default());
            self.cached[id.0].share = self.share(id, now);
            self.cached[id.0].is_above_ceiling = self.shares.is_above_ceiling(&self.tree, id);
        }
        self.shares_at = Some(now.whole_seconds());
        are_all_outdated
    }

    /// A queue's weighted share. Among siblings, the lowest goes first.
    pub(crate) fn share(&self, id: QueueId, now: Time) -> f64 {
        self.shares
            .weighted_share(&self.tree, &self.guarantees, id, now)
    }

    /// `share` as of the last `refresh_shares`.
    pub(crate) fn cached_share(&self, id: QueueId) -> f64 {
        self.cached.get(id.0).map_or(0.0, |cached| cached.share)
    }

    pub(crate) fn have_fair_shares_changed(&self) -> bool {
        self.fair_shares_changed
    }

    /// Marks the status of every queue with work as changed, if its fair share may have. That touches all queues, so it
    /// is done now and then, and not at each change.
    pub(crate) fn mark_fair_shares(&mut self) {
        if std::mem::take(&mut self.fair_shares_changed) {
            let active = self
                .tree
                .ids()
                .filter(|id| *self.tree.account(*id) != Account::default());
            self.status_changed
                .extend(active.map(|id| self.tree.name(id).clone()));
        }
    }

    pub fn has_changed_statuses(&self) -> bool {
        !self.status_changed.is_empty()
    }

    pub(crate) fn take_changed_statuses(&mut self) -> BTreeSet<SmolStr> {
        std::mem::take(&mut self.status_changed)
    }
}
