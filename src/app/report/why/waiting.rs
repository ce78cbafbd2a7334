//! Compares a waiting gang with each of its limits, and finds the work that it waits for.

use muster_api::{PODS, Quantity, Reason, ResourceList, Time, split_flavor};
use muster_dispatch::{End, Inquiry, Limit, Need, Remedies};
use muster_engine::Snapshot;
use muster_workload::view::Key;
use serde::Serialize;

use super::holders::{self, Holder, OtherWork};
use crate::app::report::Work;

/// The most entries that are listed of the work ahead, and of the work that holds resources.
const LISTED: usize = 10;
/// The most gangs ahead that are tried on empty nodes, which takes long in a large cluster.
const EXAMINED: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum LimitSource {
    Queue,
    /// What a queue can have, less what lending limits below it keep for other queues.
    Lending,
    ResourceQuota,
    Nodes,
    Backend,
}

/// One limit on one resource. If another system enforces it, `asked` is the only number.
#[derive(Debug, Serialize)]
pub struct LimitCheck {
    pub source: LimitSource,
    /// The name of the queue, the quota, the task group or the back end.
    pub name: String,
    /// Set if the limit holds only in this flavor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flavor: Option<String>,
    /// A resource, a quota's key, or `maxRunning`.
    pub resource: String,
    pub asked: Quantity,
    pub free: Option<Quantity>,
    pub limit: Option<Quantity>,
    pub short: Quantity,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
}

#[derive(Debug, Serialize)]
pub struct Ahead {
    #[serde(flatten)]
    pub who: OtherWork,
    pub reason: Reason,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    pub queue: String,
    pub request: ResourceList,
    pub place_in_line: Option<u32>,
    /// If false, the place is the one in the status, which is rounded up.
    pub place_is_exact: bool,
    pub estimated_start: Option<Time>,
    /// Whether everything that the gang needs is free, so that only the controller has yet to act.
    pub fits_now: bool,
    /// Why it would not fit even if nothing else ran.
    pub never_fits: Vec<String>,
    /// Whose reservation or turn it waits for, or what else keeps it from being queued for the time being.
    pub held_back: Option<String>,
    /// Why the work is not queued at all, however much is free.
    pub obstacle: Option<Reason>,
    /// Why the nodes could not take it even if they were empty.
    #[serde(skip)]
    pub(super) fit_error: Option<Reason>,
    /// The flavor that the gang is nearest to fitting. The holders and the remedies are for this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flavor: Option<String>,
    /// Why the gang cannot use each of the flavors that have no limits here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<String>,
    /// Those of every flavor that the gang can use. It must fit in one of them.
    pub limits: Vec<LimitCheck>,
    /// The first ten, and how many there are. Work that can never fit is left out.
    pub ahead: Vec<Ahead>,
    pub ahead_count: usize,
    pub holders: Vec<Holder>,
    pub holder_count: usize,
    pub awaited_count: usize,
    /// When the last of those that are awaited ends, if each has a run timeout.
    pub room_by: Option<Time>,
}

impl LimitCheck {
    pub fn title(&self) -> String {
        let flavor = self
            .flavor
            .as_ref()
            .map(|name| format!(" in flavor {name}"));
        let (name, flavor) = (&self.name, flavor.unwrap_or_default());
        match self.source {
            LimitSource::Queue => format!("queue {name}{flavor}"),
            LimitSource::Lending => format!("queue {name}{flavor}, less what is not lent"),
            LimitSource::ResourceQuota => format!("ResourceQuota {name}"),
            LimitSource::Nodes => format!("nodes{flavor}, for {name}"),
            LimitSource::Backend => format!("back end {name}"),
        }
    }

    /// Whether it stands for a ResourceQuota that requires an amount which a container lacks. Only its note then has a
    /// meaning for a reader.
    pub fn is_unstated_amount(&self) -> bool {
        self.resource.is_empty()
    }

    /// A check that has only the amount that is asked for.
    fn open(
        source: LimitSource,
        name: &str,
        resource: &str,
        asked: Quantity,
        note: String,
    ) -> Self {
        let flavored = split_flavor(resource);
        Self {
            source,
            name: name.to_owned(),
            flavor: flavored.map(|(_, flavor)| flavor.to_owned()),
            resource: flavored.map_or(resource, |(plain, _)| plain).to_owned(),
            asked,
            free: None,
            limit: None,
            short: Quantity::ZERO,
            note,
        }
    }

