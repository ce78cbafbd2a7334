//! The labels and annotations by which an object of any dialect says where its pods go: flavors, topology and slices.
//! Each fills in only what the spec leaves open.

use muster_api::{
    MAX_FLAVORS, ParseError, Topology, TopologyMode, TopologySlice, WrapperSpec, WrapperTopology,
    labels, names,
};
use muster_workload::item::{Group, ValidatedItems};
use muster_workload::view::Meta;

use crate::error::{AtField, SpecError};

const MAX_LABEL_KEY: usize = 317;

fn value<'a>(meta: &'a Meta, key: &str) -> Option<&'a str> {
    Some(meta.label_or_annotation(key)?.trim()).filter(|text| !text.is_empty())
}

fn label_key(meta: &Meta, key: &str) -> Result<Option<String>, SpecError> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_./".contains(letter);
    match value(meta, key) {
        Some(text) if text.len() > MAX_LABEL_KEY || !text.chars().all(is_allowed) => {
            Err(SpecError::InvalidLabelKey(text.into()).at(key))
        }
        text => Ok(text.map(str::to_owned)),
    }
}

pub fn apply_flavors(spec: &mut WrapperSpec, meta: &Meta) -> Result<(), SpecError> {
    let Some(text) = value(meta, labels::FLAVORS).filter(|_| spec.flavors.is_empty()) else {
        return Ok(());
    };
    let flavors = Vec::from_iter(text.split(',').map(|name| name.trim().to_owned()));
    if flavors.len() > MAX_FLAVORS {
        let (count, limit) = (flavors.len(), MAX_FLAVORS);
        return Err(SpecError::TooLong { count, limit }.at(labels::FLAVORS));
    }
    if flavors.iter().any(|name| names::dns_label(name) != *name) {
        return Err(SpecError::InvalidFlavors(text.into()).at(labels::FLAVORS));
    }
    spec.flavors = flavors;
    Ok(())
}

pub fn apply_topology(spec: &mut WrapperSpec, meta: &Meta) -> Result<(), SpecError> {
    if spec.topology.is_some() {
        return Ok(());
    }
    let written = value(meta, labels::TOPOLOGY_MODE);
    let mode = match written {
        None | Some("Required") => TopologyMode::Required,
        Some("Preferred") => TopologyMode::Preferred,
        Some(other) => {
            let (value, choices) = (other.into(), "Required and Preferred");
            return Err(SpecError::NotSupported { value, choices }.at(labels::TOPOLOGY_MODE));
        }
    };
    spec.topology = label_key(meta, labels::TOPOLOGY_KEY)?.map(|key| WrapperTopology { key, mode });
    if spec.topology.is_none() && written.is_some() {
        return Err(SpecError::NeedsAnnotation(labels::TOPOLOGY_KEY).at(labels::TOPOLOGY_MODE));
    }
    Ok(())
}

fn slice(meta: &Meta) -> Result<Option<TopologySlice>, SpecError> {
    match (
        value(meta, labels::SLICE_SIZE),
        label_key(meta, labels::SLICE_KEY)?,
    ) {
        (None, None) => Ok(None),
        (None, Some(_)) => {
            Err(SpecError::NeedsAnnotation(labels::SLICE_SIZE).at(labels::SLICE_KEY))
        }
        (Some(_), None) => {
            Err(SpecError::NeedsAnnotation(labels::SLICE_KEY).at(labels::SLICE_SIZE))
        }
        (Some(text), Some(key)) => {
            let size = text.parse().map_err(|_| ParseError::Integer(text.into()));
            let size = size.at(labels::SLICE_SIZE)?;
            Ok(Some(TopologySlice { size, key }))
        }
    }
}

/// Slices belong to a task group's topology. So the wrapper's topology becomes that of its only group, with the slices.
pub fn apply_slices(
    spec: &mut WrapperSpec,
    validated: &mut ValidatedItems,
    meta: &Meta,
) -> Result<(), SpecError> {
    let Some(slice) = slice(meta)? else {
        return Ok(());
    };
    let refuse = |error: SpecError| Err(error.at(labels::SLICE_SIZE));
    // A gang of bare pods books only those that have not succeeded, which can be any number.
    let mut existing = validated.items.iter().flat_map(|item| &item.existing);
    let may_be_uneven = slice.size > 0 && existing.any(|work| work.is_pods());
    let mut groups = Vec::from_iter(validated.items.iter_mut().flat_map(|it| &mut it.groups));
    let [group] = &mut groups[..] else {
        return refuse(SpecError::SlicesOfSeveralGroups(groups.len()));
    };
    if group
        .topology
        .as_ref()
        .is_some_and(|own| own.slice.is_some())
    {
        return Ok(());
    }
    let of_wrapper = || {
        let WrapperTopology { key, mode } = spec.topology.clone()?;
        Some(Topology {
            key,
            mode,
            slice: None,
        })
    };
    let Some(topology) = group.topology.clone().or_else(of_wrapper) else {
        return refuse(SpecError::NeedsAnnotation(labels::TOPOLOGY_KEY));
    };
    let sliced = Group {
        topology: Some(Topology {
            slice: Some(slice),
            ..topology
        }),
        ..group.clone()
    };
    if !may_be_uneven {
        sliced.check_slices().at(labels::SLICE_SIZE)?;
    }
    spec.topology.take_if(|_| group.topology.is_none());
    **group = sliced;
    Ok(())
}

