//! The priority of work, which a class of its queue or a PriorityClass can give.

use muster_api::WrapperSpec;
use muster_dispatch::Queues;

use crate::cache::Cache;

/// The value of a class for work in a queue. `None` if neither the queue nor the cluster has the class.
pub fn of_class(class: &str, queue: &str, cache: &Cache, queues: &Queues) -> Option<i32> {
    let in_cluster = || Some(cache.priority_classes().get(class)?.value);
    let effective = queues.effective_spec(queue);
    let in_queue = effective.priority_classes.get(class).copied();
    in_queue.or_else(in_cluster)
}

/// A spec's own priority, or else that of its class.
pub fn of_spec(spec: &WrapperSpec, queue: &str, cache: &Cache, queues: &Queues) -> i32 {
    let class = spec.priority_class_name.as_deref();
    spec.priority
        .or_else(|| of_class(class?, queue, cache, queues))
        .unwrap_or(0)
}
