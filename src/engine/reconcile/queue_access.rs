//! Whether a namespace may use a queue.

use muster_api::{Reason, Why};
use muster_dialects::subtree::is_of_tree;
use muster_dispatch::{Queues, queue_name};

use crate::cache::Cache;

/// The full name of a queue that a spec or an annotation names. A quota tree's queues are not below `root`.
pub fn full_queue_name(queue: &str) -> String {
    if is_of_tree(queue) {
        queue.to_owned()
    } else {
        queue_name(queue)
    }
}

/// Fails if the queue does not exist, or if it or an ancestor does not select the namespace.
pub fn check_access(
    namespace: &str,
    queue: &str,
    cache: &Cache,
    queues: &Queues,
) -> Result<(), Why> {
    let none = Default::default();
    queues.check_access(
        queue,
        namespace,
        cache
            .namespace(namespace)
            .map_or(&none, |known| &known.labels),
    )
}

/// Whether the queue or an ancestor does not select the namespace. A queue that does not exist excludes nobody.
pub fn is_excluded(namespace: &str, queue: &str, cache: &Cache, queues: &Queues) -> bool {
    check_access(namespace, queue, cache, queues)
        .is_err_and(|why| why.reason == Reason::NamespaceNotAllowed)
}
