//! The flavors that work in one queue can run in, and what a flavor does to a gang.
//!
//! A queue can only narrow what its ancestors offer: it has no flavor that they do not list, and their selectors win. So
//! no queue can reach a flavor's nodes under another name, and pass an ancestor's `max` for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{Flavor, Labels, Toleration};
use smol_str::SmolStr;

use crate::model::{Gang, PendingGang, TaskGroupBooking};

/// A flavor of a queue, merged with its ancestors' flavors of that name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EffectiveFlavor {
    pub name: SmolStr,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}

/// A gang as it runs in one flavor.
pub struct FlavoredGang<'a> {
    /// With the flavor's selector and tolerations in the task groups that it applies to.
    pub gang: Gang,
    pub flavor: &'a EffectiveFlavor,
    /// For each item, whether the flavor applies to each of its task groups.
    pub applies: Vec<Vec<bool>>,
}

/// The flavors that a waiting gang accepts.
#[derive(Default)]
pub struct Choices {
    /// In order, each with the gang as it would run.
    pub gangs: Vec<(SmolStr, Gang)>,
    /// Those that it cannot use, each with the cause.
    pub passed_over: Vec<(SmolStr, String)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flavors {
    list: Vec<EffectiveFlavor>,
    /// The resources that a flavor of the queue, or of an ancestor, names in `guaranteed` or `max`.
    resources: BTreeSet<SmolStr>,
}

impl Flavors {
    /// In the order in which they are tried.
    pub fn iter(&self) -> impl Iterator<Item = &EffectiveFlavor> + Clone {
        self.list.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&EffectiveFlavor> {
        self.iter().find(|flavor| flavor.name == name)
    }

    /// The flavors of a child that lists `own`.
    pub(super) fn inherited_by(&self, own: &[Flavor]) -> Self {
        let (mut list, mut resources) = (Vec::<EffectiveFlavor>::new(), self.resources.clone());
        for flavor in own {
            let (none, above) = (EffectiveFlavor::default(), self.get(&flavor.name));
            let is_repeated = list.iter().any(|earlier| earlier.name == flavor.name);
            if is_repeated || (above.is_none() && !self.is_empty()) {
                continue;
            }
            let above = above.unwrap_or(&none);
            let selectors = flavor.node_selector.iter().chain(&above.node_selector);
            list.push(EffectiveFlavor {
                name: flavor.name.as_str().into(),
                node_selector: selectors.map(|(k, v)| (k.clone(), v.clone())).collect(),
                tolerations: [&above.tolerations[..], &flavor.tolerations].concat(),
            });
            let named = flavor.guaranteed.keys().chain(flavor.max.keys());
            resources.extend(named.map(SmolStr::from));
        }
        if list.is_empty() {
            list.clone_from(&self.list);
        }
        Self { list, resources }
    }

    fn is_asked_by(&self, group: &TaskGroupBooking) -> bool {
        let mut asked = group
            .request()
            .iter()
            .chain(group.requirements.shared_devices.iter());
        asked.any(|(resource, _)| self.resources.contains(resource))
    }

    /// Whether a gang that accepts these flavors must run in one.
    pub fn is_needed_by(&self, gang: &Gang, accepted: &[SmolStr]) -> bool {
        let is_needed = !accepted.is_empty()
            || self.resources.is_empty()
            || gang.groups().any(|group| self.is_asked_by(group));
        let has_backend = || gang.groups().any(|it| it.requirements.placed_by_backend);
        !self.is_empty() && is_needed && !has_backend()
    }

    /// The whole gang of a wrapper as it runs in a flavor. `None` if the queue has no such flavor.
    pub fn apply(&self, gang: &Gang, name: &str) -> Option<FlavoredGang<'_>> {
        let (flavor, mut gang) = (self.get(name)?, gang.clone());
        let applies_to_all = !gang.groups().any(|group| self.is_asked_by(group));
        let apply = |group: &mut TaskGroupBooking| {
            let applies = applies_to_all || self.is_asked_by(group);
            if applies {
                let pod = Arc::make_mut(&mut group.requirements);
                pod.node_selector.extend(flavor.node_selector.clone());
                pod.tolerations.extend_from_slice(&flavor.tolerations);
            }
            applies
        };
        let items = gang.items.iter_mut();
        let applies = items
            .map(|item| item.groups.iter_mut().map(apply).collect())
            .collect();
        Some(FlavoredGang {
            gang,
            flavor,
            applies,
        })
    }

    fn usable(&self, gang: &Gang, name: &str) -> Result<Gang, String> {
        let flavored = self
            .apply(gang, name)
            .ok_or("the queue does not have it")?
            .gang;
        let clash = gang
            .groups()
            .zip(flavored.groups())
            .find_map(|(before, after)| {
                let mut selector = before.requirements.node_selector.iter();
                selector.find_map(|(key, value)| {
                    let other = after
                        .requirements
                        .node_selector
                        .get(key)
                        .filter(|other| *other != value)?;
                    Some(format!(
                        "its nodes have {key}={other}, but {} selects {key}={value}",
                        before.name
                    ))
                })
            });
        clash.map_or(Ok(flavored), Err)
    }

    /// `None` if the gang runs without a flavor.
    pub fn choices(&self, pending: &PendingGang, gang: &Gang) -> Option<Choices> {
        self.is_needed_by(gang, &pending.flavors).then_some(())?;
        let mut names = Vec::from_iter(&pending.flavors);
        if names.is_empty() {
            names.extend(self.iter().map(|flavor| &flavor.name));
        }
        names.sort_by_key(|name| pending.returns_to() != Some(name));
        let mut choices = Choices::default();
        for (_, &name) in names
            .iter()
            .enumerate()
            .filter(|(index, name)| !names[..*index].contains(name))
        {
            match self.usable(gang, name) {
                Ok(gang) => choices.gangs.push((name.clone(), gang)),
                Err(cause) => choices.passed_over.push((name.clone(), cause)),
            }
        }
        Some(choices)
    }

    /// Says which of the flavors that a wrapper names its queue does not have.
    pub fn unknown(&self, queue: &str, named: &[impl AsRef<str>]) -> Option<String> {
        let named = named.iter().map(AsRef::as_ref);
        let unknown = Vec::from_iter(named.filter(|name| self.get(name).is_none()));
        let known = Vec::from_iter(self.iter().map(|flavor| flavor.name.as_str()));
        let offer = match &known[..] {
            [] => "it has no flavors".into(),
            [only] => format!("its only flavor is {only}"),
            _ => format!("its flavors are {}", known.join(", ")),
        };
        (!unknown.is_empty()).then(|| {
            format!(
                "queue {queue} has no flavor {}: {offer}",
                unknown.join(" or ")
            )
        })
    }
}
