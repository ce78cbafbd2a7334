//! Looks up what a pod's claims ask for, and what a queue is charged for that.
//!
//! A device is charged under the name that ResourceQuotas use for its class, and under the class's extended resource if it
//! has one. Where the number is not known before the scheduler has chosen, the charge is the most that it can be.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use muster_api::{Quantity, Resources};
use smol_str::SmolStr;

use super::claim::{ClaimSpec, DeviceChoice, DeviceClass, MAX_DEVICES_IN_CLAIM, class_resource};
use super::pod_devices::{ClaimSource, PodClaim, PodDevices};
use super::selector::SelectorError;

/// Every class serves the extended resource that has this prefix and the class's name.
const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

type ByName = BTreeMap<(SmolStr, SmolStr), Arc<ClaimSpec>>;

/// The DeviceClasses, the ResourceClaimTemplates and the ResourceClaims.
#[derive(Clone, Debug, Default)]
pub struct DeviceCatalog {
    classes: BTreeMap<SmolStr, DeviceClass>,
    templates: ByName,
    shared: ByName,
    /// The claims that Kubernetes has made for single pods. A template can be deleted or replaced while its pods run.
    of_pods: ByName,
    /// Those claims' specs, each once.
    specs: HashSet<Arc<ClaimSpec>>,
}

fn set<K: Ord, T: PartialEq>(map: &mut BTreeMap<K, T>, key: K, value: Option<T>) -> bool {
    let has_changed = map.get(&key) != value.as_ref();
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    has_changed
}

/// Each setter returns whether anything has changed.
impl DeviceCatalog {
    pub fn set_class(&mut self, name: &SmolStr, class: Option<DeviceClass>) -> bool {
        set(&mut self.classes, name.clone(), class)
    }

    pub fn set_template(
        &mut self,
        namespace: &str,
        name: &str,
        spec: Option<Arc<ClaimSpec>>,
    ) -> bool {
        set(&mut self.templates, (namespace.into(), name.into()), spec)
    }

    pub fn set_shared_claim(
        &mut self,
        namespace: &str,
        name: &str,
        spec: Option<Arc<ClaimSpec>>,
    ) -> bool {
        set(&mut self.shared, (namespace.into(), name.into()), spec)
    }
}

impl DeviceCatalog {
    /// This concerns only the pod that owns the claim.
    pub fn set_claim_of_pod(&mut self, namespace: &str, name: &str, spec: Option<Arc<ClaimSpec>>) {
        let spec = spec.map(|spec| self.specs.get(&spec).cloned().unwrap_or(spec));
        if spec.clone().is_some_and(|spec| self.specs.insert(spec)) {
            self.specs.retain(|spec| Arc::strong_count(spec) > 1);
        }
        set(&mut self.of_pods, (namespace.into(), name.into()), spec);
    }

    pub fn class(&self, name: &str) -> Option<&DeviceClass> {
        self.classes.get(name)
    }

    pub fn classes(&self) -> impl Iterator<Item = (&SmolStr, &DeviceClass)> {
        self.classes.iter()
    }

    /// The class that serves an extended resource. As in kube-scheduler, of several the newest does.
    pub fn class_serving(&self, resource: &str) -> Option<&SmolStr> {
        if let Some(name) = resource.strip_prefix(IMPLICIT_PREFIX) {
            return Some(self.classes.get_key_value(name)?.0);
        }
        let serving = self
            .classes()
            .filter(|(_, class)| class.spec.extended_resource_name.as_deref() == Some(resource));
        Some(
            serving
                .min_by_key(|(_, class)| Reverse(class.metadata.creation_timestamp))?
                .0,
        )
    }

    pub fn serves_any(&self, requests: &Resources) -> bool {
        !self.classes.is_empty()
            && requests
                .iter()
                .any(|(name, _)| self.class_serving(name).is_some())
    }

    /// A catalog with the classes, and with only the templates and claims that this pod names.
    pub fn part_for(&self, namespace: &SmolStr, pod: &PodDevices) -> Self {
        let mut part = Self {
            classes: self.classes.clone(),
            ..Self::default()
        };
        for claim in &pod.claims {
            let spec = self.spec_of(namespace, claim);
            match (&claim.source, &claim.object) {
                (ClaimSource::Template(name), _) => part.set_template(namespace, name, spec),
                (_, Some(name)) => part.set_shared_claim(namespace, name, spec),
                _ => false,
            };
        }
        part
    }

    fn spec_of(&self, namespace: &SmolStr, claim: &PodClaim) -> Option<Arc<ClaimSpec>> {
        let get =
            |map: &ByName, name: &SmolStr| map.get(&(namespace.clone(), name.clone())).cloned();
        match (&claim.source, &claim.object) {
            (ClaimSource::Template(template), object) => {
                let own = object.as_ref().and_then(|name| get(&self.of_pods, name));
                own.or_else(|| get(&self.templates, template))
            }
            (_, object) => get(&self.shared, object.as_ref()?),
        }
    }

