//! What one wrapper holds: its charge on its queue, and nodes for the pods that are not on one yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{ElasticPool, MakeRoom, Resources, Span, Time, Why};
use muster_workload::view::{Key, Pod, PodInfo, Uid};
use smol_str::SmolStr;

use super::gang::{Gang, Slots};
use super::misfit::Misfit;
use super::nodes::Nodes;
use super::order::Standing;
use super::placement::{Housing, Outlook, Wanted};
use super::queues::Seat;
use super::shape::Shape;
use super::trial::explained;

/// When a wrapper gives its room back. Earlier is less.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    /// Its pods are being removed.
    Now,
    By(Time),
    #[default]
    Unknown,
    /// Not until someone deletes it.
    Never,
}

/// What a wrapper, or what is left of one, holds now.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub seat: Seat,
    /// Whether it counts against `maxRunning`, and can be evicted.
    pub running: bool,
    /// It can be evicted although it is not `running`, as the pods of a wrapper that is gone can.
    pub evictable: bool,
    /// Its admission is not stored yet, and may never be. Nothing is evicted on the strength of it.
    pub unstored: bool,
    /// The API server refuses its deletions, so nobody may count on its room.
    pub undeletable: bool,
    /// What may be done for its pods that find no node.
    pub make_room: MakeRoom,
    /// How long its earlier attempts ran, of those that were preempted.
    pub lost: Span,
    pub standing: Standing,
    pub admitted: Time,
    pub end: End,
    /// What is still booked, with the pods that fill it.
    pub gang: Gang,
    /// Its pods that are past the gate and outside any booking.
    pub strays: Vec<Arc<Pod>>,
}

#[derive(Clone, Debug, Default)]
pub struct Booking {
    pub claim: Claim,
    /// What its queue has been charged.
    pub charged: Resources,
    /// By stage and group.
    pub housing: Vec<Vec<Housing>>,
    pub fences: Vec<(SmolStr, Arc<Shape>)>,
    /// Its fences stand on room that is being cleared for it.
    pub has_right_to_fences: bool,
    /// Why some of its pods are still gated.
    pub why: Option<Why>,
    /// Why it must give up its attempt, or these pods.
    pub evicted: Option<String>,
    pub shrunk: BTreeMap<Uid, String>,
}

impl Slots {
    /// Its pods that are past the gate and not on their way out.
    pub fn members(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.is_ungated() && pod.deleted.is_none())
    }

    /// How many of its slots need a hold, because no pod stands on a node for them.
    pub(super) fn unhoused(&self) -> usize {
        (self.count as usize).saturating_sub(self.members().filter(|pod| pod.node.is_some()).count())
    }

    /// What one more pod of this size adds to `excess`. A pod that is stopping fills a slot until it has ended.
    pub fn excess_of(&self, size: &Resources, past_the_gate: u32) -> Resources {
        if past_the_gate < self.count { size.beyond(self.request()) } else { size.clone() }
    }

    /// What its pods take beyond the booking.
    fn excess(&self) -> Resources {
        let leaving = self.pods.iter().filter(|pod| pod.is_ungated() && pod.deleted.is_some());
        let sizes = self.members().chain(leaving).map(|pod| pod.info.requests()).enumerate();
        sizes
            .map(|(index, size)| if index < self.count as usize { size.beyond(self.request()) } else { size.clone() })
            .sum()
    }
}

impl Claim {
    pub fn is_evictable(&self) -> bool {
        self.running || self.evictable
    }

    pub fn is_void(&self) -> bool {
        !self.running && self.gang.stages.is_empty() && self.strays.is_empty()
    }

    /// What is booked, with what its pods take beyond that. The pods of a finished item take the room of later ones.
    pub fn promised(&self) -> Resources {
        let strays = self.strays.iter().map(|pod| pod.info.requests().clone());
        let booked = self.gang.peak(|slots| if slots.finished { slots.excess() } else { slots.booked() });
        self.gang.groups().filter(|slots| !slots.finished).map(Slots::excess).chain([booked]).chain(strays).sum()
    }

