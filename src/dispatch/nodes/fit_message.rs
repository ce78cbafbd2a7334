//! Says why pods found no nodes. The message names no item, because all gangs of an equivalence class share it.

use std::collections::BTreeMap;

use muster_api::{PODS, Quantity, Reason, Resources, Why};

use super::domain_rules::DomainRules;
use super::filters::{check, is_suitable};
use super::fit_error::{ANTI_AFFINITY, FitError};
use super::view::{NodeSnapshot, PodToPlace};
use crate::model::PodRequirements;

/// `None` is a node that passes every filter, so that only the group's topology can have ruled it out.
fn describe(error: Option<FitError>, request: &Resources) -> String {
    match error {
        None => "in another domain".into(),
        Some(FitError::NotSelected) => "not selected".into(),
        Some(FitError::TooSmall) => "too small".into(),
        Some(FitError::Tainted(taint)) => format!("tainted {taint}"),
        Some(FitError::Insufficient(bits)) => {
            let short = (0..u64::BITS)
                .zip(request.iter())
                .filter(|(bit, _)| bits >> bit & 1 == 1);
            format!(
                "short of {}",
                Vec::from_iter(short.map(|(_, (name, _))| name)).join(" and ")
            )
        }
        Some(FitError::OthersAntiAffinity) => ANTI_AFFINITY.into(),
        Some(FitError::ByLabel(text, key)) => format!("{text} {key}"),
        Some(FitError::Other(text)) => text.into(),
    }
}

/// The nodes that a pod selects, counted by why they do not take it.
#[derive(Default)]
struct NodeCounts<'a> {
    by_error: Vec<(Option<FitError<'a>>, usize)>,
    selected: usize,
    too_small: usize,
    suitable: usize,
    /// Of each resource, the most that a node has which is too small.
    largest: Resources,
    /// Of each resource, the most that is free on a suitable node.
    most_free: Resources,
}

impl<'a> NodeCounts<'a> {
    fn new(snapshot: &NodeSnapshot<'a>, pod: &PodToPlace<'a>) -> Self {
        let rules = DomainRules::new(snapshot, pod);
        let (mut counts, mut most_free) = (Self::default(), vec![0; pod.request.len()]);
        for view in snapshot.views() {
            let error = check(pod, &view)
                .err()
                .or_else(|| rules.as_ref()?.check(&view).err());
            match error {
                Some(FitError::NotSelected) => continue,
                Some(FitError::TooSmall) => {
                    counts.too_small += 1;
                    counts.largest.raise_to(&view.node.allocatable);
                }
                _ if matches!(error, Some(FitError::Insufficient(_)))
                    || is_suitable(pod, &view) =>
                {
                    counts.suitable += 1;
                    most_free
                        .iter_mut()
                        .zip(&pod.request)
                        .for_each(|(most, (column, _))| *most = view.free(*column).max(*most));
                }
                _ => {}
            }
            counts.selected += 1;
            match counts
                .by_error
                .iter_mut()
                .find(|(known, _)| *known == error)
            {
                Some((_, count)) => *count += 1,
                None => counts.by_error.push((error, 1)),
            }
        }
        let request = pod.info.node_requests();
        let names = request.iter().map(|(name, _)| name);
        Self {
            most_free: names
                .zip(
                    most_free
                        .into_iter()
                        .map(|free| Quantity::from_milli(free as u128)),
                )
                .collect(),
            ..counts
        }
    }
}

fn why_none_is_selected(snapshot: &NodeSnapshot, requirements: &PodRequirements) -> String {
    let has = |key: &String, is_selected: bool| {
        let mut labelled = snapshot
            .views()
            .filter(|view| view.node.labels.contains_key(key));
        labelled.any(|view| {
            !is_selected || requirements.has_affinity_for(&view.info.name, &view.node.labels)
        })
    };
    let (keys, mut nodes) = (requirements.topology_keys(), snapshot.views());
    let role = |key| {
        if keys.last() == Some(key) {
            "the topology key"
        } else {
            "a wider level of the topology"
        }
    };
    if snapshot.views().next().is_none() {
        "the cluster has no node".into()
    } else if let Some(key) = keys.iter().rfind(|key| !has(key, false)) {
        format!("no node has the label {key}, which is {}", role(key))
    } else if !nodes.any(|view| requirements.has_affinity_for(&view.info.name, &view.node.labels)) {
        "no node matches the node selector and affinity".into()
    } else if let Some(key) = keys.iter().rfind(|key| !has(key, true)) {
        format!(
            "no node that the selector and affinity allow has the label {key}, which is {}",
            role(key)
        )
    } else {
        "no node that the selector and affinity allow is in its topology domain".into()
    }
}