    fn of(need: Need, inquiry: &Inquiry) -> Self {
        let (
            Need {
                asked, used, hard, ..
            },
            name,
        ) = (need.clone(), inquiry.limit_name(&need));
        let (source, resource) = match &need.limit {
            Limit::Max(_, resource) => (LimitSource::Queue, resource.as_str()),
            Limit::Unlent(_, resource) => (LimitSource::Lending, resource.as_str()),
            Limit::MaxRunning(_) => (LimitSource::Queue, "maxRunning"),
            Limit::Quota(quota) => (LimitSource::ResourceQuota, quota.key.as_str()),
        };
        let short = used.plus(asked).minus(hard);
        if resource.is_empty() {
            let told = inquiry
                .quota_refusal()
                .map(|why| why.message)
                .filter(|words| words.contains(" requires "));
            let note = told.unwrap_or_else(|| {
                format!("ResourceQuota {name} requires an amount that a container does not state")
            });
            return Self {
                short,
                ..Self::open(source, name, "", asked, note)
            };
        }
        Self {
            free: Some(hard.minus(used)),
            limit: Some(hard),
            short,
            ..Self::open(source, name, resource, asked, String::new())
        }
    }
}

fn checks(work: &Work, snapshot: &Snapshot, inquiry: &Inquiry) -> Vec<LimitCheck> {
    let mut checks = Vec::from_iter(
        inquiry
            .needs()
            .into_iter()
            .map(|need| LimitCheck::of(need, inquiry)),
    );
    let record = snapshot.wrapper(inquiry.key).map(|(_, record)| record);
    if let Some(backend) = record.and_then(|record| record.backend.as_ref()) {
        let waits = work
            .record
            .as_ref()
            .filter(|record| record.reason == Reason::BackendWaiting);
        let note = waits.map_or_else(
            || format!("{} decides in place of node fit", backend.name),
            |own| own.message.clone(),
        );
        let name = format!("{} {}", backend.name, backend.queue);
        let check = LimitCheck::open(
            LimitSource::Backend,
            name.trim_end(),
            "admission",
            Quantity::ONE,
            note,
        );
        checks.push(LimitCheck {
            short: waits.map_or(Quantity::ZERO, |_| Quantity::ONE),
            ..check
        });
    } else if snapshot.has_nodes_for(inquiry.key) {
        checks.extend(inquiry.groups().into_iter().map(|fit| {
            let asked = Quantity::ONE.times(fit.group.count);
            let free = fit
                .room
                .map(|room| Quantity::ONE.times(room.try_into().unwrap_or(u32::MAX)));
            let pool = || {
                free.is_none()
                    .then(|| format!("an elastic pool can grow for {}", fit.group.name))
            };
            let note = fit
                .fit_error
                .map(|why| why.message)
                .or_else(pool)
                .unwrap_or_default();
            let check = LimitCheck::open(LimitSource::Nodes, &fit.group.name, PODS, asked, note);
            LimitCheck {
                flavor: inquiry.flavor().map(str::to_owned),
                free,
                short: asked.minus(free.unwrap_or(asked)),
                ..check
            }
        }));
    }
    checks
}

/// The checks that all flavors share come first.
fn checks_of_all_flavors(work: &Work, snapshot: &Snapshot, inquiry: &Inquiry) -> Vec<LimitCheck> {
    let flavors = inquiry.flavors();
    let mut all = checks(work, snapshot, inquiry);
    all.retain(|check| check.flavor.is_none());
    let of_each = flavors.iter().flat_map(|one| checks(work, snapshot, one));
    all.extend(of_each.filter(|check| check.flavor.is_some()));
    all
}

/// Why a waiting wrapper, or a candidate, could not start even if nothing else ran. Empty if, by all that the snapshot
/// has, it could.
pub fn never_fits(snapshot: &Snapshot, work: &Work) -> Vec<String> {
    lasting_causes(snapshot, &work.object.meta.key())
}

fn lasting_causes(snapshot: &Snapshot, key: &Key) -> Vec<String> {
    let Some(inquiry) = snapshot
        .inquiry(key)
        .filter(|_| snapshot.fault(key).is_none())
    else {
        return Vec::from_iter(snapshot.fault(key).map(ToString::to_string));
    };
    let too_large = inquiry
        .needs()
        .into_iter()
        .filter(|need| need.asked > need.hard)
        .map(|need| {
            let check = LimitCheck::of(need, &inquiry);
            let (
                title,
                LimitCheck {
                    resource, asked, ..
                },
            ) = (check.title(), &check);
            check.limit.map_or(check.note.clone(), |most| {
                format!("{title} allows {resource} {most}, and it asks for {asked}")
            })
        });
    let obstacle = snapshot.lasting_obstacle(key);
    // With a selector that contradicts its queue's, the gang's pod requirements are not what the user wrote.
    let has_own_requirements = obstacle.is_none_or(|why| why.reason != Reason::NoSuitableNode);
    let nodes = inquiry
        .fit_error_when_empty()
        // A claim or a class that is missing may be created at any time.
        .filter(|why| has_own_requirements && why.reason != Reason::InputMissing)
        .map(|why| match why.reason {
            Reason::NodesFull => format!("even when empty, {}", why.message),
            _ => why.message,
        });
    obstacle
        .map(|why| why.message.clone())
        .into_iter()
        .chain(too_large)
        .chain(nodes)
        .collect()
}