    /// What its pods past the gate take, stopping or not.
    pub fn in_use(&self) -> Resources {
        let mut sum = Resources::default();
        self.pods().filter(|pod| pod.is_ungated()).for_each(|pod| sum.add(pod.info.requests()));
        sum
    }

    pub fn charge(&self) -> Resources {
        let mut charge = self.promised();
        if self.gang.groups().any(|slots| slots.finished && !slots.pods.is_empty()) {
            charge.raise_to(&self.in_use());
        }
        charge
    }

    /// How many of its pods are past the gate and beyond its slots.
    pub fn surplus(&self) -> usize {
        let beyond = |slots: &Slots| {
            slots.pods.iter().filter(|pod| pod.is_ungated()).count().saturating_sub(slots.count as usize)
        };
        self.gang.groups().map(beyond).sum::<usize>() + self.strays.len()
    }

    /// All of its live pods.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.gang.groups().flat_map(|slots| &slots.pods).chain(&self.strays)
    }
}

impl Booking {
    pub fn end(&self) -> End {
        if self.evicted.is_some() { End::Now } else { self.claim.end }
    }

    /// Its pods and holds, each with its node.
    pub fn standing_on(&self) -> impl Iterator<Item = (&SmolStr, &Arc<PodInfo>)> {
        let groups = self.claim.gang.groups().zip(self.housing.iter().flatten());
        let holds = groups.flat_map(|(slots, housing)| {
            housing.spots.iter().filter_map(|spot| Some((spot.node()?, &slots.shape.info)))
        });
        holds.chain(self.claim.pods().filter_map(|pod| Some((pod.node.as_ref()?, &pod.info))))
    }

    /// Holds the nodes that were found for the groups of its first stages.
    pub fn move_in(&mut self, key: &Key, found: Vec<Housing>, nodes: &mut Nodes) {
        let mut found = found.into_iter();
        self.housing.clear();
        for stage in &self.claim.gang.stages {
            let housing: Vec<_> =
                stage.groups.iter().map(|_| stage.due.then(|| found.next()).flatten().unwrap_or_default()).collect();
            stage
                .groups
                .iter()
                .zip(&housing)
                .for_each(|(slots, housing)| nodes.hold(key, &slots.shape.info, &housing.spots));
            self.housing.push(housing);
        }
    }

    /// Takes a new claim, and keeps the holds that it still needs. Returns whether any was given up.
    pub fn renew(&mut self, key: &Key, claim: Claim, nodes: &mut Nodes) -> bool {
        let (old, mut freed) = (std::mem::replace(&mut self.claim, claim), false);
        let stages = &self.claim.gang.stages;
        for (index, (stage, housing)) in old.gang.stages.iter().zip(&mut self.housing).enumerate() {
            for (position, (slots, Housing { spots, .. })) in stage.groups.iter().zip(housing).enumerate() {
                let new = stages.get(index).filter(|stage| stage.due).and_then(|stage| stage.groups.get(position));
                let kept = new.filter(|new| new.shape == slots.shape).map_or(0, Slots::unhoused).min(spots.len());
                freed |= kept < spots.len();
                nodes.release(key, &slots.shape.info, &spots.split_off(kept));
            }
        }
        self.housing.resize(stages.len(), Vec::new());
        for (housing, stage) in self.housing.iter_mut().zip(stages) {
            housing.resize(stage.groups.len(), Housing::default());
            for (housing, slots) in housing.iter_mut().zip(&stage.groups) {
                // After a restart only its pods know the domain.
                let key =
                    slots.shape.topology.as_ref().map(|topology| &topology.key).filter(|_| housing.domain.is_none());
                let known = key.and_then(|key| slots.members().find_map(|pod| nodes.label(pod.node.as_ref()?, key)));
                housing.domain = housing.domain.take().or(known.cloned());
            }
        }
        self.evicted = self.evicted.take().filter(|_| self.claim.is_evictable());
        self.shrunk.retain(|uid, _| self.claim.pods().any(|pod| pod.uid == *uid));
        freed
    }

