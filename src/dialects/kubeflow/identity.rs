//! The ids, names and labels of one attempt. All follow from the object's identity, so a restart finds the same.

use muster_api::{Labels, names};
use muster_workload::view::Meta;

use crate::spark::Names;

pub const APP_NAME: &str = "sparkoperator.k8s.io/app-name";
const SUBMISSION_ID: &str = "sparkoperator.k8s.io/submission-id";
pub const LAUNCHED: &str = "sparkoperator.k8s.io/launched-by-spark-operator";
const MUTATED: &str = "sparkoperator.k8s.io/mutated-by-spark-operator";
const CREATED: &str = "sparkoperator.k8s.io/created-by-spark-operator";
const MAX_NAME: usize = 63;

pub struct Identity<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    /// 32 hexadecimal digits.
    digits: String,
}

/// Whether a label of the application goes on its pods. With one of the others, Kueue would queue the pod again, or
/// Argo CD or kubectl would prune it.
pub fn is_inherited(label: &str) -> bool {
    let prefixes = [
        "kueue.x-k8s.io/",
        "argocd.argoproj.io/",
        "applyset.kubernetes.io/",
        "muster.dev/",
    ];
    label != "app.kubernetes.io/instance"
        && !prefixes.iter().any(|prefix| label.starts_with(prefix))
}

/// `<name>-<suffix>`. If that is no DNS label, the name is cut and a hash of it goes between the two.
pub fn suffixed(name: &str, suffix: &str) -> String {
    if name.len() + 1 + suffix.len() <= MAX_NAME && !name.contains('.') {
        return format!("{name}-{suffix}");
    }
    let start: String = name
        .replace('.', "-")
        .chars()
        .take(MAX_NAME.saturating_sub(suffix.len() + 10))
        .collect();
    format!("{start}-{}-{suffix}", names::digest(name, 8))
}

impl<'a> Identity<'a> {
    pub fn new(meta: &'a Meta, attempt: u32) -> Self {
        let digits = names::digest(&format!("{}/{attempt}", meta.uid), 32);
        Self {
            name: &meta.name,
            namespace: &meta.namespace,
            digits,
        }
    }

    pub fn app_id(&self) -> String {
        format!("spark-{}", self.digits)
    }

    /// In the form of a UUID.
    pub fn submission_id(&self) -> String {
        [0..8, 8..12, 12..16, 16..20, 20..32]
            .map(|range| &self.digits[range])
            .join("-")
    }

    pub fn names(&self) -> Names {
        // Never shortened: Airflow works this name out for itself.
        Names {
            driver: format!("{}-driver", self.name),
            ..Names::with_prefix(self.name)
        }
    }

    fn labels(&self, flags: &[&str]) -> Labels {
        let own = [
            (APP_NAME, self.name.to_owned()),
            (SUBMISSION_ID, self.submission_id()),
        ];
        let flags = flags.iter().map(|flag| (*flag, "true".to_owned()));
        own.into_iter()
            .chain(flags)
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }

    pub fn pod_labels(&self, has_template: bool) -> Labels {
        self.labels(if has_template {
            &[LAUNCHED]
        } else {
            &[LAUNCHED, MUTATED]
        })
    }

    /// They lack `spark-app-selector`, by which a stopping driver deletes Services.
    pub fn object_labels(&self) -> Labels {
        self.labels(&[CREATED])
    }

    pub fn driver_selector(&self) -> Labels {
        [(APP_NAME, self.name), ("spark-role", "driver")]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into()
    }
}
