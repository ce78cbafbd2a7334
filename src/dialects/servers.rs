//! What the dialects of long-lived Spark servers share.

use muster_api::{
    ItemSpec, Labels, OnMissing, Reason, Restart, RestartPolicy, RestartRule, Role, Span, Template,
    WrapperSpec, names,
};
use muster_workload::item::add_to_map;
use muster_workload::lifecycle::without_refusal;
use muster_workload::view::Raw;
use serde_json::{Map, Value, json};

use crate::error::SpecError;
use crate::read::read_spec;
use crate::{Report, Translation, causes, edits};

/// The ends of an attempt in which an object could not be created.
pub const REFUSALS: [Reason; 2] = [Reason::ItemRefused, Reason::NameTaken];
/// A run this long sets the pause before a restart back to its first length.
pub const HEALTHY_RUN: Span = Span::seconds(600);
/// A server that runs and does not become ready is started again after this long.
pub const READY_TIMEOUT: Span = Span::seconds(600);

/// A server comes back after every end, with a pause that grows.
pub fn translation(items: Vec<ItemSpec>, warnings: Vec<String>) -> Translation {
    let restart = Restart {
        policy: RestartPolicy::Always,
        rules: vec![RestartRule {
            reasons: REFUSALS.into(),
            ..RestartRule::default()
        }],
        reset_after: Some(HEALTHY_RUN),
        ..Restart::default()
    };
    let spec = WrapperSpec {
        items,
        restart,
        ..WrapperSpec::default()
    };
    Translation {
        spec,
        warnings,
        obstacle: None,
    }
}

/// A hash of the whole spec. Empty blocks do not count, since clients add them whenever they update an object.
pub fn revision(object: &Raw) -> String {
    let mut spec = read_spec::<Map<String, Value>>(object).unwrap_or_default();
    spec.retain(|_, value| *value != json!({}));
    names::digest(&Value::Object(spec).to_string(), 16)
}

/// Whether Services can be named after an object, which leaves room for `most` characters of its name.
pub fn check_name(name: &str, most: usize) -> Result<(), SpecError> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_lowercase());
    if starts_well && name.len() <= most && names::dns_label(name) == name {
        Ok(())
    } else {
        Err(SpecError::InvalidServiceName(most).at("metadata.name"))
    }
}

/// The port that a setting names.
pub fn port(setting: Option<&str>, default: u16) -> Result<u16, SpecError> {
    let port = setting.map_or(Some(default), |text| text.trim().parse().ok());
    port.filter(|port| *port > 0).ok_or(SpecError::InvalidPort)
}

/// Fails if one of these parts of an embedded object is given and is no map.
pub fn check_maps(object: &Value, pointers: &[&str]) -> Result<(), SpecError> {
    let is_wrong = |pointer: &&&str| {
        object
            .pointer(pointer)
            .is_some_and(|part| !part.is_null() && !part.is_object())
    };
    match pointers
        .iter()
        .find(is_wrong)
        .map(|pointer| pointer.trim_start_matches('/'))
    {
        None => Ok(()),
        Some("") => Err(SpecError::NotAMap),
        Some(path) => Err(SpecError::NotAMap.at(path.replace('/', "."))),
    }
}

/// Adds the fields of `defaults` that a map lacks.
pub fn default_to(map: &mut Value, defaults: Value) {
    if let (Value::Object(own), Value::Object(defaults)) = (map, defaults) {
        for (key, value) in defaults {
            own.entry(key).or_insert(value);
        }
    }
}

/// Kubernetes takes a limit for a request that is missing.
pub fn has_requests(container: &Value) -> bool {
    ["requests", "limits"].iter().any(|side| {
        container["resources"][side]
            .as_object()
            .is_some_and(|own| !own.is_empty())
    })
}

/// An object with the labels, annotations and spec that a user has given for it.
pub fn object(
    (api_version, kind): (&str, &str),
    name: &str,
    labels: &Labels,
    metadata: &Value,
    spec: &Value,
) -> Value {
    let map = |given: &Value| Value::Object(given.as_object().cloned().unwrap_or_default());
    let metadata = json!({"name": name, "labels": map(&metadata["labels"]), "annotations": map(&metadata["annotations"])});
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": map(spec)});
    add_to_map(&mut object, &["metadata", "labels"], labels);
    object
}

/// Adds ports to a Service. Where the user has given one with the same name or number, only what that lacks is added.
pub fn add_ports(service: &mut Value, ports: impl IntoIterator<Item = Value>) {
    let mut all = service["spec"]["ports"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    for port in ports {
        match all
            .iter_mut()
            .find(|own| own["name"] == port["name"] || own["port"] == port["port"])
        {
            Some(own) => default_to(own, port),
            None => all.push(port),
        }
    }
    service["spec"]["ports"] = all.into();
}

/// An item without pods, which is created again if someone deletes it.
pub fn support_item(name: &str, object: &Value) -> ItemSpec {
    ItemSpec {
        name: name.into(),
        template: Some(Template::new(object)),
        role: Some(Role::Support),
        on_missing: OnMissing::Recreate,
        ..ItemSpec::default()
    }
}

/// How many of an item's pods serve.
pub fn ready_pods(report: &Report, item: &str) -> u32 {
    let seen = report
        .item(item)
        .filter(|_| report.record.state.is_active());
    let pods = seen.into_iter().flat_map(|(_, seen)| &seen.pods);
    pods.filter(|pod| pod.ready && pod.is_staying()).count() as u32
}

/// Why a server does not serve, and what else is wrong with it.
pub fn explanation(report: &Report, serves: bool) -> String {
    let record = report.record;
    causes::joined([
        edits::invalid_edit(record).cloned(),
        (!serves).then(|| without_refusal(&record.message).to_owned()),
        record
            .retry_at
            .map(|at| format!("it goes back in line at {at}")),
        causes::trouble(record),
        causes::refusal(report),
    ])
}
