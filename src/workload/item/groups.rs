//! An item's task groups: what is inferred from its template, overridden by what its author declares.

use std::sync::Arc;

use muster_api::{
    FirstMatch, LabelSelector, Labels, Resources, TaskGroupSpec, Template, TemplateFile, Topology,
    json,
};
use serde::Deserialize;
use serde_json::Value;

use super::error::ItemError;
use super::{
    InferredGroup, MAX_PODS, Path, Source, check_group_count, check_resource_names,
    node_name_to_affinity,
};
use crate::resources::{ContainerDefaults, EffectiveResources, PodSpec};
use crate::view::Pod;

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub name: String,
    pub source: Source,
    /// Tests that a pod must pass in addition to the selector.
    pub match_first: Vec<FirstMatch>,
    pub spec: Arc<PodSpec>,
    pub labels: Labels,
    pub min_member: u32,
    pub max_member: Option<u32>,
    /// How many pods must come up for the group to have started.
    pub expected: u32,
    /// How many exist before any pod of the item runs.
    pub at_once: u32,
    /// Whether Muster renders the template that the group's pods are made from, and so can add to it.
    pub is_rendered: bool,
    /// The declared `podTemplate`, for pods that something else creates.
    pub template: Option<Template>,
    pub template_file: Option<TemplateFile>,
    pub min_resource: Resources,
    pub topology: Option<Topology>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTemplate {
    metadata: Metadata,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: Labels,
    /// Read so that a wrong type is refused before anything is added to it.
    #[serde(rename = "annotations")]
    _annotations: Labels,
}

impl Group {
    /// What one pod asks for before the cluster adds anything.
    pub fn template_request(&self) -> Resources {
        EffectiveResources::of_template(&self.spec, &ContainerDefaults::default(), None).requests
    }

    pub fn resource_names(&self) -> impl Iterator<Item = &str> {
        let containers = self
            .spec
            .containers
            .iter()
            .chain(&self.spec.init_containers)
            .map(|c| &c.resources);
        let lists = containers
            .flat_map(|resources| [&resources.requests, &resources.limits])
            .chain([&self.spec.overhead]);
        lists
            .flat_map(|list| list.keys().map(String::as_str))
            .chain(self.min_resource.iter().map(|(name, _)| name))
    }

    /// Whether a pod that belongs to no wrapper can join.
    pub fn takes(&self, pod: &Pod) -> bool {
        matches!(&self.source, Source::Selector(selector) if selector.matches(&pod.info.labels))
            && self
                .match_first
                .iter()
                .all(|test| test.matches(&pod.info.labels, &pod.annotations))
    }

    fn new(name: &str, source: Source, object: &Value, shape: &Value) -> Result<Self, ItemError> {
        let template: PodTemplate = match &source {
            Source::Path(path) => {
                let template = path.get(object);
                if template["spec"]["containers"]
                    .as_array()
                    .is_none_or(Vec::is_empty)
                {
                    return Err(ItemError::NoContainer {
                        path: path.then("spec.containers").to_string(),
                    });
                }
                let maps = ["/metadata", "/spec/affinity", "/spec/affinity/nodeAffinity"];
                json::check_maps(&path.to_string(), template, &maps)?;
                let mut template = template.clone();
                node_name_to_affinity(&mut template);
                json::read_tree(&path.to_string(), &template)?
            }
            _ if shape.is_null() => PodTemplate::default(),
            _ => json::read_tree("podTemplate", shape)?,
        };
        let (name, spec, labels) = (
            name.to_owned(),
            Arc::new(template.spec),
            template.metadata.labels,
        );
        let group = Self {
            name,
            is_rendered: matches!(source, Source::Path(_)),
            source,
            spec,
            labels,
            ..Self::default()
        };
        check_resource_names(group.resource_names())?;
        Ok(group)
    }

    fn inferred(inferred: InferredGroup, object: &Value) -> Result<Self, ItemError> {
        let mut group = Self::new(&inferred.name, inferred.source, object, &inferred.shape)?;
        if !inferred.added.is_null() {
            let added: PodSpec =
                json::read_tree("what its controller adds to its pods", &inferred.added)?;
            let spec = Arc::make_mut(&mut group.spec);
            spec.containers.extend(added.containers);
            spec.init_containers.extend(added.init_containers);
            spec.volumes
                .retain(|own| added.volumes.iter().all(|other| other.name != own.name));
            spec.volumes.extend(added.volumes);
            check_resource_names(group.resource_names())?;
        }
        group.labels.extend(inferred.labels);
        group.min_member = inferred.count;
        group.expected = if inferred.at_start { inferred.count } else { 0 };
        group.at_once = inferred.at_once.min(group.expected);
        Ok(group)
    }

