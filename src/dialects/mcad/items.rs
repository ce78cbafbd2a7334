//! GenericItems and the legacy Items as a wrapper's items.

use muster_api::{ItemSpec, Labels, MAX_ITEMS, OnMissing, Role, RuleSpec, Template, names};
use muster_workload::item::{Path, add_to_map, check_group_count, pod_templates};
use serde_json::{Value, json};

use super::demand;
use super::wire::{LegacyItem, PodResources, Resources, WRAPPER_LABEL};
use crate::error::{AtField, SpecError};

const NAMESPACE_LABEL: &str = "appwrapper.mcad.ibm.com/namespace";
const NAME_LABEL: &str = "resourceName";
pub const MAX_NAME: usize = 63;
/// Of all items, in MiB. `replicas` and inherited labels can make them far larger than their object.
const MAX_SIZE: usize = 8;

/// The objects that `translate` finds, in CEL. It must agree with `legacy_objects` on what a legacy item's kind is.
pub const TEMPLATES: &str = "\
    spec.resources.?GenericItems.orValue([]).filter(i, has(i.generictemplate)).map(i, i.generictemplate) \
    + spec.resources.?Items.orValue([]).map(i, i.?type.orValue('') == 'Pod' \
    ? dyn({'apiVersion': dyn('v1'), 'kind': dyn('Pod'), 'metadata': dyn((type(i.template.?template.orValue(null)) == map \
    ? i.template.template : i.template).?metadata.orValue(null))}) \
    : dyn({'apiVersion': dyn(i.template.?apiVersion.orValue(null) != null ? i.template.apiVersion \
    : i.?type.orValue('') in ['Deployment', 'StatefulSet', 'ReplicaSet'] ? 'apps/v1' \
    : i.?type.orValue('') == 'NetworkPolicy' ? 'networking.k8s.io/v1' : 'v1'), \
    'kind': dyn(i.template.?kind.orValue(null) != null ? i.template.kind : i.?type.orValue('')), \
    'metadata': dyn(i.template.?metadata.orValue(null)), 'spec': dyn(i.template.?spec.orValue(null))}))";

/// `namespace` is given if objects are to have MCAD 2's label for it.
pub fn translate(
    resources: &Resources,
    wrapper: &str,
    namespace: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<Vec<ItemSpec>, SpecError> {
    let (mut items, mut size) = (Vec::<ItemSpec>::new(), 0);
    let mut add = |at: &str, mut object: Value, completion: &str, declared: &[PodResources]| {
        if items.len() == MAX_ITEMS {
            return Err(SpecError::TooMany {
                what: "items",
                limit: MAX_ITEMS,
            });
        }
        if let Some(namespace) = namespace {
            add_to_map(
                &mut object,
                &["metadata", "labels"],
                &[(NAMESPACE_LABEL.into(), namespace.into())].into(),
            );
        }
        let mut item = item(object, wrapper, completion, declared, warnings).at(at)?;
        size += item
            .template
            .as_ref()
            .map_or(0, |template| template.text().len());
        if size > MAX_SIZE << 20 {
            return Err(SpecError::ItemsTooLarge {
                mebibytes: MAX_SIZE,
            });
        }
        if items.iter().any(|other| other.name == item.name) {
            item.name = names::shortened(&format!("{}-{}", item.name, items.len()));
        }
        items.push(item);
        Ok(())
    };
    for (index, legacy) in resources.items.iter().enumerate() {
        let at = format!("spec.resources.Items[{index}]");
        for object in legacy_objects(legacy, wrapper).at(format_args!("{at}.template"))? {
            add(&at, object, "", &[])?;
        }
    }
    for (index, generic) in resources.generic_items.iter().enumerate() {
        let at = format!("spec.resources.GenericItems[{index}]");
        let template = generic
            .generictemplate
            .as_ref()
            .ok_or_else(|| SpecError::Missing {
                path: at.clone(),
                field: "generictemplate",
            })?;
        let mut object = template.tree().at(format_args!("{at}.generictemplate"))?;
        let is_mcad1 = namespace.is_none();
        if is_mcad1 {
            drop_overridden_labels(&mut object);
        }
        add(
            &at,
            object,
            &generic.completionstatus,
            &generic.custompodresources,
        )?;
    }
    Ok(items)
}

fn legacy_objects(
    item: &LegacyItem,
    wrapper: &str,
) -> Result<Box<dyn Iterator<Item = Value>>, SpecError> {
    let mut object = item.template.tree()?;
    if item.r#type != "Pod" {
        let api_version = match item.r#type.as_str() {
            "Deployment" | "StatefulSet" | "ReplicaSet" => "apps/v1",
            "NetworkPolicy" => "networking.k8s.io/v1",
            _ => "v1",
        };
        for (key, default) in [("apiVersion", api_version), ("kind", &item.r#type)] {
            if object[key].is_null() {
                object[key] = default.into();
            }
        }
        return Ok(Box::new(std::iter::once(object)));
    }
    let name = object["metadata"]["name"]
        .as_str()
        .unwrap_or(wrapper)
        .to_owned();
    let pod = if object["template"].is_object() {
        object["template"].take()
    } else {
        object
    };
    let one = move |index| {
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"], "spec": pod["spec"]});
        if pod["metadata"].is_null() {
            pod["metadata"] = json!({});
        }
        add_to_map(
            &mut pod,
            &["metadata"],
            &[("name".into(), names::shortened(&format!("{name}-{index}")))].into(),
        );
        pod
    };
    Ok(Box::new((0..item.replicas.unwrap_or(1)).map(one)))
}

