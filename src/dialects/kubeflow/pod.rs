//! The fields that Spark has no setting for, and that the original operator's webhook puts on each pod.
//!
//! They go into the executors' template before the submission, and onto the driver after it, so that the driver's
//! variables and containers follow Spark's own.

use muster_api::json::read_tree;
use muster_api::{Quantity, ReadError};
use muster_workload::item::add_to_map;
use muster_workload::resources::PodSpec;
use serde_json::{Map, Value, json};

use super::identity::suffixed;
use super::wire::{Embedded, RoleSpec, Spec};
use crate::error::{AtField, SpecError};
use crate::spark::Role;

/// Variables that Spark gives each executor, besides those that start with `SPARK_EXECUTOR_` or `SPARK_JAVA_OPT_`.
const SPARKS_VARIABLES: [&str; 6] = [
    "SPARK_USER",
    "SPARK_DRIVER_URL",
    "SPARK_APPLICATION_ID",
    "SPARK_CONF_DIR",
    "SPARK_LOCAL_DIRS",
    "SPARK_RESOURCE_PROFILE_ID",
];
const HADOOP_PATH: &str = "/etc/hadoop/conf";

pub fn container_name(role: Role) -> String {
    format!("spark-kubernetes-{role}")
}

/// A pod, or a pod template, with its Spark container held apart. Both are maps, so indexing them cannot panic.
pub struct Pod {
    metadata: Value,
    pub spec: Value,
    pub container: Value,
    position: usize,
}

pub fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Adds to the list `key` of a map. Something else in its place is left for the submission to refuse.
pub fn append(map: &mut Value, key: &str, element: Value) {
    if let Some(Value::Array(list)) = map
        .as_object_mut()
        .map(|map| map.entry(key).or_insert(json!([])))
    {
        list.push(element);
    }
}

fn values(list: &[Embedded]) -> Vec<Value> {
    list.iter().map(|each| each.0.clone()).collect()
}

/// Reads what decides a pod's size and place now, while an error can still name the manifest's field.
fn check(own: &RoleSpec, role: Role) -> Result<(), ReadError> {
    let parts = [
        ("sidecars", "containers", values(&own.sidecars).into()),
        (
            "initContainers",
            "initContainers",
            values(&own.init_containers).into(),
        ),
        (
            "tolerations",
            "tolerations",
            values(&own.tolerations).into(),
        ),
        (
            "affinity",
            "affinity",
            own.affinity
                .as_ref()
                .map_or(json!({}), |affinity| affinity.0.clone()),
        ),
    ];
    for (field, key, value) in parts
        .into_iter()
        .filter(|(.., value)| *value != json!([]) && *value != json!({}))
    {
        read_tree::<PodSpec>("", &json!({key: value})).map_err(|error| ReadError {
            path: format!("spec.{role}.{field}{}", error.path.trim_start_matches(key)),
            ..error
        })?;
    }
    match own
        .template
        .as_ref()
        .and_then(|template| template.0.get("spec"))
    {
        Some(spec) => read_tree::<PodSpec>(&format!("spec.{role}.template.spec"), spec).map(drop),
        None => Ok(()),
    }
}

impl Pod {
    /// The role's own template, in which Spark's container comes before any sidecar is added.
    pub fn template(own: &RoleSpec, role: Role) -> Result<Self, SpecError> {
        check(own, role).map_err(ReadError::without_value)?;
        let template = own
            .template
            .as_ref()
            .map_or(json!({}), |template| template.0.clone());
        Self::of(template, &container_name(role))
            .ok_or(SpecError::NotAPodTemplate)
            .at(format_args!("spec.{role}.template"))
    }

    /// Spark's container is the one of this name, else the first, else a new one.
    pub fn of(pod: Value, name: &str) -> Option<Self> {
        let Value::Object(mut pod) = pod else {
            return None;
        };
        let mut part = |key| Some(pod.remove(key).unwrap_or(json!({}))).filter(Value::is_object);
        let (metadata, mut spec) = (part("metadata")?, part("spec")?);
        if elements(&spec["containers"]).is_empty() {
            spec["containers"] = json!([{"name": name}]);
        }
        let position = elements(&spec["containers"])
            .iter()
            .position(|each| each["name"] == name)
            .unwrap_or(0);
        let container = Some(spec["containers"][position].take()).filter(Value::is_object)?;
        Some(Self {
            metadata,
            spec,
            container,
            position,
        })
    }