    fn declared(
        spec: &TaskGroupSpec,
        path: Option<Path>,
        object: &Value,
    ) -> Result<Self, ItemError> {
        let selector = spec
            .selector
            .clone()
            .or_else(|| (!spec.match_first.is_empty()).then(LabelSelector::default));
        let source = match (path, selector) {
            (Some(_), _) if object.is_null() => return Err(ItemError::PathWithoutTemplate),
            (Some(path), _) => Source::Path(path),
            (None, Some(selector))
                if selector == LabelSelector::default()
                    && spec.match_first.iter().all(|t| t.negate) =>
            {
                return Err(ItemError::EmptySelector);
            }
            (None, Some(selector)) => Source::Selector(selector),
            (None, None) if spec.min_resource.is_empty() && spec.pod_template.is_none() => {
                return Err(ItemError::UnknownGroup);
            }
            (None, None) => Source::BookingOnly,
        };
        let shape = spec
            .pod_template
            .as_ref()
            .map(|template| template.tree())
            .transpose();
        let shape = shape.map_err(ItemError::PodTemplate)?.unwrap_or_default();
        let min_member = spec.min_member.unwrap_or(1);
        let expected = if source == Source::BookingOnly {
            0
        } else {
            min_member
        };
        let (group, template_file) = (
            Self::new(&spec.name, source, object, &shape)?,
            spec.template_file.clone(),
        );
        let at_once = if group.is_rendered { min_member } else { 0 };
        let is_rendered = group.is_rendered || template_file.is_some();
        let (match_first, template) = (spec.match_first.clone(), spec.pod_template.clone());
        Ok(Self {
            min_member,
            expected,
            at_once,
            is_rendered,
            template,
            template_file,
            match_first,
            ..group
        })
    }

    pub fn check_slices(&self) -> Result<(), ItemError> {
        let pods = self.min_member;
        match self.topology.as_ref().and_then(|own| own.slice.as_ref()) {
            Some(slice) if slice.size == 0 || !pods.is_multiple_of(slice.size) => {
                Err(ItemError::UnevenSlices {
                    pods,
                    size: slice.size,
                })
            }
            Some(_) if self.max_member.is_some_and(|most| most > pods) => {
                Err(ItemError::ElasticSlices)
            }
            _ => Ok(()),
        }
    }

    fn overridden(mut self, spec: &TaskGroupSpec, warnings: &mut Vec<String>) -> Self {
        let name = &spec.name;
        let min_member = spec
            .min_member
            .unwrap_or(self.min_member)
            .min(spec.max_member.unwrap_or(u32::MAX));
        if min_member > self.min_member {
            let made = self.min_member;
            warnings.push(format!(
                "task group {name:?} books {min_member} pods, but its template makes {made} at once"
            ));
        }
        // The CRD refuses such a number. It can still come from Spark's maxExecutors, or from a stored wrapper.
        if let Some(asked) = spec.max_member.filter(|asked| *asked > MAX_PODS) {
            warnings.push(format!(
                "task group {name:?} runs at most {MAX_PODS} pods, which is the limit, not {asked}"
            ));
        }
        self.min_resource = (&spec.min_resource).into();
        let asked = self.template_request();
        for (resource, amount) in spec
            .min_resource
            .iter()
            .filter(|(resource, amount)| asked.get(resource) > **amount)
        {
            let asked = asked.get(resource);
            warnings.push(format!(
                "task group {name:?} books its template's {resource} {asked}, not minResource's {amount}"
            ));
        }
        Self {
            name: name.clone(),
            min_member,
            max_member: spec
                .max_member
                .or(self.max_member)
                .map(|most| most.min(MAX_PODS)),
            topology: spec.topology.clone(),
            expected: if spec.starts_later {
                0
            } else {
                self.expected.min(min_member)
            },
            ..self
        }
    }
}

/// `object` is the item's template, or null if it has none.
pub fn resolve(
    inferred: Vec<InferredGroup>,
    declared: &[TaskGroupSpec],
    object: &Value,
    warnings: &mut Vec<String>,
) -> Result<Vec<Group>, ItemError> {
    check_group_count(inferred.len())?;
    let found = inferred
        .into_iter()
        .map(|each| Group::inferred(each, object))
        .collect::<Result<_, _>>()?;
    merge(found, declared, object, warnings)
}

/// The groups that were found, overridden by those that are declared.
pub fn merge(
    mut rest: Vec<Group>,
    declared: &[TaskGroupSpec],
    object: &Value,
    warnings: &mut Vec<String>,
) -> Result<Vec<Group>, ItemError> {
    check_group_count(declared.len())?;
    let only_pair = rest.len() == 1 && declared.len() == 1;
    let mut groups = Vec::new();
    for spec in declared {
        let context = |cause: ItemError| cause.in_group(&spec.name);
        let path: Option<Path> = spec
            .path
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(context)?;
        if spec.template_file.is_some() && spec.selector.is_none() {
            return Err(context(ItemError::TemplateFileWithoutSelector));
        }
        let is_same = |group: &Group| match &path {
            Some(path) => group.source == Source::Path(path.clone()),
            None => {
                spec.selector.is_none()
                    && spec.match_first.is_empty()
                    && spec.pod_template.is_none()
                    && (only_pair || group.name == spec.name)
            }
        };
        let base = match rest.iter().position(is_same) {
            Some(index) => rest.remove(index),
            None => Group::declared(spec, path, object).map_err(context)?,
        };
        let group = base.overridden(spec, warnings);
        group.check_slices().map_err(context)?;
        groups.push(group);
    }
    groups.append(&mut rest);
    check_group_count(groups.len())?;
    for (index, group) in groups.iter().enumerate() {
        let same_path =
            |other: &Group| matches!(group.source, Source::Path(_)) && other.source == group.source;
        if let Some(other) = groups[..index]
            .iter()
            .find(|other| other.name == group.name || same_path(other))
        {
            return Err(ItemError::DuplicateGroup(
                other.name.clone(),
                group.name.clone(),
            ));
        }
    }
    groups.shrink_to_fit();
    Ok(groups)
}