    /// So many devices of a class, under each of its names.
    pub fn devices_of(&self, class: &str, count: u32) -> Resources {
        let extended = self
            .class(class)
            .and_then(|class| class.spec.extended_resource_name.clone());
        let names = [class_resource(class)].into_iter().chain(extended);
        names
            .map(|name| (name, Quantity::ONE.times(count)))
            .collect()
    }

    fn most_of(&self, choice: &DeviceChoice) -> Resources {
        let count = choice.count().unwrap_or(MAX_DEVICES_IN_CLAIM);
        self.devices_of(
            &choice.device_class_name,
            if choice.admin_access { 0 } else { count },
        )
    }

    /// The most that a claim can take.
    pub fn charge(&self, spec: &ClaimSpec) -> Resources {
        let of_request = |choices: &[DeviceChoice]| {
            let mut most = Resources::NONE;
            choices
                .iter()
                .for_each(|choice| most.raise_to(&self.most_of(choice)));
            most
        };
        spec.requests
            .iter()
            .map(|request| of_request(request.choices()))
            .sum()
    }

    /// What a claim takes whatever the scheduler chooses.
    fn certain(&self, spec: &ClaimSpec) -> Resources {
        let each = spec
            .requests
            .iter()
            .filter_map(|request| match request.choices() {
                [only] => only.count().map(|_| self.most_of(only)),
                _ => None,
            });
        each.sum()
    }

    /// `requests` are the pod's own, without any charge for its claims.
    pub fn resolve(
        &self,
        namespace: &SmolStr,
        pod: &PodDevices,
        requests: &Resources,
    ) -> PodDevices {
        let mut resolved = PodDevices {
            extended_claim: pod.extended_claim.clone(),
            ..PodDevices::default()
        };
        let named = pod
            .claims
            .iter()
            .filter(|claim| !matches!(claim.source, ClaimSource::Extended(_)));
        for claim in named {
            // A pod keeps its devices while its claim is being deleted.
            let spec = self.spec_of(namespace, claim).or(claim.spec.clone());
            if let Some(spec) = spec
                .as_ref()
                .filter(|_| claim.source != ClaimSource::Shared)
            {
                let charge = self.charge(spec);
                resolved.uncertain.add(&charge.beyond(&self.certain(spec)));
                resolved.charge.add(&charge);
            }
            resolved.claims.push(PodClaim {
                spec,
                ..claim.clone()
            });
        }
        for (resource, amount) in requests.iter() {
            let Some(class) = self.class_serving(resource) else {
                continue;
            };
            let count = u32::try_from(amount.milli().div_ceil(1000)).unwrap_or(u32::MAX);
            let other_names = self.devices_of(class, count).without(resource);
            resolved.charge.add(&other_names);
            // A device plugin may serve the pod instead. No node lists a class's implicit name.
            if resource.starts_with(IMPLICIT_PREFIX) {
                resolved.uncertain.set(resource, amount);
            } else {
                resolved.uncertain.add(&other_names);
            }
            resolved.claims.push(PodClaim {
                name: SmolStr::default(),
                source: ClaimSource::Extended(resource.into()),
                object: pod.extended_claim.clone(),
                spec: Some(Arc::new(ClaimSpec::of_class(class, count))),
            });
        }
        resolved
    }

    /// Says what Muster cannot work out about a claim, and what it does instead. `on_nodes` tries a choice's selectors on
    /// real devices, since some are too costly only there.
    pub fn caveats(
        &self,
        spec: &ClaimSpec,
        on_nodes: impl Fn(&DeviceChoice) -> Option<SelectorError>,
    ) -> Vec<String> {
        let mut found = Vec::new();
        for choice in spec.choices() {
            let class = &choice.device_class_name;
            let of_class = self
                .class(class)
                .into_iter()
                .flat_map(|class| &class.spec.selectors);
            let selectors = of_class.chain(&choice.selectors);
            let mut errors = selectors.filter_map(|selector| selector.compiled().err().cloned());
            let error = errors
                .find(SelectorError::is_unsupported)
                .or_else(|| on_nodes(choice));
            found.extend(error.map(|error| {
                format!("Muster cannot evaluate a selector ({error}), so it counts on any device of class {class} and leaves the choice to the scheduler")
            }));
            found.extend((choice.count().is_none() && !choice.admin_access).then(|| {
                format!("allocationMode All is charged as {MAX_DEVICES_IN_CLAIM} devices of class {class}, the most that one claim can have")
            }));
            found.extend(choice.has_capacity.then(|| {
                format!("a part of a device of class {class} is charged as a whole device, and only the scheduler checks that the part is free")
            }));
        }
        found
    }
}
