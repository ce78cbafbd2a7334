//! The settings of a queue that its other settings, or another queue's, rule out.

use muster_api::{
    Labels, Quantity, QueueSpec, describe_amount, describe_resource, flavored, split_flavor,
};

use super::queues::Queues;
use crate::model::parent;

fn clashes(field: &str, ours: &Labels, theirs: &Labels, whose: &str) -> Vec<String> {
    let clash = |(key, value): (&String, &String)| {
        let wins = theirs.get(key).filter(|wins| *wins != value)?;
        Some(format!(
            "{field} {key}={value} gives way to {whose} {key}={wins}"
        ))
    };
    ours.iter().filter_map(clash).collect()
}

/// Against the spec of the queue itself or of an ancestor.
fn with_spec(spec: &QueueSpec, theirs: &QueueSpec, whose: &str) -> Vec<String> {
    let (mut found, most) = (Vec::new(), theirs.charged_max());
    for (field, list) in [
        ("guaranteed", spec.charged_guarantee()),
        ("max", spec.charged_max()),
    ] {
        for (name, amount) in &list {
            let plain = split_flavor(name).map(|(resource, _)| resource);
            let limits = [name.as_str()]
                .into_iter()
                .chain(plain)
                .filter_map(|name| most.get(name));
            found.extend(limits.min().filter(|max| amount > max).map(|max| {
                format!(
                    "{field} {} is above {whose} max of {max}",
                    describe_amount(name, *amount)
                )
            }));
        }
    }
    found.extend(clashes(
        "nodeSelector",
        &spec.node_selector,
        &theirs.node_selector,
        whose,
    ));
    for flavor in &spec.flavors {
        let field = format!("flavor {}'s nodeSelector", flavor.name);
        for same in theirs
            .flavors
            .iter()
            .filter(|same| same.name == flavor.name)
        {
            found.extend(clashes(
                &field,
                &flavor.node_selector,
                &same.node_selector,
                whose,
            ));
        }
        found.extend(flavor.node_selector.iter().filter_map(|(key, value)| {
            let other = theirs.node_selector.get(key).filter(|other| *other != value)?;
            Some(format!("{field} {key}={value} contradicts {whose} nodeSelector {key}={other}, so no work can use the flavor"))
        }));
    }
    let priorities = spec.max_priority.zip(theirs.max_priority);
    if let Some((ours, cap)) = priorities.filter(|(ours, cap)| ours > cap) {
        found.push(format!("maxPriority {ours} is above {whose} {cap}"));
    }
    found
}

impl Queues {
    /// When children are guaranteed too much together, each of them gets the warning, and so does their parent.
    fn overpromised(&self, owner: &str) -> Vec<String> {
        let Some((id, spec)) = self.tree().id(owner).zip(self.valid_spec(owner)) else {
            return Vec::new();
        };
        let (guaranteed, max) = (spec.charged_guarantee(), spec.charged_max());
        let unnamed =
            (!guaranteed.is_empty() && parent(owner).is_some()).then_some(&Quantity::ZERO);
        let too_much = |(resource, promised): (&str, Quantity)| {
            let guarantee = guaranteed
                .get(resource)
                .or(unnamed)
                .map(|amount| ("guarantee", amount));
            let plain = split_flavor(resource).and_then(|(plain, _)| max.get(plain));
            let max = max.get(resource).into_iter().chain(plain).min();
            let (field, limit) = guarantee
                .or(max.map(|max| ("max", max)))
                .filter(|(_, limit)| promised > **limit)?;
            let promised = describe_amount(resource, promised);
            Some(format!(
                "the children of {owner} are guaranteed {promised} together, more than its {field} of {limit}, so theirs are scaled down"
            ))
        };
        let asked = self.guarantees().asked_by_children(id).iter();
        asked.filter_map(too_much).collect()
    }

    fn of_flavors(&self, name: &str, spec: &QueueSpec) -> Vec<String> {
        let (mut found, effective) = (Vec::new(), self.effective_spec(name));
        for (index, flavor) in spec.flavors.iter().map(|flavor| &flavor.name).enumerate() {
            if spec.flavors[..index]
                .iter()
                .any(|earlier| earlier.name == *flavor)
            {
                found.push(format!(
                    "flavor {flavor} is listed twice, and only the first counts"
                ));
            } else if effective.flavors.get(flavor).is_none() {
                let above = parent(name).unwrap_or_default();
                found.push(format!(
                    "flavor {flavor} is ignored, because {above} does not have it"
                ));
            }
        }
        if effective.backend.is_some() && !spec.flavors.is_empty() {
            found.push("flavors are ignored, because a back end admits the queue's work".into());
        }
        let above = parent(name).and_then(|parent| self.tree().id(parent));
        let (own, of_siblings) = (
            self.guarantee(name),
            above.map(|id| self.guarantees().of_children(id)),
        );
        for resource in spec
            .guaranteed
            .keys()
            .filter(|resource| !own.get(resource).is_zero())
        {
            let names = || {
                effective
                    .flavors
                    .iter()
                    .map(|flavor| (flavor, flavored(resource, &flavor.name)))
            };
            let counted =
                names().filter(|(_, name)| of_siblings.is_some_and(|all| !all.get(name).is_zero()));
            let counted = Vec::from_iter(counted.map(|(flavor, _)| flavor.name.as_str()));
            if !counted.is_empty() && names().all(|(_, name)| own.get(&name).is_zero()) {
                found.push(format!(
                    "guaranteed {resource} covers no work in flavor {}, which is guaranteed to sibling queues: give the guarantee by flavor",
                    counted.join(" or ")
                ));
            }
        }
        found
    }

    fn of_lending_limits(&self, name: &str, spec: &QueueSpec) -> Vec<String> {
        let limits = spec.charged_lending_limit();
        let lendable = self
            .tree()
            .id(name)
            .map(|id| self.guarantees().lendable(id))
            .unwrap_or_default();
        let idle = |(resource, limit): (&String, &Quantity)| {
            let guarantee = lendable.get(resource);
            if parent(name).is_none() {
                let resource = describe_resource(resource);
                return Some(format!(
                    "the lendingLimit for {resource} is ignored, because no queue is outside {name}"
                ));
            }
            let limit = (*limit > guarantee).then(|| describe_amount(resource, *limit))?;
            Some(format!(
                "lendingLimit {limit} is above the guarantee of {guarantee}"
            ))
        };
        limits.iter().filter_map(idle).collect()
    }

    pub(super) fn contradictions(&self, name: &str, spec: &QueueSpec) -> Vec<String> {
        let mut found = self.aliases().conflicts(name, &spec.aliases);
        for (other, theirs) in self.specs_on_path(name) {
            let whose = if other == name {
                "its own".into()
            } else {
                format!("{other}'s")
            };
            found.extend(with_spec(spec, theirs, &whose));
        }
        // The rest compares guarantees, of which the queue has none for now.
        if self.effective_spec(name).is_over_budget {
            return found;
        }
        found.extend(self.overpromised(name));
        if let Some(parent) = parent(name).filter(|_| !spec.charged_guarantee().is_empty()) {
            found.extend(self.overpromised(parent));
        }
        found.extend(self.of_flavors(name, spec));
        found.extend(self.of_lending_limits(name, spec));
        found
    }
}
