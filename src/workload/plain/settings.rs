//! The controller's flags that say which plain work is queued, and the labels that are read under those flags.

use std::collections::BTreeSet;

use muster_api::{Labels, kueue, labels};

use crate::view::{Meta, Namespace};

/// Namespaces whose names start with one of these belong to the cluster itself.
pub const SYSTEM_PREFIXES: [&str; 2] = ["kube-", "openshift-"];

/// The labels or annotations of plain work that its Wrapper gets as annotations.
pub(super) const QUEUEING_KEYS: [&str; 13] = [
    labels::QUEUE,
    labels::CHECKPOINTED_AT,
    labels::PRIORITY,
    labels::PRIORITY_CLASS,
    labels::PENDING_TIMEOUT,
    labels::START_TIMEOUT,
    labels::RUN_TIMEOUT,
    labels::SUSPEND,
    labels::FLAVORS,
    labels::TOPOLOGY_KEY,
    labels::TOPOLOGY_MODE,
    labels::SLICE_SIZE,
    labels::SLICE_KEY,
];

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Whether Kueue's labels and annotations count as Muster's.
    pub kueue_labels: bool,
    pub exempt_namespaces: BTreeSet<String>,
}

impl Settings {
    /// Whether plain work in this namespace is never queued.
    pub fn is_exempt(&self, namespace: &str) -> bool {
        self.exempt_namespaces.contains(namespace)
            || SYSTEM_PREFIXES
                .iter()
                .any(|prefix| namespace.starts_with(prefix))
    }

    /// Whether an object asks for a queue by a label of its own.
    pub fn is_labelled(&self, meta: &Meta) -> bool {
        self.has_queue_label(&meta.labels)
    }

    pub fn has_queue_label(&self, own: &Labels) -> bool {
        own.contains_key(labels::QUEUE)
            || (self.kueue_labels && own.contains_key(kueue::QUEUE_LABEL))
    }

    pub fn is_enforced(namespace: &Namespace) -> bool {
        let value = namespace.labels.get(labels::ENFORCE);
        value.is_some_and(|value| value != "false")
    }

    fn kueue_value<'a>(&self, meta: &'a Meta, key: &str) -> Option<&'a str> {
        meta.label_or_annotation(key).filter(|_| self.kueue_labels)
    }

    /// The name of the gang that a pod belongs to.
    pub fn gang_name<'a>(&self, pod: &'a Meta) -> Option<&'a str> {
        let own = pod.labels.get(labels::GROUP).map(String::as_str);
        own.or_else(|| self.kueue_value(pod, kueue::GROUP))
            .filter(|name| !name.is_empty())
    }

    pub(super) fn gang_size<'a>(&self, pod: &'a Meta) -> Option<&'a str> {
        pod.label_or_annotation(labels::GROUP_SIZE)
            .or_else(|| self.kueue_value(pod, kueue::GROUP_SIZE))
    }

    /// What an object says about its queue, user, priority, timeouts and nodes, under Muster's keys.
    pub fn queueing(&self, meta: &Meta) -> Labels {
        let of_kueue = [
            (labels::QUEUE, kueue::QUEUE_LABEL, ""),
            (labels::PRIORITY_CLASS, kueue::PRIORITY_CLASS_LABEL, ""),
            (labels::RUN_TIMEOUT, kueue::MAX_SECONDS_LABEL, "s"),
        ];
        let of_kueue = of_kueue.into_iter().filter_map(|(key, theirs, unit)| {
            Some((key, format!("{}{unit}", self.kueue_value(meta, theirs)?)))
        });
        let own = QUEUEING_KEYS
            .into_iter()
            .filter_map(|key| Some((key, meta.label_or_annotation(key)?.to_owned())));
        // The admission policy checks only the annotation, so a label of that name must not count.
        let user = meta.annotations.get(labels::USER);
        let user = user.map(|user| (labels::USER, user.clone()));
        // A label such as `muster.dev/queue: ""` asks for the namespace's queue.
        of_kueue
            .chain(own)
            .chain(user)
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }
}
