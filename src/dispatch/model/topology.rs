//! What a task group asks of the network's topology, with its queue's levels and its wrapper's own request worked in.
//!
//! A *domain* is the nodes that agree on the first few levels. Rack names can repeat between blocks, so a domain is known
//! by all of those values, its *path*. A *depth* is a number of levels, and the whole cluster is the domain at depth 0.

use muster_api::{Labels, Topology, TopologyMode, WrapperTopology};

/// No label value can contain it.
const SEPARATOR: char = '/';

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Level {
    pub depth: usize,
    pub is_required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slices {
    pub depth: usize,
    pub size: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GroupTopology {
    /// Node labels, from the widest level to the narrowest.
    pub levels: Vec<String>,
    pub own: Option<Level>,
    pub wrapper: Option<Level>,
    pub slices: Option<Slices>,
}

/// The paths that have been chosen for a task group, and for its whole wrapper.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Domains {
    pub own: Option<String>,
    pub wrapper: Option<String>,
}

/// The labels that a path stands for. A path that was stored before its queue had levels has only the last values.
pub fn path_labels(keys: &[String], path: &str) -> Labels {
    let pairs = keys.iter().rev().zip(path.rsplit(SEPARATOR));
    pairs
        .map(|(key, value)| (key.clone(), value.to_owned()))
        .collect()
}

/// A node's values for these labels, unless it lacks one.
pub fn path_of(keys: &[String], labels: &Labels) -> Option<String> {
    let values: Option<Vec<_>> = keys
        .iter()
        .map(|key| labels.get(key).map(String::as_str))
        .collect();
    Some(values?.join(&SEPARATOR.to_string()))
}

impl GroupTopology {
    /// `None` if the group asks for nothing. A key that is no level of the queue becomes a level of its own, just inside
    /// the wrapper's level, or for slices the group's.
    pub fn new(
        queue_levels: &[String],
        wrapper: Option<&WrapperTopology>,
        own: Option<&Topology>,
    ) -> Option<Self> {
        let slice = own.and_then(|own| own.slice.as_ref());
        let keys = [
            wrapper.map(|it| &it.key),
            own.map(|it| &it.key),
            slice.map(|it| &it.key),
        ];
        let uses_levels = keys.iter().flatten().any(|key| queue_levels.contains(key));
        let (mut levels, mut outer) = (
            if uses_levels {
                queue_levels.to_vec()
            } else {
                Vec::new()
            },
            0,
        );
        let depths = keys.map(|key| {
            let known = levels.iter().position(|level| Some(level) == key);
            let index = known.unwrap_or(outer);
            if known.is_none() {
                levels.insert(index, key?.clone());
            }
            outer = outer.max(index + 1);
            Some(index + 1)
        });
        let level = |(depth, mode)| Level {
            depth,
            is_required: mode == TopologyMode::Required,
        };
        let mut topology = Self {
            levels,
            wrapper: depths[0].zip(wrapper.map(|it| it.mode)).map(level),
            own: depths[1].zip(own.map(|it| it.mode)).map(level),
            slices: None,
        };
        // A group that is in one domain at that depth anyway needs no slices.
        let slices = depths[2]
            .zip(slice)
            .filter(|(depth, _)| *depth > topology.required_depth());
        topology.slices = slices.map(|(depth, slice)| Slices {
            depth,
            size: slice.size.max(1) as usize,
        });
        (!topology.levels.is_empty()).then_some(topology)
    }

    fn asked(&self) -> impl Iterator<Item = Level> {
        self.own.into_iter().chain(self.wrapper)
    }

    /// All pods of the group must be in one domain at this depth.
    pub fn required_depth(&self) -> usize {
        let required = self.asked().filter(|level| level.is_required);
        required.map(|level| level.depth).max().unwrap_or(0)
    }

    /// The group is in one domain at this depth if it can be.
    pub fn wanted_depth(&self) -> usize {
        self.asked().map(|level| level.depth).max().unwrap_or(0)
    }

    /// The labels that a node must have to take a pod of the group.
    pub fn required_keys(&self) -> &[String] {
        &self.levels[..self
            .slices
            .map_or(self.required_depth(), |slices| slices.depth)]
    }

    pub fn keys(&self, level: Level) -> &[String] {
        &self.levels[..level.depth]
    }

    /// The domains that a node with these labels is in.
    pub fn domains_of(&self, labels: &Labels) -> Domains {
        let path = |level: Option<Level>| path_of(self.keys(level?), labels);
        Domains {
            own: path(self.own),
            wrapper: path(self.wrapper),
        }
    }

    fn labels(&self, domains: &Domains, counts: impl Fn(Level) -> bool) -> Labels {
        let paths = [
            self.wrapper.zip(domains.wrapper.as_ref()),
            self.own.zip(domains.own.as_ref()),
        ];
        let paths = paths
            .into_iter()
            .flatten()
            .filter(|(level, _)| counts(*level));
        paths
            .flat_map(|(level, path)| path_labels(self.keys(level), path))
            .collect()
    }

    /// The labels of the chosen domains.
    pub fn chosen_labels(&self, domains: &Domains) -> Labels {
        self.labels(domains, |_| true)
    }

    /// Those that the pods must select.
    pub fn pins(&self, domains: &Domains) -> Labels {
        self.labels(domains, |level| level.is_required)
    }

    /// What a slice on a node with these labels must select.
    pub fn slice_pins(&self, labels: &Labels) -> Labels {
        let keys = self.required_keys().iter();
        keys.filter_map(|key| Some((key.clone(), labels.get(key)?.clone())))
            .collect()
    }
}

impl Domains {
    /// These paths, and `other`'s where there are none.
    pub fn or(self, other: Self) -> Self {
        Self {
            own: self.own.or(other.own),
            wrapper: self.wrapper.or(other.wrapper),
        }
    }
}
