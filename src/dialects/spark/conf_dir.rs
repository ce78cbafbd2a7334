//! The driver's conf directory: `spark.properties`, and the user's other files, which the driver passes on.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::conf::Conf;
use super::pod::Pod;
use super::version::{self, Release};
use super::{Application, Files, Problem, Setting, properties};

const PATH: &str = "/opt/spark/conf";
pub const VOLUME: &str = "spark-conf-volume-driver";
pub const PROPERTIES: &str = "spark.properties";
const DEFAULTS: &str = "spark-defaults.conf";

/// The settings of `spark-defaults.conf`.
pub fn defaults(files: &Files) -> Result<BTreeMap<String, String>, Problem> {
    let mut entries =
        properties::read(files.get(DEFAULTS).map_or("", String::as_str)).map_err(|line| {
            let message =
                format!("line {line} of {DEFAULTS} has a bad \\u escape; write a backslash as two");
            Problem::new(Setting::ConfFiles, message)
        })?;
    // Spark keeps line breaks at the ends, so that a value can be a line separator.
    for value in entries.values_mut() {
        *value = value
            .trim_matches(|c| c <= ' ' && c != '\n' && c != '\r')
            .to_owned();
    }
    Ok(entries)
}

/// The files that Spark copies neither to the driver nor from there to the executors.
pub fn is_left_out(name: &str) -> bool {
    let ends_with = |ends: &[&str]| ends.iter().any(|end| name.ends_with(end));
    ends_with(&[".template", ".gz", ".zip", ".jar", ".tar"])
        || (name.starts_with("spark") && ends_with(&["conf", "properties"]))
}

/// Mounts the directory in the driver, and returns its ConfigMap.
pub fn mount(app: &Application, pod: &mut Pod, conf: &mut Conf) -> Result<Value, Problem> {
    let mut files = Files::new();
    for (name, text) in app.conf_files.iter().filter(|(name, _)| *name != DEFAULTS) {
        if is_left_out(name) {
            let message = format!(
                "{name:.253} is left out, as spark-submit leaves out files with such names"
            );
            conf.warnings
                .push(Problem::new(Setting::ConfFiles, message));
        } else {
            files.insert(name.clone(), text.clone());
        }
    }
    let properties = properties::write(conf.entries());
    let others: usize = files.values().map(String::len).sum();
    let larger = if others > properties.len() {
        Setting::ConfFiles
    } else {
        Setting::Conf
    };
    files.insert(PROPERTIES.into(), properties);
    let items: Vec<_> = files
        .keys()
        .map(|name| json!({"key": name, "path": name, "mode": 0o644}))
        .collect();
    pod.mount(
        VOLUME,
        json!({"configMap": {"name": app.names.conf_map, "items": items}}),
        PATH,
    );
    pod.add_env("SPARK_CONF_DIR", PATH);
    Application::config_map(&app.names.conf_map, files, larger)
}

/// Mounts a finished driver's properties beside the image's own conf directory, which then stays in use.
pub fn keep_images_own(container: &mut Value, version: &str) {
    let folder = "/opt/spark/muster-conf";
    let (old, new) = (
        format!("{PATH}/{PROPERTIES}"),
        format!("{folder}/{PROPERTIES}"),
    );
    for mount in container["volumeMounts"]
        .as_array_mut()
        .into_iter()
        .flatten()
    {
        if mount["name"] == VOLUME {
            mount["mountPath"] = folder.into();
        }
    }
    if let Some(variables) = container["env"].as_array_mut() {
        variables.retain(|one| *one != json!({"name": "SPARK_CONF_DIR", "value": PATH}));
    }
    if let Some(arguments) = container["args"].as_array_mut()
        && let Some(at) = arguments.iter().position(|one| *one == old)
    {
        arguments[at] = new.into();
        if version::release(version, &mut Vec::new()).is_ok_and(|own| own >= Release::V4_0) {
            arguments.insert(at + 1, "--load-spark-defaults".into());
        }
    }
}
