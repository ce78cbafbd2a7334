//! Builds a wrapper's gang from its items, its queue's settings and its namespace's defaults.

use std::sync::Arc;

use muster_api::{WrapperStatus, names};
use muster_dispatch::{Gang, GangBuilder, Queues};
use muster_workload::item::ValidatedItems;

use super::entry::Entry;
use super::node_health;
use crate::cache::Cache;

pub fn with_builder<T>(
    entry: &Entry,
    cache: &Cache,
    queues: &Queues,
    work: impl FnOnce(&GangBuilder) -> T,
) -> T {
    work(&GangBuilder {
        namespace: &entry.owner.namespace,
        wrapper: &names::shortened(&entry.owner.name),
        queue: &queues.effective_spec(&entry.record.queue),
        defaults: cache.container_defaults(&entry.owner.namespace),
        priority_classes: cache.priority_classes(),
        runtime_classes: cache.runtime_classes(),
        devices: cache.devices(),
        topology: entry.spec.translation.spec.topology.as_ref(),
        plural: &|kind| cache.kinds().plural(kind),
    })
}

/// The gang with the sizes that `record` has booked.
pub fn build(
    entry: &Entry,
    validated: &ValidatedItems,
    record: &WrapperStatus,
    cache: &Cache,
    queues: &Queues,
) -> Arc<Gang> {
    let mut gang = with_builder(entry, cache, queues, |builder| {
        builder.gang(validated, record)
    });
    node_health::keep_gang_off(&entry.spec.translation.spec.leave_unhealthy, &mut gang);
    Arc::new(gang)
}

/// The gang of the attempt that is under way, or else of the next one.
pub fn cached(
    entry: &mut Entry,
    validated: &ValidatedItems,
    cache: &Cache,
    queues: &Queues,
) -> Arc<Gang> {
    let record = if entry.stored.state.is_active() {
        &entry.stored
    } else {
        &entry.record
    };
    let gang = entry
        .gang
        .clone()
        .unwrap_or_else(|| build(entry, validated, record, cache, queues));
    entry.gang.insert(gang).clone()
}

/// A gang as it runs in the record's flavor. If the queue has lost that flavor, the gang stays as it is.
pub fn in_flavor(gang: Arc<Gang>, record: &WrapperStatus, queues: &Queues) -> Arc<Gang> {
    let flavored = record.flavor.as_ref().and_then(|name| {
        let flavors = &queues.effective_spec(&record.queue).flavors;
        Some(Arc::new(flavors.apply(&gang, name)?.gang))
    });
    flavored.unwrap_or(gang)
}

/// The gang of the attempt that is under way, in its flavor.
pub fn admitted(
    entry: &mut Entry,
    validated: &ValidatedItems,
    cache: &Cache,
    queues: &Queues,
) -> Arc<Gang> {
    in_flavor(
        cached(entry, validated, cache, queues),
        &entry.record,
        queues,
    )
}

/// For a snapshot whose user could not read the nodes.
pub fn skip_node_fit(gang: &mut Gang) {
    for booking in gang.items.iter_mut().flat_map(|item| &mut item.groups) {
        Arc::make_mut(&mut booking.requirements).placed_by_backend = true;
    }
}
