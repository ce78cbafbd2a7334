//! PodDisruptionBudgets. As in kube-scheduler they forbid no preemption, but victims that would break one come last.

use std::collections::{BTreeMap, BTreeSet};

use muster_workload::view::{DisruptionBudget, Pod, Uid};
use smol_str::SmolStr;

use super::ledger::Dispatcher;

/// By namespace and name.
pub type Budgets = BTreeMap<SmolStr, BTreeMap<SmolStr, DisruptionBudget>>;

impl Dispatcher {
    pub fn set_budget(&mut self, namespace: &SmolStr, name: &SmolStr, budget: Option<DisruptionBudget>) {
        let budgets = self.budgets.entry(namespace.clone()).or_default();
        match budget {
            Some(budget) => budgets.insert(name.clone(), budget),
            None => budgets.remove(name),
        };
        if budgets.is_empty() {
            self.budgets.remove(namespace);
        }
    }
}

/// What a series of victims has used of the budgets.
pub struct Spending<'a> {
    budgets: &'a Budgets,
    /// By namespace and budget.
    disrupted: BTreeMap<(&'a str, &'a str), BTreeSet<&'a Uid>>,
}

impl<'a> Spending<'a> {
    pub fn new(budgets: &'a Budgets) -> Self {
        Self { budgets, disrupted: BTreeMap::new() }
    }

    pub fn has_budgets(&self, namespace: &str) -> bool {
        self.budgets.contains_key(namespace)
    }

    /// Counts these pods as disrupted, unless that would break a budget. Returns whether it did.
    pub fn spend(&mut self, namespace: &'a str, pods: &[&'a Pod]) -> bool {
        let mut after = Vec::new();
        for (name, budget) in self.budgets.get(namespace).into_iter().flatten() {
            let id = (namespace, name.as_str());
            let mut disrupted = BTreeSet::from_iter(pods.iter().filter(|pod| budget.covers(pod)).map(|pod| &pod.uid));
            if !disrupted.is_empty() {
                disrupted.extend(self.disrupted.get(&id).into_iter().flatten());
                if disrupted.len() > budget.allowed {
                    return false;
                }
                after.push((id, disrupted));
            }
        }
        self.disrupted.extend(after);
        true
    }
}
