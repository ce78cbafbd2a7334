//! Says why pods found no nodes. It names no item, since gangs that look alike share one explanation.

use std::collections::BTreeMap;

use muster_api::{PODS, Reason, Resources, TopologyMode, Why};

use super::placement::{Clash, Outlook, Site};
use super::shape::{Shape, Unsuitable};
use super::survey::{Column, Survey};

#[derive(Clone, Debug)]
pub struct Misfit {
    pub why: Why,
    /// Another pod's anti-affinity stood in the way, so a pod with other labels might fit.
    pub personal: bool,
}

/// Why one node takes no more of the pods.
#[derive(Clone, Copy, PartialEq)]
enum Cause<'a> {
    Unsuitable(Unsuitable<'a>),
    /// A bit for each resource of the request.
    Short(u64),
    Clash(Option<Clash>),
}

impl Cause<'_> {
    fn text(self, request: &Resources) -> String {
        match self {
            Self::Unsuitable(Unsuitable::NotSelected) => "not selected".into(),
            Self::Unsuitable(Unsuitable::TooSmall) => "too small".into(),
            Self::Unsuitable(Unsuitable::NotReady) => "not ready".into(),
            Self::Unsuitable(Unsuitable::Cordoned) => "cordoned".into(),
            Self::Unsuitable(Unsuitable::Tainted(taint)) => format!("tainted {taint}"),
            Self::Short(bits) => {
                let short = (0..u64::BITS).zip(request.iter()).filter(|(bit, _)| bits >> bit & 1 == 1);
                format!("short of {}", Vec::from_iter(short.map(|(_, (name, _))| name)).join(" and "))
            }
            Self::Clash(None) => "in another domain".into(),
            Self::Clash(Some(Clash::Room)) => "short of room".into(),
            Self::Clash(Some(Clash::Port)) => "using the host port".into(),
            Self::Clash(Some(Clash::Repels | Clash::Repelled)) => "barred by anti-affinity".into(),
        }
    }
}

/// The nodes that a shape selects, counted by cause.
#[derive(Default)]
struct Census<'a> {
    causes: Vec<(Cause<'a>, usize)>,
    /// Of each resource, the most on a node that is too small, and the most that is free on one that suits.
    largest: Resources,
    roomiest: Resources,
}

impl<'a> Census<'a> {
    fn new(outlook: &Outlook<'a>, shape: &Shape) -> Self {
        let (survey, mut census) = (Survey::new(outlook, shape), Self::default());
        let mut roomiest = vec![None; survey.asked.len()];
        for (row, (name, node)) in survey.rows().zip(&outlook.nodes.table.rows) {
            let cause = match shape.suits_if(!survey.is_too_small(row), name, node) {
                Err(Unsuitable::NotSelected) => continue,
                Err(unsuitable) => Cause::Unsuitable(unsuitable),
                Ok(()) => {
                    let mut short = 0;
                    for ((bit, column), most) in (0..).zip(&survey.asked).zip(&mut roomiest) {
                        let free = survey.free(row, column);
                        short |= u64::from(free < column.asked).unbounded_shl(bit);
                        *most = most.filter(|(most, _)| *most >= free).or(Some((free, row.index)));
                    }
                    let clash = || Cause::Clash(survey.site(row.index).and_then(|site| site.clash(&shape.info)));
                    if short == 0 { clash() } else { Cause::Short(short) }
                }
            };
            if cause == Cause::Unsuitable(Unsuitable::TooSmall) {
                census.largest.raise_to(&node.allocatable);
            }
            match census.causes.iter_mut().find(|(known, _)| *known == cause) {
                Some((_, count)) => *count += 1,
                None => census.causes.push((cause, 1)),
            }
        }
        let free = |(column, most): (&Column, Option<(f64, usize)>)| {
            Some((column.resource.to_owned(), survey.site(most?.1)?.free(column.resource)))
        };
        Self { roomiest: survey.asked.iter().zip(roomiest).filter_map(free).collect(), ..census }
    }

    fn count(&self, counts: impl Fn(Cause) -> bool) -> usize {
        self.causes.iter().filter(|(cause, _)| counts(*cause)).map(|(_, count)| count).sum()
    }
}

fn why_none_is_selected(outlook: &Outlook, shape: &Shape) -> String {
    let anywhere = Shape { topology: None, ..shape.clone() };
    let is_selected = |site: Site| anywhere.suits(site.name, site.node) != Err(Unsuitable::NotSelected);
    let key = shape.topology.as_ref().filter(|topology| topology.mode == TopologyMode::Required).map(|t| &t.key);
    match key {
        _ if outlook.sites().next().is_none() => "the cluster has no node".into(),
        Some(key) if !outlook.sites().any(|site| site.node.labels.contains_key(key)) => {
            format!("no node has the label {key}, which is the topology key")
        }
        Some(key) if outlook.sites().any(is_selected) => {
            format!("no node that the selector and affinity allow has the label {key}, which is the topology key")
        }
        _ => "no node matches the node selector and affinity".into(),
    }
}

impl Misfit {
    /// The outlook has taken the `placed` pods that did find room.
    pub fn of(outlook: &Outlook, shape: &Shape, placed: usize, count: usize) -> Self {
        let (request, census) = (shape.info.requests(), Census::new(outlook, shape));
        let (selected, suitable) = (census.count(|_| true), census.count(|c| !matches!(c, Cause::Unsuitable(_))));
        let too_small = census.count(|cause| cause == Cause::Unsuitable(Unsuitable::TooSmall));
        let personal = census.count(|cause| cause == Cause::Clash(Some(Clash::Repelled))) > 0;
        let Census { largest, roomiest, .. } = &census;
        let mut causes: BTreeMap<String, usize> = BTreeMap::new();
        census.causes.iter().for_each(|(cause, count)| *causes.entry(cause.text(request)).or_default() += count);
        let pod = format!("a pod that asks for {}", request.without(PODS));
        let causes = Vec::from_iter(causes.iter().take(6).map(|(cause, count)| format!("{count} {cause}"))).join(", ");
        let lacking = |most: &Resources, what: &str| {
            let lacks = request.beyond(most);
            let words = lacks.iter().map(|(name, short)| {
                format!("; {name} is short by {short} on the {what} node ({} there)", most.get(name))
            });
            words.collect::<String>()
        };
        let why = if selected == 0 {
            Why::new(Reason::NoSuitableNode, format!("{} for {pod}", why_none_is_selected(outlook, shape)))
        } else if selected == too_small {
            Why::new(
                Reason::NoSuitableNode,
                format!("no node is large enough for {pod}{}", lacking(largest, "largest")),
            )
        } else if suitable == 0 {
            Why::new(Reason::NoSuitableNode, format!("no node can take {pod} (nodes: {causes})"))
        } else {
            let each = request.without(PODS);
            let key = shape
                .topology
                .as_ref()
                .filter(|topology| topology.mode == TopologyMode::Required)
                .map(|topology| &topology.key);
            let within = key.map(|key| format!(", within one value of {key}")).unwrap_or_default();
            let room = format!(
                "nodes have room for {placed} of {count} pods that ask for {each} each{within} (nodes: {causes})"
            );
            Why::new(Reason::NodesFull, room + &lacking(roomiest, "emptiest"))
        };
        Self { why, personal }
    }
}
