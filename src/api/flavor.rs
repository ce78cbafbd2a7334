//! Flavors: the kinds of node that a queue offers, each with a quota of its own.
//!
//! Work in a flavor is charged twice: under each resource's name, and under `<resource>@<flavor>`. So limits, guarantees
//! and borrowing treat a flavor's quota like any other resource.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::item::DNS_LABEL;
use super::{Labels, Quantity, ResourceList, Resources, Time, Toleration, is_default};

pub const MAX_FLAVORS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Flavor {
    /// The flavor's name. Queues that list the same name mean the same flavor, and lend it to one another. If the queue's
    /// parent has flavors, the name must be one of theirs.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// Labels that Muster adds to the node selector of the pods that run in this flavor. If an ancestor's flavor of this
    /// name sets the same label, the ancestor's value wins.
    #[serde(default)]
    pub node_selector: Labels,
    /// Tolerations that Muster adds to the pods that run in this flavor.
    #[serde(default)]
    pub tolerations: Vec<Toleration>,
    /// The resources of this flavor that this queue and the queues below it can claim. It works like the queue's own
    /// `guaranteed`.
    #[serde(default)]
    pub guaranteed: ResourceList,
    /// The most that this queue and the queues below it may use of this flavor together.
    #[serde(default)]
    pub max: ResourceList,
    /// The most of this flavor's `guaranteed` that other queues may borrow. It works like the queue's own `lendingLimit`.
    #[serde(default)]
    pub lending_limit: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FlavorStatus {
    /// The flavor's name.
    pub name: String,
    /// The part of the queue's `usage` that is in this flavor.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: ResourceList,
    /// What the queue uses of this flavor beyond its guarantee. A resource counts only if the queue or one of its
    /// siblings has a guarantee for it in this flavor.
    #[serde(skip_serializing_if = "is_default")]
    pub borrowed: ResourceList,
    /// Until this time the flavor is tried last, because work that was admitted in it got no nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub out_of_stock_until: Option<Time>,
}

/// The name under which a resource is charged in a flavor.
pub fn flavored(resource: &str, flavor: &str) -> String {
    format!("{resource}@{flavor}")
}

/// The resource and the flavor of a name that `flavored` has made.
pub fn split_flavor(name: &str) -> Option<(&str, &str)> {
    name.split_once('@')
}

/// A resource's name for a message, such as "cpu" or "cpu in flavor spot".
pub fn describe_resource(name: &str) -> String {
    match split_flavor(name) {
        Some((resource, flavor)) => format!("{resource} in flavor {flavor}"),
        None => name.to_owned(),
    }
}

/// The same with an amount, such as "cpu 4" or "cpu 4 in flavor spot".
pub fn describe_amount(name: &str, amount: Quantity) -> String {
    match split_flavor(name) {
        Some((resource, flavor)) => format!("{resource} {amount} in flavor {flavor}"),
        None => format!("{name} {amount}"),
    }
}

impl Resources {
    /// What queues are charged for these amounts in a flavor.
    pub fn charged_in(mut self, flavor: Option<&str>) -> Self {
        if let Some(flavor) = flavor {
            let again = self
                .iter()
                .map(|(name, amount)| (flavored(name, flavor), amount));
            self.add(&again.collect());
        }
        self
    }

    /// The amounts of one flavor under their plain names, or with `None` the amounts that have plain names.
    pub fn of_flavor(&self, flavor: Option<&str>) -> Self {
        let plain = |(name, amount)| match split_flavor(name) {
            Some((resource, own)) => (Some(own) == flavor).then_some((resource, amount)),
            None => flavor.is_none().then_some((name, amount)),
        };
        self.iter().filter_map(plain).collect()
    }
}
