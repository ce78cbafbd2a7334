//! A wrapper's items, validated together. What is wrong with a spec is found here, once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::{Existing, ItemSpec, ItemStatus, MAX_ITEMS, Role, TemplateFile};
use petgraph::graph::DiGraph;
use serde::de::IgnoredAny;

use super::error::ItemError;
use super::{Group, Item, MAX_PODS, Owner, ValidationContext, check_resource_names};

#[derive(Clone, Debug, Default)]
pub struct ValidatedItems {
    pub items: Vec<Item>,
    pub warnings: Vec<String>,
}

impl ValidatedItems {
    pub fn new(
        specs: &[ItemSpec],
        owner: &Owner,
        validation: &ValidationContext,
    ) -> Result<Self, ItemError> {
        if specs.len() > MAX_ITEMS {
            return Err(ItemError::TooManyItems {
                count: specs.len(),
                limit: MAX_ITEMS,
            });
        }
        let mut validated = Self {
            items: Vec::with_capacity(specs.len()),
            warnings: Vec::new(),
        };
        let followed = BTreeSet::from_iter(specs.iter().flat_map(|spec| &spec.after));
        for spec in specs {
            let (context, mut warnings) =
                (|cause: ItemError| cause.in_item(&spec.name), Vec::new());
            if spec.existing.is_some() && (specs.len() > 1 || spec.template.is_some()) {
                return Err(context(ItemError::InvalidExisting));
            }
            let mut item = Item::new(
                spec,
                followed.contains(&spec.name),
                owner,
                validation,
                &mut warnings,
            )
            .map_err(context)?;
            let position = |field, name: &String| {
                let found = specs.iter().position(|other| other.name == *name);
                found.ok_or_else(|| {
                    context(ItemError::UnknownItem {
                        field,
                        name: name.clone(),
                    })
                })
            };
            item.after = spec
                .after
                .iter()
                .map(|name| position("after", name))
                .collect::<Result<_, _>>()?;
            item.made_by = spec
                .made_by
                .as_ref()
                .map(|name| position("madeBy", name))
                .transpose()?;
            if item
                .made_by
                .is_some_and(|maker| spec.template.is_some() || specs[maker].template.is_none())
            {
                return Err(context(ItemError::InvalidMadeBy));
            }
            if item.optional && (item.role != Role::Support || item.makes_pods() || item.has_end())
            {
                return Err(context(ItemError::InvalidOptional));
            }
            validated.check_unique(&item).map_err(context)?;
            validated.items.push(item);
            validated.warnings.extend(
                warnings
                    .iter()
                    .map(|warning| format!("item {:?}: {warning}", spec.name)),
            );
        }
        validated.check_order()?;
        Self::check_size_of(validated.groups())?;
        validated.check_template_files()?;
        Ok(validated)
    }

    fn check_unique(&self, item: &Item) -> Result<(), ItemError> {
        for other in &self.items {
            if let (Some(ours), Some(theirs)) = (&item.target, &other.target)
                && (&ours.kind, &ours.name) == (&theirs.kind, &theirs.name)
            {
                let (item, kind, name) = (
                    other.name.clone(),
                    ours.kind.kind.clone(),
                    ours.name.clone(),
                );
                return Err(ItemError::DuplicateObject { item, kind, name });
            }
            if other.name == item.name {
                return Err(ItemError::DuplicateName);
            }
        }
        Ok(())
    }

    fn check_order(&self) -> Result<(), ItemError> {
        let mut edges = Vec::new();
        for (position, item) in self.items.iter().enumerate() {
            if let Some(endless) = item
                .after
                .iter()
                .map(|before| &self.items[*before])
                .find(|before| !before.has_end())
            {
                return Err(ItemError::AfterEndless(endless.name.clone()).in_item(&item.name));
            }
            edges.extend(
                item.after
                    .iter()
                    .map(|before| (*before as u32, position as u32)),
            );
        }
        let graph = DiGraph::<(), ()>::from_edges(edges);
        let is_cycle = |part: &Vec<_>| {
            part.len() > 1 || part.iter().any(|node| graph.contains_edge(*node, *node))
        };
        if let Some(cycle) = petgraph::algo::kosaraju_scc(&graph)
            .into_iter()
            .find(is_cycle)
        {
            let names: BTreeSet<_> = cycle
                .iter()
                .map(|node| format!("{:?}", self.items[node.index()].name))
                .collect();
            return Err(ItemError::Cycle(Vec::from_iter(names)));
        }
        Ok(())
    }

