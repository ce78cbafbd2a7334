//! `spec.volumes`. A pod gets those that one of its containers mounts.

use serde_json::Value;

use super::conf::Conf;
use super::pod::{Pod, elements};
use super::wire::{Embedded, Spec};
use crate::error::SpecError;
use crate::spark::Role;

const SCRATCH: &str = "spark-local-dir-";

/// The types of volume that Spark has settings for, with their options.
const SPARKS_TYPES: [(&str, &[&str]); 4] = [
    ("emptyDir", &["medium", "sizeLimit"]),
    ("hostPath", &["path", "type"]),
    ("nfs", &["path", "server"]),
    ("persistentVolumeClaim", &["claimName"]),
];

/// Before the submission, which looks among the mounts for its scratch space.
pub fn apply(
    spec: &Spec,
    role: Role,
    pod: &mut Pod,
    conf: &mut Conf,
    warnings: &mut Vec<String>,
) -> Result<(), SpecError> {
    let own = spec.role(role);
    let named = |name: &str| {
        spec.volumes
            .iter()
            .enumerate()
            .find(|(_, volume)| volume.name() == name)
    };
    for (index, mount) in own.volume_mounts.iter().enumerate() {
        let (field, is_scratch) = (
            format!("spec.{role}.volumeMounts[{index}]"),
            mount.name().starts_with(SCRATCH),
        );
        match named(mount.name()) {
            None if is_scratch => return Err(SpecError::UnknownVolume.at(field)),
            None => warnings.push(format!(
                "{field}: it is ignored: spec.volumes has no volume of that name"
            )),
            Some((position, volume))
                if is_scratch && as_settings(role, &field, mount, position, volume, conf) => {}
            Some((_, volume)) => {
                pod.add_volume(volume.0.clone());
                pod.add_mount(mount.0.clone());
            }
        }
    }
    let others = own.sidecars.iter().chain(&own.init_containers);
    let mounts = others.flat_map(|container| elements(&container.0["volumeMounts"]));
    for (_, volume) in mounts.filter_map(|mount| named(mount["name"].as_str()?)) {
        let (start, end) = (
            role.key("volumes."),
            format!(".{}.mount.path", volume.name()),
        );
        if !conf
            .keys()
            .any(|key| key.starts_with(&start) && key.ends_with(&end))
        {
            pod.add_volume(volume.0.clone());
        }
    }
    Ok(())
}

/// Leaves a scratch volume to Spark, if it knows the type, so that `sparkConf` can add options and a claim can be made
/// on demand.
fn as_settings(
    role: Role,
    field: &str,
    mount: &Embedded,
    position: usize,
    volume: &Embedded,
    conf: &mut Conf,
) -> bool {
    let Some((kind, options)) = SPARKS_TYPES
        .iter()
        .find(|(kind, _)| volume.0[kind].is_object())
    else {
        return false;
    };
    let key = |rest: &str| role.key(&format!("volumes.{kind}.{}.{rest}", volume.name()));
    let text = |value: &Value| {
        (!value.is_null()).then(|| value.as_str().map_or(value.to_string(), str::to_owned))
    };
    for (name, rest) in [
        ("mountPath", "path"),
        ("subPath", "subPath"),
        ("subPathExpr", "subPathExpr"),
    ] {
        conf.set_if_given(
            &format!("{field}.{name}"),
            &key(&format!("mount.{rest}")),
            text(&mount.0[name]),
        );
    }
    let source = &volume.0[kind];
    let is_read_only = mount.0["readOnly"] == true || source["readOnly"] == true;
    conf.set_if_given(
        &format!("{field}.readOnly"),
        &key("mount.readOnly"),
        is_read_only.then_some(true),
    );
    for option in *options {
        let field = format!("spec.volumes[{position}].{kind}.{option}");
        conf.set_if_given(
            &field,
            &key(&format!("options.{option}")),
            text(&source[option]),
        );
    }
    true
}
