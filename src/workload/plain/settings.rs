//! The controller's flags that say which plain work is queued.

use std::collections::BTreeSet;

/// Namespaces whose names start with one of these belong to the cluster itself.
pub const SYSTEM_PREFIXES: [&str; 2] = ["kube-", "openshift-"];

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
}