impl Waiting {
    /// The limits that hold in the flavor that the gang is nearest to fitting.
    pub(super) fn nearest_limits(&self) -> impl Iterator<Item = &LimitCheck> {
        self.limits
            .iter()
            .filter(|check| check.flavor.is_none() || check.flavor == self.flavor)
    }

    pub(super) fn new<'a>(
        work: &Work,
        snapshot: &Snapshot,
        inquiry: &Inquiry<'a>,
    ) -> (Self, Remedies<'a>) {
        let (record, queue) = (
            work.record.as_ref(),
            inquiry.pending.queues.queue.to_string(),
        );
        let (ahead, holders) = (inquiry.ahead(), inquiry.holders());
        let is_whole = snapshot.has_all_work && snapshot.has_nodes_for(inquiry.key);
        let ahead_of = |key: &Key| Ahead {
            who: OtherWork::of(snapshot, key, None),
            reason: snapshot
                .wrapper(key)
                .map(|(_, record)| record.reason)
                .unwrap_or_default(),
        };
        let in_queue = ahead.iter().filter(|key| {
            snapshot
                .wrapper(key)
                .is_some_and(|(_, own)| own.queue == queue)
        });
        // Only the controller knows the predictions for the work that waits ahead.
        let stored_start = record.and_then(|record| record.estimated_start);
        let (place_in_line, estimated_start) = if is_whole {
            let start = stored_start.filter(|start| *start > snapshot.now);
            (
                u32::try_from(in_queue.count() + 1).ok(),
                start.or_else(|| (!snapshot.has_only_competitors).then(|| inquiry.start())?),
            )
        } else {
            (record.and_then(|record| record.place_in_line), stored_start)
        };
        // Work that can never fit has a place in line, but blocks nothing.
        let ahead = Vec::from_iter(
            ahead
                .iter()
                .enumerate()
                .filter(|(index, key)| {
                    *index >= EXAMINED || lasting_causes(snapshot, key).is_empty()
                })
                .map(|(_, key)| key.clone()),
        );
        let by = |end| {
            if let End::By(time) = end {
                Some(time)
            } else {
                None
            }
        };
        let awaited = Vec::from_iter(
            holders
                .iter()
                .filter(|holder| holder.is_awaited)
                .map(|holder| holder.end),
        );
        let never_fits = never_fits(snapshot, work);
        let mut holders = Vec::from_iter(holders.iter().map(|holder| {
            Holder::of(
                OtherWork::of(snapshot, &holder.key, Some(holder.holds.to_list())),
                holder.end,
                holder.is_awaited,
            )
        }));
        holders.extend(holders::plain(snapshot, inquiry));
        holders.retain(|_| never_fits.is_empty());
        // If no wrapper's end would free enough, plain pods are the cause and must not be cut from the list.
        holders.sort_by_key(|holder| (!holder.awaited, !(holder.is_plain && awaited.is_empty())));
        let (obstacle, holder_count) = (snapshot.obstacle(inquiry.key), holders.len());
        holders.truncate(LISTED);
        let turn = inquiry
            .why()
            .filter(|why| why.reason == Reason::RoomReserved);
        let has_own_requirements = obstacle.is_none_or(|why| why.reason != Reason::NoSuitableNode);
        let mut limits = checks_of_all_flavors(work, snapshot, inquiry);
        limits.retain(|check| has_own_requirements || check.source != LimitSource::Nodes);
        let waiting = Self {
            queue,
            request: inquiry.gang.request().to_list(),
            place_in_line,
            place_is_exact: is_whole,
            estimated_start,
            fits_now: is_whole && inquiry.is_admitted(),
            held_back: obstacle
                .filter(|why| snapshot.lasting_obstacle(inquiry.key) != Some(why))
                .cloned()
                .or(turn)
                .map(|why| why.message),
            obstacle: obstacle.map(|why| why.reason),
            fit_error: inquiry.fit_error_when_empty().map(|why| why.reason),
            flavor: inquiry.flavor().map(str::to_owned),
            passed_over: (inquiry.passed_over().iter())
                .map(|(name, cause)| format!("flavor {name}: {cause}"))
                .collect(),
            limits,
            ahead: ahead.iter().take(LISTED).map(ahead_of).collect(),
            ahead_count: ahead.len(),
            holders,
            holder_count,
            awaited_count: awaited.len(),
            room_by: awaited.into_iter().max().and_then(by),
            never_fits,
        };
        (waiting, inquiry.remedies())
    }
}
