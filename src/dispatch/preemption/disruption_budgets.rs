//! PodDisruptionBudgets. As in kube-scheduler they forbid no preemption, but victims that would break one come last.

use std::collections::{BTreeMap, BTreeSet};

use muster_workload::view::Uid;

use crate::ledger::{Ledger, Victim};

/// The pods that a series of victims disrupts, by namespace and budget.
#[derive(Default)]
pub struct Disruptions<'a>(BTreeMap<(&'a str, &'a str), BTreeSet<&'a Uid>>);

impl<'a> Disruptions<'a> {
    /// Counts a victim's pods as disrupted, unless that would break a budget. Returns whether they were counted.
    pub fn try_add(
        &mut self,
        ledger: &'a Ledger,
        Victim {
            booking,
            pod: single,
        }: Victim<'a>,
    ) -> bool {
        let (namespace, mut after) = (booking.key.namespace.as_str(), Vec::new());
        for (name, budget) in ledger.disruption_budgets(namespace).into_iter().flatten() {
            let active = booking
                .request
                .pods()
                .filter(|pod| pod.is_ungated() && pod.deleted.is_none());
            let pods = active.filter(|pod| {
                single.is_none_or(|single| single.uid == pod.uid) && budget.covers(pod)
            });
            let (id, mut disrupted) = (
                (namespace, name.as_str()),
                BTreeSet::from_iter(pods.map(|pod| &pod.uid)),
            );
            if !disrupted.is_empty() {
                disrupted.extend(self.0.get(&id).into_iter().flatten());
                if disrupted.len() > budget.allowed {
                    return false;
                }
                after.push((id, disrupted));
            }
        }
        self.0.extend(after);
        true
    }
}
