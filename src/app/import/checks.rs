//! Refuses what Kueue would not store, where a Queue made from it would be invalid or would be a guess.

use std::collections::BTreeSet;

use muster_api::names::quoted;
use muster_api::{LabelSelector, MAX_TOPOLOGY_LEVELS, Operator, Toleration, split_flavor};

use super::error::{Fault, ImportError};
use super::wire::{Level, ResourceGroup};
use crate::app::manifest::Cursor;

fn is_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '-')
}

pub fn name(name: &str, cursor: &Cursor) -> Result<(), ImportError> {
    require(!name.is_empty(), || Fault::Empty, cursor)?;
    let is_valid = name.len() <= 253 && name.split('.').all(is_word);
    require(is_valid, || Fault::Name(quoted(name)), cursor)
}

pub fn namespace(name: &str, cursor: &Cursor) -> Result<(), ImportError> {
    let is_valid = name.len() <= 63 && is_word(name);
    require(is_valid, || Fault::Name(quoted(name)), cursor)
}

fn require(holds: bool, fault: impl Fn() -> Fault, cursor: &Cursor) -> Result<(), ImportError> {
    if holds {
        Ok(())
    } else {
        Err(fault().at(cursor))
    }
}

/// Each element of a list that has been read, with its place.
fn placed<'a, 'c, T>(
    list: &'a [T],
    parent: &Cursor<'c>,
    field: &str,
) -> impl Iterator<Item = (&'a T, Cursor<'c>)> + use<'a, 'c, T> {
    let list_cursor = parent.at(field);
    let places = list_cursor.elements().unwrap_or_default();
    list.iter()
        .zip(places.into_iter().chain(std::iter::repeat(list_cursor)))
}

pub fn resource_groups(groups: &[ResourceGroup], spec: &Cursor) -> Result<(), ImportError> {
    let (mut resources, mut flavors) = (BTreeSet::new(), BTreeSet::new());
    for (group, at) in placed(groups, spec, "resourceGroups") {
        let covered = BTreeSet::from_iter(&group.covered_resources);
        require(
            !covered.is_empty(),
            || Fault::Empty,
            &at.at("coveredResources"),
        )?;
        require(
            !group.flavors.is_empty(),
            || Fault::Empty,
            &at.at("flavors"),
        )?;
        for (resource, at) in placed(&group.covered_resources, &at, "coveredResources") {
            require(!resource.is_empty(), || Fault::Empty, &at)?;
            let is_plain = split_flavor(resource).is_none();
            require(is_plain, || Fault::Name(quoted(resource)), &at)?;
            require(
                resources.insert(resource),
                || Fault::Twice(quoted(resource)),
                &at,
            )?;
        }
        for (flavor, at) in placed(&group.flavors, &at, "flavors") {
            name(&flavor.name, &at.at("name"))?;
            let twice = || Fault::Twice(quoted(&flavor.name));
            require(flavors.insert(&flavor.name), twice, &at.at("name"))?;
            let mut listed = BTreeSet::new();
            for (quota, at) in placed(&flavor.resources, &at, "resources") {
                let (resource, at) = (&quota.name, at.at("name"));
                require(
                    covered.contains(resource),
                    || Fault::NotCovered(quoted(resource)),
                    &at,
                )?;
                require(
                    listed.insert(resource),
                    || Fault::Twice(quoted(resource)),
                    &at,
                )?;
            }
            if let Some(absent) = covered.difference(&listed).next() {
                return Err(Fault::NoQuota(quoted(absent)).at(&at.at("resources")));
            }
        }
    }
    Ok(())
}

pub fn levels(levels: &[Level], spec: &Cursor) -> Result<(), ImportError> {
    let (mut labels, at) = (BTreeSet::new(), spec.at("levels"));
    require(!levels.is_empty(), || Fault::Empty, &at)?;
    require(
        levels.len() <= MAX_TOPOLOGY_LEVELS,
        || Fault::TooManyLevels,
        &at,
    )?;
    placed(levels, spec, "levels").try_for_each(|(level, at)| {
        let (label, at) = (&level.node_label, at.at("nodeLabel"));
        require(
            (1..=317).contains(&label.len()),
            || Fault::Name(quoted(label)),
            &at,
        )?;
        require(labels.insert(label), || Fault::Twice(quoted(label)), &at)
    })
}

pub fn selector(selector: &LabelSelector, cursor: &Cursor) -> Result<(), ImportError> {
    placed(&selector.match_expressions, cursor, "matchExpressions").try_for_each(|(test, at)| {
        let is_valid = match test.operator {
            Operator::In | Operator::NotIn => !test.values.is_empty(),
            Operator::Exists | Operator::DoesNotExist => test.values.is_empty(),
            Operator::Gt | Operator::Lt => false,
        };
        require(is_valid, || Fault::Expression, &at)
    })
}

pub fn tolerations(tolerations: &[Toleration], spec: &Cursor) -> Result<(), ImportError> {
    placed(tolerations, spec, "tolerations").try_for_each(|(one, at)| {
        let is_valid = ["", "Equal", "Exists"].contains(&one.operator.as_str())
            && ["", "NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&one.effect.as_str());
        require(is_valid, || Fault::Toleration, &at)
    })
}
