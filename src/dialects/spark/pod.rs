//! A pod being built from a user's template. Its Spark container is held apart, as nearly every step edits that.
//!
//! Every field that is edited has had its type checked, so indexing cannot panic. All others are kept unread.

use muster_api::{Labels, Template, TemplateError};
use muster_workload::item::add_to_map;
use serde_json::{Value, json};

use super::conf::Conf;
use super::{Problem, Role, Setting};

const POD_MAPS: [&str; 5] = [
    "/metadata",
    "/metadata/labels",
    "/metadata/annotations",
    "/spec",
    "/spec/nodeSelector",
];
const POD_LISTS: [&str; 4] = [
    "/spec/containers",
    "/spec/volumes",
    "/spec/imagePullSecrets",
    "/spec/schedulingGates",
];
const CONTAINER_MAPS: [&str; 4] = ["", "/resources", "/resources/requests", "/resources/limits"];
const CONTAINER_LISTS: [&str; 4] = ["/args", "/env", "/ports", "/volumeMounts"];

#[derive(Clone)]
pub struct Pod {
    /// Without the Spark container.
    pub rest: Value,
    pub container: Value,
}

fn check_types(
    object: &Value,
    role: Role,
    at: &str,
    maps: &[&str],
    lists: &[&str],
) -> Result<(), Problem> {
    let wrong = |paths: &[&str], is_right: fn(&Value) -> bool, wanted: &str| {
        let path = paths
            .iter()
            .find(|path| object.pointer(path).is_some_and(|field| !is_right(field)))?;
        let field = format!("{at}{path}")
            .trim_start_matches('/')
            .replace('/', ".");
        Some(Problem::new(
            Setting::Template(role),
            format!("{field} must be {wanted}"),
        ))
    };
    wrong(maps, Value::is_object, "a map")
        .or_else(|| wrong(lists, Value::is_array, "a list"))
        .map_or(Ok(()), Err)
}

pub fn push(list: &mut Value, element: Value) {
    match list {
        Value::Array(elements) => elements.push(element),
        absent => *absent = json!([element]),
    }
}

pub fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Pod {
    pub fn from_template(template: &Value, role: Role, conf: &mut Conf) -> Result<Self, Problem> {
        let refusal =
            |cause: TemplateError| Problem::new(Setting::Template(role), cause.to_string());
        let given = if template.is_null() {
            json!({})
        } else {
            Template::new(template).tree().map_err(refusal)?
        };
        check_types(&given, role, "", &POD_MAPS, &POD_LISTS)?;
        let mut rest = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {}, "spec": {}});
        for part in ["metadata", "spec"]
            .into_iter()
            .filter(|part| given[part].is_object())
        {
            rest[part] = given[part].clone();
        }
        if let Some(metadata) = rest["metadata"].as_object_mut() {
            metadata
                .retain(|key, _| !["name", "generateName", "namespace"].contains(&key.as_str()));
        }
        // Each Service of the namespace would add variables, and thousands of them stop a container from starting.
        if rest["spec"]["enableServiceLinks"].is_null() {
            rest["spec"]["enableServiceLinks"] = false.into();
        }

        let (key, default_name) = (
            role.key("podTemplateContainerName"),
            format!("spark-kubernetes-{role}"),
        );
        let mut containers = elements(&rest["spec"]["containers"]).to_vec();
        let named = conf.word(&key).map(|name| {
            containers
                .iter()
                .position(|container| container["name"] == name)
        });
        if named == Some(None) && !containers.is_empty() {
            conf.warn(
                &key,
                "the pod template has no such container, so Spark runs in its first",
            );
        }
        let position = named.flatten().unwrap_or(0);
        let mut container = if containers.is_empty() {
            json!({})
        } else {
            containers.remove(position)
        };
        let at = format!("spec/containers[{position}]");
        check_types(&container, role, &at, &CONTAINER_MAPS, &CONTAINER_LISTS)?;
        if container["name"].as_str().is_none_or(str::is_empty) {
            container["name"] = default_name.into();
        }
        rest["spec"]["containers"] = containers.into();
        Ok(Self { rest, container })
    }

    pub fn container_name(&self) -> &str {
        self.container["name"].as_str().unwrap_or_default()
    }

    pub fn spec(&mut self) -> &mut Value {
        &mut self.rest["spec"]
    }

    pub fn add_metadata(&mut self, labels: &Labels, annotations: &Labels) {
        add_to_map(&mut self.rest, &["metadata", "labels"], labels);
        add_to_map(&mut self.rest, &["metadata", "annotations"], annotations);
    }

    pub fn add_env(&mut self, name: &str, value: &str) {
        push(
            &mut self.container["env"],
            json!({"name": name, "value": value}),
        );
    }

    pub fn add_env_from(&mut self, name: &str, source: Value) {
        push(
            &mut self.container["env"],
            json!({"name": name, "valueFrom": source}),
        );
    }

    /// `source` is a volume and `mount` a volume mount, both without their name.
    pub fn add_volume(&mut self, name: &str, mut source: Value, mut mount: Value) {
        source["name"] = name.into();
        mount["name"] = name.into();
        push(&mut self.spec()["volumes"], source);
        push(&mut self.container["volumeMounts"], mount);
    }

    pub fn mount(&mut self, name: &str, source: Value, path: &str) {
        self.add_volume(name, source, json!({"mountPath": path}));
    }

    pub fn resource(&self, side: &str, name: &str) -> &Value {
        &self.container["resources"][side][name]
    }

    pub fn set_resource(&mut self, side: &str, name: &str, amount: String) {
        self.container["resources"][side][name] = amount.into();
    }

    /// The whole pod, with the Spark container last, where Spark puts it.
    pub fn finish(mut self) -> Value {
        push(&mut self.rest["spec"]["containers"], self.container);
        self.rest
    }

    /// The pod as a template for Spark, which takes the first container unless it is told otherwise.
    pub fn into_template(mut self) -> Value {
        if let Some(containers) = self.rest["spec"]["containers"].as_array_mut() {
            containers.insert(0, self.container);
        }
        self.rest
    }
}
