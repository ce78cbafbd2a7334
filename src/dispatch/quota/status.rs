//! A Queue's status.

use muster_api::{Condition, PODS, Quantity, QueueSpec, QueueStatus, Resources, Time};

use super::policy::Policy;
use super::queues::Queues;
use crate::model::parent;

impl Queues {
    /// Describes each setting of a queue that its other settings, or another queue's, rule out.
    fn contradictions(&self, name: &str, spec: &QueueSpec) -> Vec<String> {
        let mut found = self.aliases().conflicts(name, &spec.aliases);
        for (other, theirs) in self.specs_on_path(name) {
            let whose = if other == name {
                "its own".into()
            } else {
                format!("{other}'s")
            };
            for (field, list) in [("guaranteed", &spec.guaranteed), ("max", &spec.max)] {
                let above = list.iter().filter_map(|(resource, amount)| {
                    Some((
                        resource,
                        amount,
                        theirs.max.get(resource).filter(|max| amount > max)?,
                    ))
                });
                found.extend(above.map(|(resource, amount, max)| {
                    format!("{field} {resource} {amount} is above {whose} max of {max}")
                }));
            }
            let clashing = spec.node_selector.iter().filter_map(|(key, value)| {
                Some((
                    key,
                    value,
                    theirs.node_selector.get(key).filter(|v| *v != value)?,
                ))
            });
            found.extend(clashing.map(|(key, value, wins)| {
                format!("nodeSelector {key}={value} gives way to {whose} {key}={wins}")
            }));
            if let Some((ours, cap)) = spec
                .max_priority
                .zip(theirs.max_priority)
                .filter(|(ours, cap)| ours > cap)
            {
                found.push(format!("maxPriority {ours} is above {whose} {cap}"));
            }
        }
        // When children are guaranteed too much together, each of them gets the warning, and so does their parent.
        for owner in [
            Some(name),
            parent(name).filter(|_| !spec.guaranteed.is_empty()),
        ]
        .into_iter()
        .flatten()
        {
            let Some((id, theirs)) = self.tree().id(owner).zip(self.valid_spec(owner)) else {
                continue;
            };
            let unnamed = (!theirs.guaranteed.is_empty() && parent(owner).is_some())
                .then_some(&Quantity::ZERO);
            for (resource, promised) in self.guarantees().asked_by_children(id).iter() {
                let limit = theirs
                    .guaranteed
                    .get(resource)
                    .or(unnamed)
                    .map(|amount| ("guarantee", amount))
                    .or(theirs.max.get(resource).map(|max| ("max", max)));
                if let Some((field, limit)) = limit.filter(|(_, limit)| promised > **limit) {
                    found.push(format!("the children of {owner} are guaranteed {resource} {promised} together, more than its {field} of {limit}, so theirs are scaled down"));
                }
            }
        }
        found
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
        let usage = &account.usage;
        let excess: Resources = spec
            .max
            .iter()
            .map(|(resource, max)| (resource, usage.get(resource).minus(*max)))
            .collect();
        let limited = spec
            .max
            .iter()
            .map(|(resource, max)| format!("{resource} {}/{max}", usage.get(resource)));
        let summary = if spec.max.is_empty() {
            usage.without(PODS).to_string()
        } else {
            Vec::from_iter(limited).join(", ")
        };

        let ready = match self.check_open(name) {
            Ok(()) => Condition::new("Ready", true, "Open", ""),
            Err(why) => Condition::new("Ready", false, why.reason, &why.message),
        };
        let within = if excess.is_empty() {
            Condition::new("WithinMax", true, "WithinMax", "")
        } else {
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
        let (tree, guarantees, id) = (self.tree(), self.guarantees(), self.tree().id(name));
        let counted = id
            .and_then(|id| tree.parent(id))
            .map(|parent| guarantees.of_children(parent));
        let covered = id.map(|id| {
            guarantees
                .of(id)
                .beyond(&guarantees.idle_on_other_nodes(tree, id, id))
        });
        let borrowed = usage.beyond(&covered.unwrap_or_default());
        let borrowed = borrowed.iter().filter(|(resource, _)| {
            counted.is_some_and(|counted| !counted.get(resource).is_zero())
        });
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
            borrowed: borrowed.collect::<Resources>().to_list(),
            fair_share: fair_share.collect::<Resources>().to_list(),
            recent_usage: self.shares().recent_usage(name),
            flavors: Vec::new(),
            state: self.effective_spec(name).state.0,
            usage: usage.to_list(),
            excess: excess.to_list(),
            summary,
            running: account.running,
            pending: account.pending,
            warnings: spec
                .policy
                .iter()
                .flat_map(|own| Policy::from_spec(own).1)
                .chain(contradictions)
                .collect(),
            conditions: Condition::dated(
                vec![ready, within, consistent],
                &previous.conditions,
                generation,
                now,
            ),
            observed_generation: generation,
        }
    }
}
