mod status;
mod translation;

use muster_workload::item::ValidatedItems;
use muster_workload::testing::{job, pod_template, raw};

use super::*;
use crate::error::SpecError;
use crate::testing::{first_spec, validate_items};

/// `JOB` stands for a Job of two pods, and `POD` for a pod template.
fn object(metadata: &str, components: &str) -> Raw {
    let components = components
        .replace("JOB", &job(2, "cpu: 1"))
        .replace("POD", &pod_template("cpu: 1"));
    raw(&format!(
        "{{metadata: {{name: aw, {metadata}}}, spec: {{components: {components}}}}}"
    ))
}

fn translate(metadata: &str, components: &str) -> Result<(Translation, ValidatedItems), SpecError> {
    let translation = first_spec(&Codeflare::default(), &object(metadata, components))?;
    let validated = validate_items(&Codeflare::default(), &translation)?;
    Ok((translation, validated))
}
