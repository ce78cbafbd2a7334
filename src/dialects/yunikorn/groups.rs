//! An Application's task groups as a wrapper's, which take pods by the labels and annotations that YuniKorn reads.

use muster_api::{
    FirstMatch, LabelOrAnnotation, SELECTABLE_ANNOTATIONS, TaskGroupSpec, Template, WrapperStatus,
    names,
};
use muster_workload::item::MAX_GROUPS;
use muster_workload::view::Meta;
use serde_json::json;

use super::wire::{Spec, TaskGroup};
use crate::error::{AtField, SpecError};

/// The name of an Application's only item.
pub const ITEM: &str = "pods";
const APP_ID: &str = SELECTABLE_ANNOTATIONS[0];
const GROUP_NAME: &str = SELECTABLE_ANNOTATIONS[1];
/// The group of the pods that name none of the Application's.
const UNGROUPED: &str = "ungrouped";

pub fn application_id(meta: &Meta) -> String {
    format!("{}-{}", meta.namespace, meta.name)
}

fn label(key: &str) -> LabelOrAnnotation {
    LabelOrAnnotation {
        label: Some(key.into()),
        annotation: None,
    }
}

fn annotation(key: &str) -> LabelOrAnnotation {
    LabelOrAnnotation {
        label: None,
        annotation: Some(key.into()),
    }
}

/// The spellings are in the order in which YuniKorn tries them.
fn membership(id: &str, groups: &[&str], negate: bool) -> Vec<FirstMatch> {
    let of_application = vec![
        label(APP_ID),
        annotation(APP_ID),
        label("applicationId"),
        label("spark-app-selector"),
    ];
    let values = groups.iter().map(|name| (*name).to_owned()).collect();
    vec![
        FirstMatch {
            from: of_application,
            values: vec![id.to_owned()],
            negate: false,
        },
        FirstMatch {
            from: vec![annotation(GROUP_NAME), label(GROUP_NAME)],
            values,
            negate,
        },
    ]
}

fn count(at: &str, min_member: i64) -> Result<u32, SpecError> {
    let fits = i32::try_from(min_member)
        .ok()
        .and_then(|count| count.try_into().ok());
    fits.ok_or_else(|| SpecError::InvalidPodCount(min_member).at(format!("{at}.minMember")))
}

fn pod_template(at: &str, group: &TaskGroup) -> Result<Template, SpecError> {
    for (index, toleration) in group.tolerations.iter().enumerate() {
        let (at, operator, effect) = (
            format!("{at}.tolerations[{index}]"),
            &toleration.operator,
            &toleration.effect,
        );
        if !matches!(operator.as_str(), "" | "Equal" | "Exists") {
            return Err(SpecError::InvalidOperator(operator.clone()).at(format!("{at}.operator")));
        }
        if !matches!(
            effect.as_str(),
            "" | "NoSchedule" | "PreferNoSchedule" | "NoExecute"
        ) {
            let choices = "NoSchedule, PreferNoSchedule and NoExecute";
            return Err(SpecError::NotSupported {
                value: effect.clone(),
                choices,
            }
            .at(format!("{at}.effect")));
        }
    }
    let affinity = group.affinity.as_ref().map(Template::tree).transpose();
    let affinity = affinity.at(format_args!("{at}.affinity"))?;
    let spec = json!({"nodeSelector": group.node_selector, "tolerations": group.tolerations, "affinity": affinity});
    Ok(Template::new(
        &json!({"metadata": {"labels": group.labels}, "spec": spec}),
    ))
}

/// YuniKorn's names are any text, and a wrapper's are DNS labels.
fn own_name(name: &str, taken: &[TaskGroupSpec]) -> String {
    let plain = names::dns_label(name);
    if plain == UNGROUPED || taken.iter().any(|group| group.name == plain) {
        names::shortened(&format!("{plain}-{}", names::digest(name, 5)))
    } else {
        plain
    }
}

pub fn translate(
    spec: &Spec,
    id: &str,
    record: &WrapperStatus,
    warnings: &mut Vec<String>,
) -> Result<Vec<TaskGroupSpec>, SpecError> {
    if spec.task_groups.len() >= MAX_GROUPS {
        return Err(SpecError::TooMany {
            what: "task groups",
            limit: MAX_GROUPS - 1,
        });
    }
    if names::shortened(id) != id {
        warnings.push(format!(
            "its id is too long for a label, so pods can join only by the annotation {APP_ID}"
        ));
    }
    let (mut names, mut groups) = (Vec::new(), Vec::new());
    for (index, group) in spec.task_groups.iter().enumerate() {
        let at = format!("spec.taskGroups[{index}]");
        let name = group
            .name
            .iter()
            .chain(&group.group_name)
            .find(|name| !name.is_empty());
        let name = name
            .ok_or_else(|| SpecError::Missing {
                path: at.clone(),
                field: "name",
            })?
            .as_str();
        if names.contains(&name) {
            return Err(SpecError::DuplicateGroup(name.into()).at(at));
        }
        if group.group_name.as_ref().is_some_and(|other| other != name) {
            warnings.push(format!("{at}.groupName is ignored: name is set"));
        }
        if !group.annotations.is_empty() {
            warnings.push(format!(
                "{at}.annotations is ignored: there are no placeholder pods"
            ));
        }
        names.push(name);
        groups.push(TaskGroupSpec {
            name: own_name(name, &groups),
            match_first: membership(id, &[name], false),
            pod_template: Some(pod_template(&at, group)?),
            min_member: Some(count(&at, group.min_member.unwrap_or(1))?),
            min_resource: group.min_resource.clone(),
            ..TaskGroupSpec::default()
        });
    }
    // A group that was added after admission has no room, but its pods must still be charged.
    let is_booked = |group: &TaskGroupSpec| {
        !record.state.has_begun() || record.group(ITEM, &group.name).is_some()
    };
    let names: Vec<_> = names
        .into_iter()
        .zip(&groups)
        .filter(|(_, group)| is_booked(group))
        .map(|(name, _)| name)
        .collect();
    groups.push(TaskGroupSpec {
        name: UNGROUPED.into(),
        match_first: membership(id, &names, true),
        min_member: Some(count("spec", spec.min_member.unwrap_or(0))?),
        ..TaskGroupSpec::default()
    });
    Ok(groups)
}
