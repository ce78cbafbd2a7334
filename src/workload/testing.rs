//! Helpers for unit tests, in this crate and in those that use it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use crate::item::ItemError;
use muster_api::testing::yaml;
use muster_api::{ItemSpec, WrapperSpec};

use crate::item::{AllowedKinds, Owner, ValidatedItems, ValidationContext};
use crate::view::Raw;

pub fn raw(text: &str) -> Raw {
    yaml(text)
}

pub fn owner() -> Owner {
    Owner {
        names: &WrapperSpec::NAMES,
        namespace: "team".into(),
        name: "train".into(),
        uid: "uid".into(),
    }
}

pub fn try_validate(items: &str) -> Result<ValidatedItems, ItemError> {
    let mut allowed = AllowedKinds::default();
    allowed
        .allow("Report.example.com".parse().unwrap())
        .unwrap();
    ValidatedItems::new(
        &yaml::<Vec<ItemSpec>>(items),
        &owner(),
        &ValidationContext {
            allowed: &allowed,
            own: &[],
            inner: &|_, _| None,
        },
    )
}

pub fn pod_template(requests: &str) -> String {
    format!("{{spec: {{containers: [{{name: main, resources: {{requests: {{{requests}}}}}}}]}}}}")
}

/// A Job of so many pods with these requests.
pub fn job(pods: u32, requests: &str) -> String {
    let spec = format!(
        "{{parallelism: {pods}, completions: {pods}, template: {}}}",
        pod_template(requests)
    );
    format!("{{apiVersion: batch/v1, kind: Job, spec: {spec}}}")
}