    /// Gives up the holds on nodes that no longer suit, or have been filled by others.
    pub fn drop_fallen(&mut self, key: &Key, nodes: &mut Nodes) {
        for (Slots { shape, .. }, housing) in self.claim.gang.groups().zip(self.housing.iter_mut().flatten()) {
            nodes.release(key, &shape.info, &housing.spots);
            housing.spots.retain(|spot| {
                let stands = spot.node().is_none_or(|node| {
                    Outlook::new(nodes, &[], false).site(node).is_some_and(|site| site.room(shape) > 0)
                });
                if stands {
                    nodes.hold(key, &shape.info, std::slice::from_ref(spot));
                }
                stands
            });
        }
    }

    pub fn lacks_spots(&self, stage: usize) -> bool {
        let (housing, stage) = (&self.housing[stage], &self.claim.gang.stages[stage]);
        stage.due && stage.groups.iter().zip(housing).any(|(slots, housing)| housing.spots.len() < slots.unhoused())
    }

    pub fn is_housed(&self) -> bool {
        !(0..self.housing.len()).any(|stage| self.lacks_spots(stage))
    }

    pub fn has_begun(&self, stage: usize) -> bool {
        self.claim.gang.stages[stage].groups.iter().any(|slots| slots.members().next().is_some())
    }

    pub fn has_gated_pods(&self) -> bool {
        self.claim.pods().any(|pod| pod.is_gated())
    }

    pub fn unfence(&mut self, nodes: &mut Nodes) {
        self.has_right_to_fences = false;
        self.fences
            .drain(..)
            .for_each(|(node, shape)| nodes.change_fence(&node, shape.info.requests(), Resources::subtract));
    }

    /// Finds nodes for the slots that have none, and fences nodes for those that find none.
    pub fn house(&mut self, key: &Key, pools: &[ElasticPool], nodes: &mut Nodes) {
        for index in 0..self.housing.len() {
            if !self.lacks_spots(index) {
                continue;
            }
            let (begun, groups) = (self.has_begun(index), &self.claim.gang.stages[index].groups);
            let housing = &mut self.housing[index];
            if begun {
                for (slots, housing) in groups.iter().zip(housing.iter_mut()) {
                    let (mut outlook, count) =
                        (Outlook::new(nodes, pools, false), slots.unhoused() - housing.spots.len());
                    let found = outlook.place(&slots.shape, count, housing.domain.as_deref());
                    if found.spots.len() < count {
                        self.why = Some(Misfit::of(&outlook, &slots.shape, found.spots.len(), count).why);
                    }
                    nodes.hold(key, &slots.shape.info, &found.spots);
                    housing.spots.extend(found.spots);
                    housing.domain = found.domain;
                }
            } else {
                // Whole or nothing: two stages that each held a part could wait for one another for ever.
                groups
                    .iter()
                    .zip(housing.iter_mut())
                    .for_each(|(slots, old)| nodes.release(key, &slots.shape.info, &std::mem::take(old).spots));
                let wanted: Vec<_> =
                    groups.iter().map(|slots| Wanted { slots, count: slots.unhoused(), domain: None }).collect();
                let mut outlook = Outlook::new(nodes, pools, false);
                match outlook.place_all(&wanted) {
                    Ok(found) => *housing = found,
                    Err((group, placed)) => self.why = Some(explained(&outlook, wanted[group], placed).why),
                }
                groups
                    .iter()
                    .zip(housing.iter())
                    .for_each(|(slots, new)| nodes.hold(key, &slots.shape.info, &new.spots));
            }
            for (slots, housing) in groups.iter().zip(housing.iter()) {
                for _ in housing.spots.len()..slots.unhoused() {
                    let Some(node) = Outlook::new(nodes, pools, true).nearest(&slots.shape, housing.domain.as_deref())
                    else {
                        break;
                    };
                    nodes.change_fence(&node, slots.request(), Resources::add);
                    self.fences.push((node, slots.shape.clone()));
                }
            }
        }
    }
}
