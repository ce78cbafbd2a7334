//! Reconciles `custompodresources` with the requests in an item's template. For each resource, the larger is booked.

use muster_api::{GroupKind, LabelSelector, Quantity, Resources, TaskGroupSpec, names};
use muster_workload::item::{
    AllowedKinds, Group, Source, check_resource_names, default_end_rules, infer, pod_templates,
    resolve_groups,
};
use serde_json::Value;

use super::wire::{PodResources, WRAPPER_LABEL};
use crate::error::SpecError;

fn group(name: String, count: u32, each: &Resources) -> TaskGroupSpec {
    TaskGroupSpec {
        name,
        min_member: Some(count),
        min_resource: each.to_list(),
        ..TaskGroupSpec::default()
    }
}

fn per_pod(declared: &PodResources) -> Resources {
    let mut each = Resources::from(&declared.limits);
    Resources::from(&declared.requests)
        .iter()
        .for_each(|(name, amount)| each.set(name, amount));
    each
}

/// The groups to declare for an object, and in words how its declaration differs from its template.
pub fn task_groups(
    object: &Value,
    wrapper: &str,
    declared: &[PodResources],
) -> Result<(Vec<TaskGroupSpec>, Option<String>), SpecError> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let kind = GroupKind::of(&text(&object["apiVersion"]), &text(&object["kind"]));
    if kind.kind == "SparkApplication" {
        let ignored = "custompodresources is ignored, since Muster works out a SparkApplication's pods itself";
        return Ok((Vec::new(), (!declared.is_empty()).then(|| ignored.into())));
    }
    let inferred = infer(&kind, &text(&object["metadata"]["name"]), object)?;
    let found = if inferred.is_some() {
        Vec::new()
    } else {
        pod_templates(object)
    };
    let at_path = |(index, (path, count)): (usize, &(_, u32))| TaskGroupSpec {
        path: Some(format!("{path}")),
        ..group(format!("pods-{index}"), *count, &Resources::default())
    };
    let mut specs: Vec<_> = found.iter().enumerate().map(at_path).collect();
    let groups = resolve_groups(
        inferred.unwrap_or_default(),
        &specs,
        object,
        &mut Vec::new(),
    )?;

    let lists = declared
        .iter()
        .flat_map(|pods| [&pods.requests, &pods.limits]);
    check_resource_names(lists.flat_map(|list| list.keys().map(String::as_str)))?;
    let declared = declared.iter().map(|pods| (pods.replicas, per_pod(pods)));
    let declared: Vec<_> = declared
        .filter(|(count, each)| *count > 0 && !each.is_empty())
        .collect();
    if declared.is_empty() {
        return Ok((specs, None));
    }
    if groups.is_empty() {
        // Of the kinds that are allowed by default, only those with an end can have pods that Muster cannot see.
        let podless =
            AllowedKinds::default().check(&kind).is_ok() && default_end_rules(&kind).is_none();
        let selector =
            (!podless).then(|| LabelSelector::of_label(WRAPPER_LABEL, &names::shortened(wrapper)));
        let one = |(index, (count, each)): (usize, &(u32, _))| TaskGroupSpec {
            selector: selector.clone(),
            ..group(format!("declared-{index}"), *count, each)
        };
        return Ok((declared.iter().enumerate().map(one).collect(), None));
    }
    let asked: Resources = groups
        .iter()
        .map(|group| group.template_request().times(group.min_member))
        .sum();
    let stated: Resources = declared
        .iter()
        .map(|(count, each)| each.times(*count))
        .sum();
    let surplus = stated.beyond(&asked);
    if !surplus.is_empty() {
        specs = groups.iter().map(restated).collect();
        if groups
            .iter()
            .map(|group| group.min_member)
            .eq(declared.iter().map(|(count, _)| *count))
        {
            for ((spec, group), (_, each)) in specs.iter_mut().zip(&groups).zip(&declared) {
                let asked = group.template_request();
                spec.min_resource = each
                    .to_list()
                    .into_iter()
                    .filter(|(name, amount)| *amount > asked.get(name))
                    .collect();
            }
        } else {
            specs.push(room(&surplus, &declared));
        }
    }
    let difference = format!(
        "custompodresources declares {stated}, but its template asks for {asked}; the larger is booked"
    );
    Ok((specs, (stated != asked).then_some(difference)))
}

/// A declaration that changes nothing about a group.
fn restated(group: &Group) -> TaskGroupSpec {
    let path = if let Source::Path(path) = &group.source {
        Some(path.to_string())
    } else {
        None
    };
    TaskGroupSpec {
        name: group.name.clone(),
        path,
        min_member: Some(group.min_member),
        ..TaskGroupSpec::default()
    }
}

/// Room for what is declared beyond the template, in pieces no larger than the declared pods.
fn room(surplus: &Resources, declared: &[(u32, Resources)]) -> TaskGroupSpec {
    let largest = |name| {
        declared
            .iter()
            .map(|(_, each)| each.get(name).milli())
            .max()
            .unwrap_or(0)
            .max(1)
    };
    let pieces = surplus
        .iter()
        .map(|(name, amount)| amount.milli().div_ceil(largest(name)))
        .max()
        .unwrap_or(1);
    let each = surplus
        .iter()
        .map(|(name, amount)| (name, Quantity::from_milli(amount.milli().div_ceil(pieces))))
        .collect();
    group(
        "declared".into(),
        pieces.try_into().unwrap_or(u32::MAX),
        &each,
    )
}
