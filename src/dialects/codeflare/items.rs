//! Components as a wrapper's items.

use muster_api::{ItemSpec, Labels, Role, TaskGroupSpec, Template, names};
use muster_workload::item::{
    Source, add_to_list, add_to_map, default_end_rules, infer, resolve_groups,
};
use serde_json::{Value, json};

use super::health::Settings;
use super::pod_sets::{self, is_standard, kind_of, path_of};
use super::wire::{Component, MAX_POD_SETS, PodSet, PodSetInfo};
use crate::error::{AtField, SpecError};

pub const WRAPPER_LABEL: &str = "workload.codeflare.dev/appwrapper";

#[derive(Default)]
pub struct Items {
    pub items: Vec<ItemSpec>,
    /// How many pods must be up for all to count as started.
    pub pods: u32,
    pub warnings: Vec<String>,
    pod_sets: usize,
}

pub fn translate(
    components: &[Component],
    wrapper: &str,
    settings: &Settings,
) -> Result<Items, SpecError> {
    let mut all = Items::default();
    let label = Labels::from([(WRAPPER_LABEL.into(), names::shortened(wrapper))]);
    for (index, component) in components.iter().enumerate() {
        all.add(component, &label, settings)
            .at(format_args!("spec.components[{index}]"))?;
    }
    match all.pod_sets {
        0 => Err(SpecError::NoPodSet),
        1..=MAX_POD_SETS => Ok(all),
        count => Err(SpecError::TooManyPodSets {
            count,
            limit: MAX_POD_SETS,
        }),
    }
}

impl Items {
    fn add(
        &mut self,
        component: &Component,
        label: &Labels,
        settings: &Settings,
    ) -> Result<(), SpecError> {
        let index = self.items.len();
        let mut object = component.template.tree().at("template")?;
        let (kind, sets) = (
            kind_of(&object),
            pod_sets::resolve(&object, &component.pod_sets)?,
        );
        if !component.annotations.is_empty() {
            self.warnings
                .push(format!("spec.components[{index}].annotations is ignored"));
        }
        if component.pod_set_infos.len() > sets.len() {
            self.warnings.push(format!(
                "spec.components[{index}].podSetInfos beyond its pod sets are ignored"
            ));
        }
        if object["metadata"]["labels"][WRAPPER_LABEL].is_null() {
            add_to_map(&mut object, &["metadata", "labels"], label);
        }
        for (position, (set, info)) in sets.iter().zip(&component.pod_set_infos).enumerate() {
            if let Some(pod) = path_of(set)?.get_mut(&mut object) {
                merge(pod, info).at(format_args!("podSetInfos[{position}]"))?;
            }
        }

        // A SparkApplication books its own pods, so its pod sets are only for Kueue.
        let adds_groups = !is_standard(&kind) && kind.kind != "SparkApplication";
        let declared = component
            .pod_sets
            .iter()
            .enumerate()
            .filter(|_| adds_groups);
        let task_groups = declared.map(task_group).collect::<Result<Vec<_>, _>>()?;
        let inferred = infer(&kind, "", &object)?;
        // A component of an unknown kind has no rule for completion, so it ends when its pods do.
        let role = (inferred.is_none() && default_end_rules(&kind).is_none() && !sets.is_empty())
            .then_some(Role::Hold);
        for group in resolve_groups(
            inferred.unwrap_or_default(),
            &task_groups,
            &object,
            &mut Vec::new(),
        )? {
            self.pods = self.pods.saturating_add(group.expected);
            if let Source::Path(path) = &group.source
                && let Some(pod) = path.get_mut(&mut object)
            {
                add_to_map(pod, &["metadata", "labels"], label);
                settings.avoid_unhealthy_nodes(pod, &group.template_request());
            }
        }
        self.pod_sets += sets.len();
        let (name, template) = (
            names::dns_label(&format!("{}-{index}", kind.kind)),
            Some(Template::new(&object)),
        );
        self.items.push(ItemSpec {
            name,
            template,
            role,
            task_groups,
            ..ItemSpec::default()
        });
        Ok(())
    }
}

fn task_group((position, set): (usize, &PodSet)) -> Result<TaskGroupSpec, SpecError> {
    let (name, path) = (format!("pods-{position}"), Some(path_of(set)?.to_string()));
    Ok(TaskGroupSpec {
        name,
        path,
        min_member: Some(set.count()),
        ..TaskGroupSpec::default()
    })
}

fn merge(pod: &mut Value, info: &PodSetInfo) -> Result<(), SpecError> {
    for (parent, field, entries) in [
        ("metadata", "annotations", &info.annotations),
        ("metadata", "labels", &info.labels),
        ("spec", "nodeSelector", &info.node_selector),
    ] {
        for (key, value) in entries {
            let own = &pod[parent][field][key];
            if !own.is_null() && own != value {
                let (key, value, own) = (key.clone(), value.clone(), own.clone().into());
                return Err(SpecError::PodSetInfoConflict {
                    field,
                    key,
                    value,
                    own,
                });
            }
        }
        add_to_map(pod, &[parent, field], entries);
    }
    info.tolerations
        .iter()
        .for_each(|toleration| add_to_list(pod, "spec", "tolerations", json!(toleration)));
    info.scheduling_gates
        .iter()
        .for_each(|gate| add_to_list(pod, "spec", "schedulingGates", json!(gate)));
    Ok(())
}