    pub fn finish(mut self) -> Value {
        self.spec["containers"][self.position] = self.container;
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": self.metadata, "spec": self.spec})
    }

    pub fn add_volume(&mut self, volume: Value) {
        if !elements(&self.spec["volumes"])
            .iter()
            .any(|other| other["name"] == volume["name"])
        {
            append(&mut self.spec, "volumes", volume);
        }
    }

    pub fn add_mount(&mut self, mount: Value) {
        let is_same = |other: &Value| {
            other["name"] == mount["name"] && other["mountPath"] == mount["mountPath"]
        };
        if !elements(&self.container["volumeMounts"])
            .iter()
            .any(is_same)
        {
            append(&mut self.container, "volumeMounts", mount);
        }
    }

    fn mount_config_map(&mut self, name: &str, volume: &str, path: &str) {
        self.add_volume(json!({"name": volume, "configMap": {"name": name}}));
        self.add_mount(json!({"name": volume, "mountPath": path, "readOnly": true}));
    }

    fn limits(&mut self) -> Option<&mut Map<String, Value>> {
        let resources = self
            .container
            .as_object_mut()?
            .entry("resources")
            .or_insert(json!({}));
        resources
            .as_object_mut()?
            .entry("limits")
            .or_insert(json!({}))
            .as_object_mut()
    }

    pub fn apply(&mut self, spec: &Spec, role: Role, warnings: &mut Vec<String>) {
        let own = spec.role(role);
        self.add_config_maps(spec, own);
        self.add_to_container(own);
        self.add_to_spec(own);
        match &own.gpu {
            Some(gpu) if gpu.name.is_empty() || gpu.quantity <= 0 => {
                warnings.push(format!(
                    "spec.{role}.gpu: it is ignored: it needs a name and a quantity above 0"
                ));
            }
            Some(gpu) => self.limits().into_iter().for_each(|limits| {
                limits.insert(gpu.name.clone(), gpu.quantity.to_string().into());
            }),
            None => {}
        }
        if role == Role::Executor {
            warnings.extend(
                own.env
                    .iter()
                    .enumerate()
                    .filter_map(|(index, variable)| shadowed(index, variable)),
            );
        }
    }

    fn add_config_maps(&mut self, spec: &Spec, own: &RoleSpec) {
        for map in &own.config_maps {
            self.mount_config_map(&map.name, &suffixed(&map.name, "vol"), &map.path);
        }
        // Its files are in Spark's conf directory too, but Java options often name them by this path.
        if !spec.spark_config_map.is_empty() {
            self.mount_config_map(
                &spec.spark_config_map,
                "spark-configmap-volume",
                "/etc/spark/conf",
            );
        }
        if !spec.hadoop_config_map.is_empty() {
            self.mount_config_map(
                &spec.hadoop_config_map,
                "hadoop-configmap-volume",
                HADOOP_PATH,
            );
            append(
                &mut self.container,
                "env",
                json!({"name": "HADOOP_CONF_DIR", "value": HADOOP_PATH}),
            );
        }
    }

    fn add_to_container(&mut self, own: &RoleSpec) {
        let container = &mut self.container;
        for (key, list) in [("env", &own.env), ("envFrom", &own.env_from)] {
            list.iter()
                .for_each(|element| append(container, key, element.0.clone()));
        }
        for port in &own.ports {
            let is_same = |other: &Value| {
                other["name"] == port.name && other["containerPort"] == port.container_port
            };
            if !elements(&container["ports"]).iter().any(is_same) {
                append(container, "ports", json!(port));
            }
        }
        for (key, value) in [
            ("securityContext", &own.security_context),
            ("lifecycle", &own.lifecycle),
        ] {
            value
                .iter()
                .for_each(|value| container[key] = value.0.clone());
        }
    }