/// In MCAD 1, an object's labels replace those of its `spec.template`. One that the object's selector needs stays,
/// since the API server would refuse the object without it.
fn drop_overridden_labels(object: &mut Value) {
    let (own, selected) = (
        object["metadata"]["labels"].clone(),
        object["spec"]["selector"]["matchLabels"].clone(),
    );
    let has_pods = object["spec"]["template"]["spec"]["containers"].is_array();
    let labels = object
        .pointer_mut("/spec/template/metadata/labels")
        .and_then(Value::as_object_mut);
    if let Some(labels) = labels.filter(|_| has_pods) {
        let is_replaced =
            |key: &str| own[key].is_string() || [WRAPPER_LABEL, NAME_LABEL].contains(&key);
        labels.retain(|key, value| !is_replaced(key) || selected[key] == *value);
    }
}

/// Gives the object MCAD's labels, and its pod templates all of the object's labels that they lack.
fn label(object: &mut Value, wrapper: &str, name: &str) -> Result<(), SpecError> {
    let own: Labels = [
        (WRAPPER_LABEL, names::shortened(wrapper)),
        (NAME_LABEL, name.to_owned()),
    ]
    .into_iter()
    .filter(|(_, value)| !value.is_empty())
    .map(|(key, value)| (key.to_owned(), value))
    .collect();
    add_to_map(object, &["metadata", "labels"], &own);
    let labels: Labels =
        serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or(own);
    let templates = pod_templates(object);
    check_group_count(templates.len())?;
    for (path, _) in templates
        .into_iter()
        .filter(|(path, _)| *path != Path::default())
    {
        if let Some(pod) = path.get_mut(object) {
            let lacking = labels
                .iter()
                .filter(|(key, _)| pod["metadata"]["labels"][key].is_null());
            let lacking = lacking
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect();
            add_to_map(pod, &["metadata", "labels"], &lacking);
        }
    }
    Ok(())
}

fn item(
    mut object: Value,
    wrapper: &str,
    completion: &str,
    declared: &[PodResources],
    warnings: &mut Vec<String>,
) -> Result<ItemSpec, SpecError> {
    let name: String = object["metadata"]["name"]
        .as_str()
        .unwrap_or_default()
        .chars()
        .take(MAX_NAME)
        .collect();
    let name = name.trim_end_matches(['-', '.']);
    if !name.is_empty() {
        object["metadata"]["name"] = name.into();
    }
    label(&mut object, wrapper, name)?;
    let item_name = names::dns_label(&format!(
        "{}-{name}",
        object["kind"].as_str().unwrap_or_default()
    ));
    let (task_groups, difference) = demand::task_groups(&object, wrapper, declared)?;
    warnings.extend(difference.map(|words| format!("item {item_name:?}: {words}")));
    let item = ItemSpec {
        name: item_name,
        template: Some(Template::new(&object)),
        task_groups,
        ..ItemSpec::default()
    };

    let types = completion
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case("none"));
    let rules: Vec<_> = types
        .clone()
        .map(|name| RuleSpec {
            condition: Some(name.to_owned()),
            ..RuleSpec::default()
        })
        .collect();
    Ok(if rules.is_empty() {
        ItemSpec {
            role: Some(Role::Hold),
            fail_when: Some(Vec::new()),
            on_missing: OnMissing::Ignore,
            ..item
        }
    } else {
        let failure_completes = types
            .clone()
            .any(|name| name.eq_ignore_ascii_case("failed"));
        ItemSpec {
            role: Some(Role::Task),
            complete_when: Some(rules),
            fail_when: failure_completes.then(Vec::new),
            ..item
        }
    })
}
