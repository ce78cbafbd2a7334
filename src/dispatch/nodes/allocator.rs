//! Chooses devices for one pod's claims on one node, as kube-scheduler does: the first devices that work, in the order in
//! which their slices list them.

use std::sync::Arc;

use muster_api::Quantity;
use muster_workload::devices::{
    ClaimSpec, Device, DeviceChoice, DeviceId, DeviceRequest, MAX_DEVICES_IN_CLAIM,
};
use smallvec::SmallVec;

use super::device_table::{DeviceTable, IndexedSet};
use super::fit_error::FitError;

/// A search that has tried this many devices gives up, so that no claim can hold up a cycle.
const MAX_STEPS: usize = 4096;

pub const TOO_FEW_DEVICES: FitError =
    FitError::Other("short of free devices that match its claims");

/// Each with its driver.
pub type Devices<'a> = SmallVec<[(&'a Device, &'a str); 8]>;

pub struct Allocator<'a, F> {
    pub table: &'a DeviceTable,
    /// The devices of the node.
    pub sets: &'a [Arc<IndexedSet>],
    pub is_taken: F,
}

#[derive(Clone, Copy)]
struct Pick<'a> {
    claim: usize,
    request: &'a DeviceRequest,
    choice: &'a DeviceChoice,
    device: &'a Device,
    driver: &'a str,
}

impl Pick<'_> {
    fn takes_device(&self) -> bool {
        !self.choice.admin_access && !self.device.attributes.allows_multiple_allocations()
    }
}

