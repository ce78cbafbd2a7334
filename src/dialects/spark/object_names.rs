//! The names of a submission's objects, and Kubernetes' rules for names.

use muster_api::names;

#[derive(Clone, Debug, Default)]
pub struct Names {
    /// The driver pod, unless `spark.kubernetes.driver.pod.name` is set.
    pub driver: String,
    pub service: String,
    pub conf_map: String,
    pub template_map: String,
    pub hadoop_map: String,
    /// The driver's on-demand claims add `-0`, `-1` and so on.
    pub claims: String,
    pub network_policy: String,
}

impl Names {
    /// Valid names from any object's name, with the suffixes that Spark and the Apache operator use.
    pub fn with_prefix(prefix: &str) -> Self {
        let name = |suffix| names::shortened(&format!("{prefix}-{suffix}"));
        let mut service = name("driver-svc");
        // A Service's name, unlike the others, starts with a letter and has no dots.
        if !is_dns_label(&service) || !service.starts_with(|c: char| c.is_ascii_lowercase()) {
            service = format!("spark-{}-driver-svc", names::digest(prefix, 16));
        }
        Self {
            driver: name("driver"),
            service,
            conf_map: name("spark-drv-conf-map"),
            template_map: name("driver-podspec-conf-map"),
            hadoop_map: name("hadoop-config"),
            claims: name("driver-pvc"),
            network_policy: name("policy"),
        }
    }
}

fn is_word(text: &str, inner: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || inner.contains(c))
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, "-_."))
}

pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_object_name(text) && !text.contains('.')
}

pub fn is_object_name(text: &str) -> bool {
    text.len() <= 253
        && !text.contains(|c: char| c.is_ascii_uppercase())
        && text.split('.').all(|p| is_word(p, "-"))
}

/// `spark.app.name` as Spark writes it in a label.
pub fn app_name_label(name: &str) -> String {
    let mut label = String::new();
    for c in name.trim().to_lowercase().chars() {
        if c.is_ascii_alphanumeric() {
            label.push(c);
        } else if !label.ends_with('-') {
            label.push('-');
        }
    }
    label.truncate(63);
    label.trim_matches('-').to_owned()
}

/// A Spark version as the value of the label `spark-version`.
pub fn version_label(version: &str) -> String {
    if is_label_value(version) {
        version.to_owned()
    } else {
        names::dns_label(version)
    }
}
