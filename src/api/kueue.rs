//! Kueue's labels, annotations, gates and finalizer.

pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub const PRIORITY_CLASS_LABEL: &str = "kueue.x-k8s.io/priority-class";
pub const MAX_SECONDS_LABEL: &str = "kueue.x-k8s.io/max-exec-time-seconds";
/// A label, or in newer releases an annotation.
pub const GROUP: &str = "kueue.x-k8s.io/pod-group-name";
pub const GROUP_SIZE: &str = "kueue.x-k8s.io/pod-group-total-count";
pub const GATES: [&str; 2] = ["kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology"];
pub const FINALIZER: &str = "kueue.x-k8s.io/managed";
