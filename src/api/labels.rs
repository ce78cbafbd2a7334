//! The labels, annotations, gate and finalizer that Muster reads and sets.

pub const WRAPPER: &str = "muster.dev/wrapper";
pub const WRAPPER_UID: &str = "muster.dev/wrapper-uid";
pub const ATTEMPT: &str = "muster.dev/attempt";
pub const ITEM: &str = "muster.dev/item";
pub const TASK_GROUP: &str = "muster.dev/task-group";
/// On a wrapper or a namespace it chooses the queue; on a pod it says which queue is charged.
pub const QUEUE: &str = "muster.dev/queue";
/// On a pod: the further queues that are charged, with commas between them.
pub const ADDITIONAL_QUEUES: &str = "muster.dev/additional-queues";
/// On a pod: the flavor that it is charged in.
pub const FLAVOR: &str = "muster.dev/flavor";
/// The flavors that work accepts, in order, with commas between them.
pub const FLAVORS: &str = "muster.dev/flavors";
pub const TOPOLOGY_KEY: &str = "muster.dev/topology-key";
pub const TOPOLOGY_MODE: &str = "muster.dev/topology-mode";
pub const SLICE_SIZE: &str = "muster.dev/topology-slice-size";
pub const SLICE_KEY: &str = "muster.dev/topology-slice-key";
pub const PRIORITY: &str = "muster.dev/priority";
pub const PRIORITY_CLASS: &str = "muster.dev/priority-class";
pub const PENDING_TIMEOUT: &str = "muster.dev/pending-timeout";
pub const START_TIMEOUT: &str = "muster.dev/start-timeout";
pub const RUN_TIMEOUT: &str = "muster.dev/run-timeout";
/// Does what `spec.suspend` does, for kinds that have no such field or give it another meaning.
pub const SUSPEND: &str = "muster.dev/suspend";
/// Lets an object run that was restored without its status.
pub const RUN_RESTORED: &str = "muster.dev/run-restored";
/// On a saved log: the pod that wrote it.
pub const POD: &str = "muster.dev/pod";
pub const SAVED_LOG_KEY: &str = "log";
/// An annotation on work: who submitted it. The admission policy lets nobody name another user.
pub const USER: &str = "muster.dev/user";
/// An annotation on the Wrapper of plain work: the image that its run times are learned for.
pub const IMAGE: &str = "muster.dev/image";
/// An annotation on the pods of an attempt that has been given notice: when they are evicted.
pub const EVICT_AT: &str = "muster.dev/evict-at";
/// An annotation that a job sets on one of its pods or on itself: when it last wrote a checkpoint.
pub const CHECKPOINTED_AT: &str = "muster.dev/checkpointed-at";

/// On bare pods: the name of the gang that they form.
pub const GROUP: &str = "muster.dev/group";
/// An annotation on each pod of such a gang: how many pods the gang has.
pub const GROUP_SIZE: &str = "muster.dev/group-size";
/// On a namespace, with any value but `false`: work without the label `QUEUE` is queued too.
pub const ENFORCE: &str = "muster.dev/enforce";
/// On a Wrapper that Muster made for plain work: the name of that work, shortened as `names::shortened` does.
pub const OBJECT: &str = "muster.dev/object";
/// The condition that says why plain work waits.
pub const ADMITTED: &str = "muster.dev/Admitted";

/// The reason of the condition DisruptionTarget on a pod that Muster preempts.
pub const PREEMPTION: &str = "PreemptionByMuster";
pub const GATE: &str = "muster.dev/admission";
/// On the Wrapper of a driver that `spark-submit` created: the application's page in the history server.
pub const HISTORY_URL: &str = "muster.dev/history-url";
pub const FINALIZER: &str = "muster.dev/result";

/// The annotations that keep Cluster Autoscaler and Karpenter from evicting a pod in order to remove its node.
pub const NO_SCALE_DOWN: [(&str, &str); 2] = [
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ("karpenter.sh/do-not-disrupt", "true"),
];