    fn add_to_spec(&mut self, own: &RoleSpec) {
        let spec = &mut self.spec;
        let embedded = |value: &Option<Embedded>| value.as_ref().map(|value| value.0.clone());
        let word = |text: &Option<String>| {
            text.as_deref()
                .filter(|text| !text.is_empty())
                .map(Value::from)
        };
        let replaced = [
            ("affinity", embedded(&own.affinity)),
            ("securityContext", embedded(&own.pod_security_context)),
            ("dnsConfig", embedded(&own.dns_config)),
            ("schedulerName", word(&own.scheduler_name)),
            ("priorityClassName", word(&own.priority_class_name)),
            ("hostNetwork", own.host_network.then_some(true.into())),
            (
                "dnsPolicy",
                own.host_network.then_some("ClusterFirstWithHostNet".into()),
            ),
            (
                "shareProcessNamespace",
                own.share_process_namespace.then_some(true.into()),
            ),
            (
                "terminationGracePeriodSeconds",
                own.termination_grace_period_seconds.map(Value::from),
            ),
        ];
        for (key, value) in replaced {
            value.into_iter().for_each(|value| spec[key] = value);
        }
        // The API server refuses values that differ from those of the class.
        if let Some(fields) = spec
            .as_object_mut()
            .filter(|_| word(&own.priority_class_name).is_some())
        {
            fields.retain(|key, _| key != "priority" && key != "preemptionPolicy");
        }
        add_to_map(spec, &["nodeSelector"], &own.node_selector);
        for (key, list) in [
            ("tolerations", &own.tolerations),
            ("hostAliases", &own.host_aliases),
        ] {
            list.iter()
                .for_each(|element| append(spec, key, element.0.clone()));
        }
        for (key, containers) in [
            ("containers", &own.sidecars),
            ("initContainers", &own.init_containers),
        ] {
            for Embedded(new) in containers {
                if !elements(&spec[key])
                    .iter()
                    .any(|old| old["name"] == new["name"] && old["image"] == new["image"])
                {
                    append(spec, key, new.clone());
                }
            }
        }
    }

    /// For the driver, once Spark has sized it.
    pub fn raise_memory_limit(&mut self, text: &str) -> Result<(), SpecError> {
        let limit = memory_limit(text).ok_or(SpecError::InvalidMemoryLimit)?;
        let request = self.container["resources"]["requests"]["memory"]
            .as_str()
            .unwrap_or_default();
        if request
            .parse()
            .is_ok_and(|request: Quantity| limit < request)
        {
            return Err(SpecError::LimitBelowRequest {
                request: request.into(),
            });
        }
        if let Some(limits) = self.limits() {
            limits.insert("memory".into(), json!(limit));
        }
        Ok(())
    }
}

/// Spark's units, which are powers of 1024, or else a Kubernetes quantity.
fn memory_limit(text: &str) -> Option<Quantity> {
    let (number, unit) = text
        .trim()
        .split_at(text.trim().find(|c: char| c.is_alphabetic()).unwrap_or(0));
    match unit.to_ascii_uppercase().trim_end_matches('B') {
        letter @ ("K" | "M" | "G" | "T" | "P") => format!("{number}{letter}i").parse().ok(),
        _ => text.trim().parse().ok(),
    }
}

/// A warning if an executor's variable depends on coming after Spark's own.
fn shadowed(index: usize, variable: &Embedded) -> Option<String> {
    let is_sparks = |name: &str| {
        let of_executor = name.strip_prefix("SPARK_EXECUTOR_");
        SPARKS_VARIABLES.contains(&name)
            || name.starts_with("SPARK_JAVA_OPT_")
            || of_executor
                .is_some_and(|rest| ["CORES", "MEMORY", "ID", "POD_IP", "POD_NAME"].contains(&rest))
    };
    let value = variable.0["value"].as_str().unwrap_or_default();
    let mut references = value
        .split("$(")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once(')')?.0));
    let fault = match references.any(is_sparks) {
        _ if is_sparks(variable.name()) => "it cannot replace one of them",
        true => "it cannot refer to one of them",
        false => return None,
    };
    Some(format!(
        "spec.executor.env[{index}]: Spark puts its own variables last in an executor, so {fault}"
    ))
}
