//! A node's quota, in the names and amounts that pods use.

use muster_api::{ParseError, Quantity, ResourceList, is_extended};
use serde_json::Value;

use super::wire::{Amount, Child};

const GPU: &str = "nvidia.com/gpu";
/// All that MCAD counts, each with the word by which it knows it.
pub const COUNTED_BY_MCAD: [(&str, &str); 3] = [("cpu", "cpu"), ("memory", "memory"), ("gpu", GPU)];

/// Another vendor's device keeps its name: MCAD would limit NVIDIA's GPUs by a quota for `amd.com/gpu`.
fn resource_name(written: &str) -> &str {
    let lower = written.to_ascii_lowercase();
    let known = COUNTED_BY_MCAD
        .iter()
        .find(|(word, _)| lower.contains(word));
    known
        .filter(|_| !is_extended(written) || lower.ends_with(GPU))
        .map_or(written, |(_, name)| name)
}

fn quantity(Amount(amount): &Amount) -> Result<Quantity, ParseError> {
    let text = if let Value::String(text) = amount {
        text.clone()
    } else {
        amount.to_string()
    };
    // MCAD's first schema spelt kilo with a capital.
    let text = text
        .strip_suffix('K')
        .map_or(text.clone(), |number| format!("{number}k"));
    text.parse()
}

/// A node's quota. An amount that is invalid or given twice is reported in `faults`, and never makes the quota larger.
pub fn of(child: &Child, faults: &mut Vec<String>) -> ResourceList {
    let (mut quota, node) = (ResourceList::new(), &child.name);
    for (written, amount) in &child.quotas.requests {
        let amount = quantity(amount).unwrap_or_else(|cause| {
            faults.push(format!("{written} of node {node} counts as 0: {cause}"));
            Quantity::ZERO
        });
        let name = resource_name(written);
        let earlier = quota.get(name).copied();
        if earlier.is_some() {
            faults.push(format!(
                "node {node} has two quotas for {name}, of which the smaller applies"
            ));
        }
        quota.insert(name.to_owned(), amount.min(earlier.unwrap_or(amount)));
    }
    quota
}