struct Search<'a, 's, F> {
    allocator: &'s Allocator<'a, F>,
    claims: &'s [&'a ClaimSpec],
    requests: SmallVec<[(usize, &'a DeviceRequest); 4]>,
    picks: SmallVec<[Pick<'a>; 8]>,
    steps: usize,
}

/// The devices of these sets that suit a choice, whether they are free or not.
pub fn matching<'a>(
    table: &DeviceTable,
    sets: impl IntoIterator<Item = &'a Arc<IndexedSet>>,
    choice: &DeviceChoice,
) -> Result<Devices<'a>, FitError<'static>> {
    let (class, mut found) = (
        table
            .class(&choice.device_class_name)
            .ok_or(TOO_FEW_DEVICES)?,
        Devices::new(),
    );
    let is_tolerated = |device: &Device| {
        device.taints.iter().all(|taint| {
            choice
                .tolerations
                .iter()
                .any(|toleration| toleration.tolerates(taint))
        })
    };
    for indexed in sets {
        let matches = indexed.matches(class.spec.selectors.iter().chain(&choice.selectors));
        if matches.failing != 0 {
            return Err(FitError::Other(
                "with a device on which its selector has an error",
            ));
        }
        let devices = indexed
            .set
            .devices
            .iter()
            .enumerate()
            .take_while(|_| matches.matching != 0);
        let suitable = devices
            .filter(|(bit, device)| matches.matching >> bit & 1 == 1 && is_tolerated(device));
        found.extend(suitable.map(|(_, device)| (device, indexed.set.driver.as_str())));
    }
    Ok(found)
}

impl<'a, F: Fn(DeviceId) -> bool> Allocator<'a, F> {
    pub fn is_free(&self, device: &Device) -> bool {
        device.attributes.allows_multiple_allocations()
            || !((self.is_taken)(device.id) || self.table.is_held(device.id))
    }

    /// The devices that the claims take, each with the index of its claim.
    pub fn allocate(
        &self,
        claims: &[&'a ClaimSpec],
    ) -> Result<SmallVec<[(usize, DeviceId); 8]>, FitError<'static>> {
        let requests = claims
            .iter()
            .enumerate()
            .flat_map(|(index, claim)| claim.requests.iter().map(move |request| (index, request)));
        let mut search = Search {
            allocator: self,
            claims,
            requests: requests.collect(),
            picks: SmallVec::new(),
            steps: 0,
        };
        if !search.meet_from(0)? {
            return Err(TOO_FEW_DEVICES);
        }
        let taking = search.picks.iter().filter(|pick| !pick.choice.admin_access);
        Ok(taking.map(|pick| (pick.claim, pick.device.id)).collect())
    }
}

impl<'a, F: Fn(DeviceId) -> bool> Search<'a, '_, F> {
    /// Meets the requests from this index on. If it cannot, it leaves `picks` as they were.
    fn meet_from(&mut self, index: usize) -> Result<bool, FitError<'static>> {
        let Some(&(claim, request)) = self.requests.get(index) else {
            return Ok(true);
        };
        for choice in request.choices() {
            let mut devices = matching(self.allocator.table, self.allocator.sets, choice)?;
            let count = choice
                .count()
                .map_or(devices.len().max(1), |count| count as usize);
            devices.retain(|(device, _)| choice.admin_access || self.allocator.is_free(device));
            let of_claim = self.picks.iter().filter(|pick| pick.claim == claim).count();
            let options = devices.iter().map(|&(device, driver)| Pick {
                claim,
                request,
                choice,
                device,
                driver,
            });
            let options = SmallVec::<[Pick; 8]>::from_iter(options);
            if of_claim + count <= MAX_DEVICES_IN_CLAIM as usize
                && self.pick(index, &options, count)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Picks `count` more of these devices for the request at `index`, and goes on with the later requests.
    fn pick(
        &mut self,
        index: usize,
        options: &[Pick<'a>],
        count: usize,
    ) -> Result<bool, FitError<'static>> {
        if count == 0 {
            return self.meet_from(index + 1);
        }
        let usable = SmallVec::<[Pick; 8]>::from_iter(
            options.iter().copied().filter(|option| self.allows(option)),
        );
        for at in 0..(usable.len() + 1).saturating_sub(count) {
            self.steps += 1;
            if self.steps > MAX_STEPS {
                break;
            }
            self.picks.push(usable[at]);
            if self.pick(index, &usable[at + 1..], count - 1)? {
                return Ok(true);
            }
            self.picks.pop();
        }
        Ok(false)
    }

    fn allows(&self, new: &Pick<'a>) -> bool {
        let is_picked = |pick: &Pick| {
            let is_in_same_claim =
                pick.claim == new.claim && !new.device.attributes.allows_multiple_allocations();
            pick.device.id == new.device.id
                && (is_in_same_claim || (pick.takes_device() && new.takes_device()))
        };
        !self.picks.iter().any(is_picked)
            && self.meets_constraints(new)
            && self.has_counters_for(new)
    }

    fn meets_constraints(&self, new: &Pick<'a>) -> bool {
        let constraints = self.claims[new.claim].constraints.iter();
        constraints
            .filter(|constraint| constraint.applies_to(new.request, new.choice))
            .all(|constraint| {
                let (name, must_match) =
                    match (&constraint.match_attribute, &constraint.distinct_attribute) {
                        (Some(name), _) => (name, true),
                        (_, Some(name)) => (name, false),
                        _ => return true,
                    };
                let value = |pick: &Pick<'a>| pick.device.attributes.get(pick.driver, name);
                let mut earlier = self.picks.iter().filter(|pick| {
                    pick.claim == new.claim && constraint.applies_to(pick.request, pick.choice)
                });
                value(new).is_some()
                    && earlier.all(|pick| (value(pick) == value(new)) == must_match)
            })
    }

    /// Whether other partitions of the same hardware leave enough for the device.
    fn has_counters_for(&self, new: &Pick) -> bool {
        let is_in_use = |device: &&Device| {
            device.id != new.device.id
                && (!self.allocator.is_free(device)
                    || self.picks.iter().any(|pick| pick.device.id == device.id))
        };
        new.device.consumes.iter().all(|(counter, asked)| {
            let in_use = self
                .allocator
                .sets
                .iter()
                .flat_map(|indexed| &indexed.set.devices)
                .filter(is_in_use);
            let amounts = in_use
                .flat_map(|device| &device.consumes)
                .filter(|(other, _)| other == counter);
            amounts
                .map(|(_, amount)| *amount)
                .fold(*asked, Quantity::plus)
                <= self.allocator.table.counter(*counter)
        })
    }
}
