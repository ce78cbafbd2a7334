//! The filters for volumes: whether a node can reach them, and whether it can attach them.

use std::collections::BTreeSet;

use muster_workload::resources::{HOSTNAME, PodVolume};
use muster_workload::view::PersistentVolume;
use smallvec::SmallVec;

use super::fit_error::{FitError, UNLIMITED, require};
use super::storage::VolumeNeeds;
use super::view::{NodeView, PodToPlace};

const NO_FREE_VOLUME: FitError = FitError::Other("without a free volume of its storage class");

fn reaches(node: &NodeView, volume: &PersistentVolume) -> bool {
    let labels = &node.node.labels;
    // As in kube-scheduler, zone labels do not apply to a node that has none.
    let has_zone = || {
        labels.keys().any(|key| {
            matches!(
                key.strip_prefix("topology.kubernetes.io/"),
                Some("zone" | "region")
            )
        })
    };
    let is_in = |(key, values): &(&str, Vec<String>)| {
        labels.get(*key).is_some_and(|own| values.contains(own))
    };
    volume
        .nodes
        .as_ref()
        .is_none_or(|terms| terms.matches(&node.info.name, labels))
        && (volume.zones.iter().all(is_in) || !has_zone())
}

pub fn room_by_reach<'a>(needs: &VolumeNeeds, node: &NodeView) -> Result<usize, FitError<'a>> {
    require(
        needs.obstacle.is_none(),
        FitError::Other("without its volume"),
    )?;
    require(
        needs.bound.iter().all(|volume| reaches(node, volume)),
        FitError::Other("out of reach of its volume"),
    )?;
    for claim in &needs.unbound {
        let is_allowed = claim
            .class
            .nodes
            .as_ref()
            .is_none_or(|terms| terms.matches(&node.info.name, &node.node.labels));
        if claim.class.provisioner.is_none() || !is_allowed {
            let offers = claim
                .offers_near(node.label(HOSTNAME))
                .filter(|volume| reaches(node, volume))
                .count();
            let cause = match claim.class.provisioner {
                Some(_) => FitError::Other("outside the allowedTopologies of its storage class"),
                None => NO_FREE_VOLUME,
            };
            require(offers > 0, cause)?;
        }
    }
    Ok(UNLIMITED)
}

/// Where a class makes no volumes, each unbound claim on a node takes one of those that exist.
pub fn room_by_free_volumes<'a>(
    pod: &PodToPlace,
    needs: &VolumeNeeds,
    node: &NodeView,
) -> Result<usize, FitError<'a>> {
    let (storage, mut room) = (node.nodes().storage(), UNLIMITED);
    for claim in needs
        .unbound
        .iter()
        .filter(|claim| claim.class.provisioner.is_none())
    {
        let (mut named, mut others) = (BTreeSet::new(), 0);
        let own = needs
            .unbound
            .iter()
            .filter(|other| std::ptr::eq(other.class, claim.class));
        named.extend(
            own.clone()
                .filter_map(|claim| Some((&pod.info.namespace, claim.name?))),
        );
        for (other, count) in node.pods_and_reserved(|other| !other.volumes.is_empty()) {
            for theirs in storage
                .needs(other, other, None)
                .unbound
                .iter()
                .filter(|theirs| std::ptr::eq(theirs.class, claim.class))
            {
                match theirs.name {
                    Some(name) => _ = named.insert((&other.namespace, name)),
                    None => others += count,
                }
            }
        }
        let offers = claim
            .offers_near(node.label(HOSTNAME))
            .filter(|volume| reaches(node, volume))
            .count();
        let for_each_pod = own.filter(|claim| claim.name.is_none()).count();
        require(
            offers >= named.len() + others + for_each_pod,
            NO_FREE_VOLUME,
        )?;
        room = room.min(
            (offers - named.len() - others)
                .checked_div(for_each_pod)
                .unwrap_or(UNLIMITED),
        );
    }
    Ok(room)
}

/// A claim that several pods of a node use is attached once.
pub fn room_by_attach_limits<'a>(pod: &PodToPlace, node: &NodeView) -> Result<usize, FitError<'a>> {
    let (storage, mut room) = (node.nodes().storage(), UNLIMITED);
    let limited = storage.drivers.get(&node.info.name).into_iter().flatten();
    for (driver, limit) in limited.filter_map(|driver| Some((&driver.name, driver.limit()?))) {
        let coming = pod.requirements.coming_claims.as_deref();
        let is_of_driver =
            |owner, volume: &PodVolume| storage.driver_name(owner, volume, coming) == Some(driver);
        let own = SmallVec::<[_; 4]>::from_iter(
            pod.info
                .volumes
                .iter()
                .filter(|volume| is_of_driver(pod.info, volume)),
        );
        if own.is_empty() {
            continue;
        }
        let (mut named, mut others) = (BTreeSet::new(), 0);
        for (other, count) in node.pods_and_reserved(|other| !other.volumes.is_empty()) {
            for volume in other
                .volumes
                .iter()
                .filter(|volume| is_of_driver(other, volume))
            {
                match volume {
                    PodVolume::Claim(name) => _ = named.insert((&other.namespace, name)),
                    PodVolume::PerPod(_) => others += count,
                }
            }
        }
        let (before, mut for_each_pod) = (named.len(), 0);
        for volume in own {
            match volume {
                PodVolume::Claim(name) => _ = named.insert((&pod.info.namespace, name)),
                PodVolume::PerPod(_) => for_each_pod += 1,
            }
        }
        let (used, adds_nothing) = (
            named.len() + others,
            named.len() == before && for_each_pod == 0,
        );
        require(
            adds_nothing || used + for_each_pod <= limit,
            FitError::Other("at the limit of attached volumes"),
        )?;
        room = room.min(
            limit
                .saturating_sub(used)
                .checked_div(for_each_pod)
                .unwrap_or(UNLIMITED),
        );
    }
    Ok(room)
}