    /// Checks the limits that hold for all groups of a wrapper together.
    pub(crate) fn check_size_of<'a>(
        groups: impl Iterator<Item = &'a Group> + Clone,
    ) -> Result<(), ItemError> {
        let pods: u64 = groups
            .clone()
            .map(|group| u64::from(group.min_member))
            .sum();
        if pods > MAX_PODS.into() {
            return Err(ItemError::TooManyPods {
                count: pods,
                limit: MAX_PODS,
            });
        }
        check_resource_names(groups.flat_map(Group::resource_names))
    }

    fn check_template_files(&self) -> Result<(), ItemError> {
        let (mut objects, mut checked) = (BTreeMap::new(), BTreeSet::new());
        for (group, file) in self
            .groups()
            .filter_map(|group| Some((group, group.template_file.as_ref()?)))
        {
            let object = objects.entry(&file.item).or_insert_with(|| {
                let item = self.items.iter().find(|item| item.name == file.item);
                let target = item
                    .and_then(|item| item.target.as_ref())
                    .filter(|target| target.kind.kind == "ConfigMap");
                target
                    .and_then(|target| target.template.as_ref()?.tree().ok())
                    .unwrap_or_default()
            });
            let text = object["data"][&file.key].as_str().unwrap_or_default();
            if checked.insert((&file.item, &file.key))
                && serde_json::from_str::<BTreeMap<String, IgnoredAny>>(text).is_err()
            {
                let TemplateFile { item, key } = file.clone();
                return Err(ItemError::TemplateFileNotFound { item, key }.in_group(&group.name));
            }
        }
        Ok(())
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> + Clone {
        self.items.iter().flat_map(|item| &item.groups)
    }

    /// The plain work that the wrapper stands for.
    pub fn existing(&self) -> Option<&Arc<Existing>> {
        self.items.first()?.existing.as_ref()
    }

    /// Whether these are, position by position, the items and groups of a record.
    pub fn matches(&self, record: &[ItemStatus]) -> bool {
        let same = |(item, status): (&Item, &ItemStatus)| {
            let recorded = status
                .task_groups
                .iter()
                .map(|group| (&group.name, group.min_member));
            item.is(status)
                && item
                    .target
                    .as_ref()
                    .is_none_or(|target| target.name == status.object_name)
                && item
                    .groups
                    .iter()
                    .map(|group| (&group.name, group.min_member))
                    .eq(recorded)
        };
        self.items.len() == record.len() && self.items.iter().zip(record).all(same)
    }

    /// The items of a running attempt whose spec has since been edited: those of the record, with what the new spec
    /// still says about them.
    pub fn aligned_with(&self, record: &[ItemStatus]) -> Self {
        let align = |status: &ItemStatus| {
            let known = self.items.iter().find(|item| item.is(status));
            let mut item = known.cloned().unwrap_or_else(|| Item::recorded(status));
            item.target
                .iter_mut()
                .for_each(|target| target.name.clone_from(&status.object_name));
            let groups = status.task_groups.iter().map(|recorded| {
                let group = item
                    .groups
                    .iter()
                    .find(|group| group.name == recorded.name)
                    .cloned()
                    .unwrap_or_default();
                let (name, min_member) = (recorded.name.clone(), recorded.min_member.min(MAX_PODS));
                Group {
                    name,
                    min_member,
                    expected: group.expected.min(min_member),
                    ..group
                }
            });
            let moved = |position: &usize| {
                record
                    .iter()
                    .position(|status| self.items[*position].is(status))
            };
            let (after, made_by) = (
                item.after.iter().filter_map(moved).collect(),
                item.made_by.as_ref().and_then(moved),
            );
            Item {
                role: status.role,
                groups: groups.collect(),
                after,
                made_by,
                ..item.clone()
            }
        };
        Self {
            items: record.iter().map(align).collect(),
            warnings: Vec::new(),
        }
    }
}
