//! A Queue's status.

use std::collections::BTreeSet;

use muster_api::usage::{DAY, KEPT_DAYS};
use muster_api::{
    Budget, Condition, FlavorStatus, PODS, Quantity, QueueSpec, QueueStatus, Resources, Time,
    describe_amount, describe_resource, split_flavor,
};

use super::policy::Policy;
use super::queues::Queues;

impl Queues {
    /// What a queue uses beyond its guarantee, of the resources that it or a sibling is guaranteed.
    fn borrowed(&self, name: &str) -> Resources {
        let (tree, guarantees) = (self.tree(), self.guarantees());
        let Some((id, parent)) = tree.id(name).and_then(|id| Some((id, tree.parent(id)?))) else {
            return Resources::NONE;
        };
        let (usage, guarantee) = (tree.usage(id), guarantees.of(id));
        let beyond = usage.beyond(&guarantee.beyond(&guarantees.idle_for_others(tree, id, id)));
        let counted = beyond
            .iter()
            .filter(|(resource, _)| !guarantees.of_children(parent).get(resource).is_zero());
        let mut borrowed: Resources = counted
            .map(|(resource, amount)| {
                let is_given_by_flavor =
                    guarantee.get(resource).is_zero() && split_flavor(resource).is_none();
                (
                    resource,
                    if is_given_by_flavor {
                        guarantees.uncovered(id, usage, resource)
                    } else {
                        amount
                    },
                )
            })
            .collect();
        let in_flavors = borrowed
            .iter()
            .filter_map(|(name, amount)| Some((split_flavor(name)?.0, amount)));
        borrowed.raise_to(&in_flavors.collect());
        borrowed
    }

    /// The queue's own flavors, and then any other that it is charged in, such as one that only its children list.
    fn flavor_statuses(&self, name: &str, borrowed: &Resources, now: Time) -> Vec<FlavorStatus> {
        let (spec, usage) = (self.effective_spec(name), self.usage(name));
        let charged = usage
            .iter()
            .filter_map(|(name, _)| Some(split_flavor(name)?.1));
        let others =
            BTreeSet::from_iter(charged.filter(|flavor| spec.flavors.get(flavor).is_none()));
        let status = |flavor: &str| FlavorStatus {
            name: flavor.into(),
            usage: usage.of_flavor(Some(flavor)).to_list(),
            borrowed: borrowed.of_flavor(Some(flavor)).to_list(),
            out_of_stock_until: self.out_of_stock_until(flavor).filter(|until| *until > now),
        };
        let own = spec.flavors.iter().map(|flavor| flavor.name.as_str());
        own.chain(others).map(status).collect()
    }

    pub fn status(
        &self,
        name: &str,
        previous: &QueueStatus,
        generation: i64,
        now: Time,
    ) -> QueueStatus {
        let unread = QueueSpec::default();
        let spec = self
            .spec(name)
            .and_then(|spec| spec.as_ref().ok())
            .unwrap_or(&unread);
        let account = self.account(name);
        let (usage, max) = (account.usage.of_flavor(None), spec.charged_max());
        let above_max = max
            .iter()
            .map(|(resource, max)| (resource, account.usage.get(resource).minus(*max)));
        let above_max: Resources = above_max.collect();
        let limited = max.iter().map(|(resource, max)| {
            format!(
                "{} {}/{max}",
                describe_resource(resource),
                account.usage.get(resource)
            )
        });
        let summary = if max.is_empty() {
            usage.without(PODS).to_string()
        } else {
            Vec::from_iter(limited).join(", ")
        };

        let ready = match self.check_open(name) {
            Ok(()) => Condition::new("Ready", true, "Open", ""),
            Err(why) => Condition::new("Ready", false, why.reason, &why.message),
        };
        let within = if above_max.is_empty() {
            Condition::new("WithinMax", true, "WithinMax", "")
        } else {
            let parts = above_max
                .iter()
                .map(|(name, amount)| describe_amount(name, amount));
            let excess = Vec::from_iter(parts).join(", ");
            Condition::new(
                "WithinMax",
                false,
                "AboveMax",
                &format!("usage is above max by {excess}"),
            )
        };
        let contradictions = self.contradictions(name, spec);
        let word = if contradictions.is_empty() {
            "Consistent"
        } else {
            "Contradictory"
        };
        let consistent = Condition::new(
            "Consistent",
            contradictions.is_empty(),
            word,
            &contradictions.join("; "),
        );
        let budget = spec.budget.as_ref().map(|budget| {
            if !spec.is_over_budget {
                return Condition::new(Budget::CONDITION, true, "WithinBudget", "");
            }
            let days = budget.days();
            let message = format!("its budget for {days}d is used up, so its work only borrows");
            Condition::new(Budget::CONDITION, false, "BudgetUsedUp", &message)
        });
        let rounded = spec.budget.as_ref().and_then(|budget| {
            let days = budget.days();
            (DAY.times(days as u32) != budget.period).then(|| {
                format!(
                    "spec.budget.period counts as {days}d: a period has 1 to {KEPT_DAYS} whole days"
                )
            })
        });
        let (tree, guarantees, id) = (self.tree(), self.guarantees(), self.tree().id(name));
        let borrowed = self.borrowed(name);
        let has_work = account.running + account.pending > 0;
        let fair_share = id
            .filter(|_| has_work)
            .map(|id| self.shares().fair_share(tree, guarantees, id))
            .unwrap_or_default();
        // Nodes offer many resources, so status lists only CPU and those that the queue uses.
        let is_listed = |resource: &str| {
            resource != PODS && (resource == "cpu" || !usage.get(resource).is_zero())
        };
        let whole = |resource: &str, amount: Quantity| {
            if resource == "cpu" {
                amount
            } else {
                Quantity::from_milli(amount.milli() / 1000 * 1000)
            }
        };
        let fair_share = fair_share
            .iter()
            .filter(|(resource, _)| is_listed(resource))
            .map(|(resource, amount)| (resource, whole(resource, amount)));
        QueueStatus {
            borrowed: borrowed.of_flavor(None).to_list(),
            fair_share: fair_share.collect::<Resources>().to_list(),
            recent_usage: self.shares().recent_usage(name),
            flavors: self.flavor_statuses(name, &borrowed, now),
            state: self.effective_spec(name).state.0,
            usage: usage.to_list(),
            excess: above_max.of_flavor(None).to_list(),
            summary,
            running: account.running,
            pending: account.pending,
            warnings: spec
                .policy
                .iter()
                .flat_map(|own| Policy::from_spec(own).1)
                .chain(rounded)
                .chain(contradictions)
                .collect(),
            conditions: Condition::dated(
                [ready, within, consistent]
                    .into_iter()
                    .chain(budget)
                    .collect(),
                &previous.conditions,
                generation,
                now,
            ),
            observed_generation: generation,
        }
    }
}
