//! Works out the claims of a gang's pods, from the cluster's objects and from those among the wrapper's own items.

use std::sync::Arc;

use muster_api::{Resources, json};
use muster_workload::devices::{
    ClaimSource, ClaimTemplate, DeviceCatalog, DeviceChoice, ResourceClaim,
};
use muster_workload::item::{Group, Item, Source, ValidatedItems};
use muster_workload::view::{Key, PodInfo};
use serde::de::DeserializeOwned;

use crate::ledger::Ledger;
use crate::model::{ComingClaims, Gang};

/// The items of a kind, by their objects' names. One that cannot be read is left for the API server to refuse.
fn items_of<'a, T: DeserializeOwned>(
    validated: &'a ValidatedItems,
    kind: (&'a str, &'a str),
    field: &'a str,
) -> impl Iterator<Item = (&'a str, T)> {
    let targets = validated
        .items
        .iter()
        .filter_map(|item| item.target.as_ref());
    targets
        .filter(move |target| target.kind.names() == kind)
        .filter_map(move |target| {
            let tree = target.template.as_ref()?.tree().ok()?;
            Some((
                target.name.as_str(),
                json::read_tree("", tree.pointer(field)?).ok()?,
            ))
        })
}

/// The pod with the devices that its claims ask for.
pub fn with_devices(info: PodInfo, catalog: &DeviceCatalog, validated: &ValidatedItems) -> PodInfo {
    let Some(devices) = &info.devices else {
        return info.with_devices(catalog).unwrap_or(info);
    };
    let (namespace, mut catalog) = (&info.namespace, catalog.part_for(&info.namespace, devices));
    for (name, template) in
        items_of::<ClaimTemplate>(validated, ("resource.k8s.io", "ResourceClaimTemplate"), "")
    {
        catalog.set_template(namespace, name, Some(template.spec()));
    }
    for (name, claim) in
        items_of::<ResourceClaim>(validated, ("resource.k8s.io", "ResourceClaim"), "")
    {
        catalog.set_shared_claim(namespace, name, claim.shared_spec());
    }
    info.with_devices(&catalog).unwrap_or(info)
}

pub fn coming_claims(
    info: &PodInfo,
    item: &Item,
    group: &Group,
    validated: &ValidatedItems,
) -> Option<Arc<ComingClaims>> {
    (!info.volumes.is_empty() || info.devices.is_some()).then_some(())?;
    // An operator may make a claim for such an object, as NVIDIA's does for a ComputeDomain.
    let is_of_operator = |other: &Item| {
        let mut groups = other.target.iter().map(|target| target.kind.names().0);
        other.groups.is_empty()
            && groups.any(|group| group.contains('.') && !group.ends_with(".k8s.io"))
    };
    let volumes = items_of(validated, ("", "PersistentVolumeClaim"), "/spec")
        .map(|(name, spec)| (name.into(), spec));
    Some(Arc::new(ComingClaims {
        volumes: volumes.collect(),
        may_be_any: !item.after.is_empty()
            || !matches!(group.source, Source::Path(_) | Source::Existing)
            || validated.items.iter().any(is_of_operator),
    }))
}

/// Charges each shared claim to the first group of each item that names it, unless an item that runs beside it has paid.
pub fn charge_shared_claims(gang: &mut Gang, catalog: &DeviceCatalog) {
    let mut paid = Vec::new();
    for item in &mut gang.items {
        let before = paid.len();
        for group in item.groups.iter_mut().filter(|group| group.count > 0) {
            let mut charge = Resources::NONE;
            for claim in group
                .requirements
                .info
                .devices
                .iter()
                .flat_map(|devices| devices.shared())
            {
                // An item that comes later may run when the others have ended.
                if !paid[if item.after.is_empty() { 0 } else { before }..].contains(&claim.object) {
                    paid.push(claim.object.clone());
                    claim
                        .spec
                        .iter()
                        .for_each(|spec| charge.add(&catalog.charge(spec)));
                }
            }
            if !charge.is_empty() {
                Arc::make_mut(&mut group.requirements).shared_devices = charge;
            }
        }
        paid.truncate(if item.after.is_empty() {
            paid.len()
        } else {
            before
        });
    }
}

/// Selectors are tried only on the nodes that the wrapper has, so some of the warnings come with its admission.
pub fn device_warnings(
    ledger: &Ledger,
    key: &Key,
    gang: &Gang,
    catalog: &DeviceCatalog,
) -> Vec<String> {
    let on_nodes = |choice: &DeviceChoice| {
        let (nodes, booking) = (ledger.nodes(), ledger.bookings().get(key)?);
        let mut each = booking.on_nodes.chunk_by(|a, b| a.0 == b.0);
        each.find_map(|pods| {
            nodes
                .devices()
                .unevaluated(&nodes.info(pods[0].0).device_sets, choice)
        })
    };
    let mut warnings = Vec::new();
    for group in gang
        .groups()
        .filter(|group| !group.requirements.placed_by_backend)
    {
        let may_come = group
            .requirements
            .coming_claims
            .as_ref()
            .is_some_and(|coming| coming.may_be_any);
        for claim in group
            .requirements
            .info
            .devices
            .iter()
            .flat_map(|devices| &devices.claims)
        {
            let caveats = match &claim.spec {
                Some(spec) => catalog.caveats(spec, on_nodes),
                None if may_come => vec![
                    "it is not defined yet, so its devices are checked only when the pods exist"
                        .into(),
                ],
                None => Vec::new(),
            };
            let what = match &claim.source {
                ClaimSource::Extended(resource) => resource.to_string(),
                _ => format!("claim {:?}", claim.name),
            };
            warnings.extend(
                caveats
                    .iter()
                    .map(|caveat| format!("{what} of {}: {caveat}", group.name)),
            );
        }
    }
    warnings.dedup();
    warnings
}