#[cfg(test)]
mod tests {
    use muster_api::testing::yaml;
    use muster_workload::testing::{job, try_validate};

    use super::*;
    use crate::apply_overrides;

    type Marks<'a> = &'a [(&'a str, &'a str)];

    /// Annotates a wrapper of so many Jobs of four pods. The keys lack their prefix.
    fn annotated(
        spec: &str,
        jobs: usize,
        marks: Marks,
    ) -> Result<(WrapperSpec, ValidatedItems), String> {
        let item = |at| format!("{{name: j{at}, template: {}}}", job(4, "cpu: 1"));
        let items = Vec::from_iter((0..jobs).map(item)).join(", ");
        let mut validated = try_validate(&format!("[{items}]")).unwrap();
        let (mut spec, mut meta) = (yaml(&format!("{{items: [], {spec}}}")), Meta::default());
        let marks = marks.iter();
        meta.annotations = marks
            .map(|(key, value)| (format!("muster.dev/{key}"), (*value).into()))
            .collect();
        apply_overrides(&mut spec, &meta)
            .and_then(|()| apply_slices(&mut spec, &mut validated, &meta))
            .map_err(|error| error.to_string())?;
        Ok((spec, validated))
    }

    #[test]
    fn annotations_choose_flavors_and_a_topology_unless_the_spec_has() {
        let marks = [
            ("flavors", "h100, a100"),
            ("topology-key", "example.com/block"),
            ("topology-mode", "Preferred"),
        ];
        let (spec, _) = annotated("", 2, &marks).unwrap();
        assert_eq!(spec.flavors, ["h100", "a100"]);
        assert_eq!(
            spec.topology,
            yaml("{key: example.com/block, mode: Preferred}")
        );
        let (spec, _) = annotated("flavors: [spot], topology: {key: zone}", 2, &marks).unwrap();
        assert_eq!(spec.flavors, ["spot"]);
        assert_eq!(spec.topology, yaml("{key: zone}"));
    }

    #[test]
    fn slices_move_the_topology_to_the_only_group() {
        let marks = [
            ("topology-key", "block"),
            ("topology-slice-size", "2"),
            ("topology-slice-key", "rack"),
        ];
        let (spec, validated) = annotated("", 1, &marks).unwrap();
        assert_eq!(spec.topology, None);
        assert_eq!(
            validated.items[0].groups[0].topology,
            yaml("{key: block, slice: {size: 2, key: rack}}")
        );
    }

    #[test]
    fn a_bad_annotation_is_named_with_its_cause() {
        let (key, rack) = (("topology-key", "block"), ("topology-slice-key", "rack"));
        let size = |text| ("topology-slice-size", text);
        let many = ["a"; 17].join(",");
        let cases: [(usize, Marks, &str); 12] = [
            (
                1,
                &[("flavors", "h100,,a100")],
                "flavors: \"h100,,a100\" is not a list",
            ),
            (
                1,
                &[("flavors", "h100 a100")],
                "flavors: \"h100 a100\" is not a list",
            ),
            (1, &[("flavors", &many)], "flavors: there are 17"),
            (
                1,
                &[("topology-key", "rack=1")],
                "topology-key: \"rack=1\" is not the key",
            ),
            (
                1,
                &[key, ("topology-mode", "best")],
                "topology-mode: \"best\" is none of",
            ),
            (
                1,
                &[("topology-mode", "Preferred")],
                "topology-mode: it needs muster.dev/topology-key",
            ),
            (
                1,
                &[key, size("2")],
                "topology-slice-size: it needs muster.dev/topology-slice-key",
            ),
            (
                1,
                &[rack, size("2")],
                "topology-slice-size: it needs muster.dev/topology-key",
            ),
            (
                1,
                &[key, rack, size("two")],
                "topology-slice-size: \"two\" is not a whole number",
            ),
            (
                1,
                &[key, rack, size("3")],
                "topology-slice-size: its 4 pods cannot be divided into slices of 3",
            ),
            (
                1,
                &[key, rack, size("0")],
                "topology-slice-size: its 4 pods cannot be divided into slices of 0",
            ),
            (
                2,
                &[key, rack, size("2")],
                "topology-slice-size: slices need work that has one task group",
            ),
        ];
        for (jobs, marks, expected) in cases {
            let error = annotated("", jobs, marks).err().unwrap_or_default();
            assert!(
                error.starts_with(&format!("muster.dev/{expected}")),
                "{error}"
            );
        }
    }
}