fn topology_note(pod: &PodToPlace) -> String {
    let Some(topology) = &pod.requirements.topology else {
        return String::new();
    };
    let key = |depth: usize| topology.levels[..depth].last();
    let together = topology
        .wrapper
        .filter(|level| level.is_required && level.depth < topology.required_depth());
    let notes = [
        key(topology.required_depth()).map(|key| format!(", within one value of {key}")),
        together
            .and_then(|level| key(level.depth))
            .map(|key| format!(", with the whole wrapper within one value of {key}")),
        pod.slices.and_then(|slices| {
            Some(format!(
                ", in slices of {} within one value of {}",
                slices.size,
                key(slices.depth)?
            ))
        }),
    ];
    notes.into_iter().flatten().collect()
}

/// Why only `placed` of `count` pods found room. The snapshot must include those that did. This looks at every node.
pub fn fit_message(snapshot: &NodeSnapshot, pod: &PodToPlace, placed: usize, count: usize) -> Why {
    let of_volumes = pod
        .volumes
        .as_ref()
        .and_then(|needs| needs.obstacle.as_ref());
    if let Some(missing) = of_volumes.or(pod.missing_device_object.as_ref()) {
        return Why::new(Reason::InputMissing, missing);
    }
    let (request, counts) = (&*pod.info.node_requests(), NodeCounts::new(snapshot, pod));
    let mut causes = BTreeMap::<String, usize>::new();
    counts
        .by_error
        .iter()
        .for_each(|(error, count)| *causes.entry(describe(*error, request)).or_default() += count);
    let causes = Vec::from_iter(
        causes
            .iter()
            .take(6)
            .map(|(cause, count)| format!("{count} {cause}")),
    )
    .join(", ");
    let shortfalls = |most: &Resources, which: &str| {
        let short = request.beyond(most);
        let each = short.iter().map(|(name, by)| {
            format!(
                "; {name} is short by {by} on the {which} node ({} there)",
                most.get(name)
            )
        });
        each.collect::<String>()
    };
    let each = request.without(PODS);
    let one_pod = format!("a pod that asks for {each}");
    let has_placed = placed > 0 || snapshot.placed.is_some_and(|loads| !loads.is_empty());
    let all_refuse = counts.by_error.iter().all(|(error, _)| error.is_some());
    let unsuitable = |message| Why::new(Reason::NoSuitableNode, message);
    if counts.selected == 0 {
        unsuitable(format!(
            "{} for {one_pod}",
            why_none_is_selected(snapshot, pod.requirements)
        ))
    } else if counts.selected == counts.too_small {
        unsuitable(format!(
            "no node is large enough for {one_pod}{}",
            shortfalls(&counts.largest, "largest")
        ))
    } else if counts.suitable == 0 || (snapshot.is_emptied && !has_placed && all_refuse) {
        unsuitable(format!("no node can take {one_pod} (nodes: {causes})"))
    } else {
        let within = topology_note(pod);
        let room = match count {
            1 if has_placed => format!("no node has room for one more pod that asks for {each}"),
            1 => format!("no node has room for {one_pod}"),
            _ => format!("nodes have room for {placed} of {count} pods that ask for {each} each"),
        };
        // What is free beside the gang's own pods is no amount that a user could find on a node.
        let message = if has_placed {
            format!("{room}{within} (nodes, after placing the pods that fit: {causes})")
        } else {
            let emptiest = shortfalls(&counts.most_free, "emptiest");
            format!("{room}{within} (nodes: {causes}){emptiest}")
        };
        Why::new(Reason::NodesFull, message)
    }
}
