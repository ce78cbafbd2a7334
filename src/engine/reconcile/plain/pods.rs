//! Works out the Wrapper of a lone pod, or of a gang of pods.

use std::collections::BTreeMap;

use muster_api::{Driver, Existing, Labels, Reason, Span, Why, labels};
use muster_dialects::driven;
use muster_workload::item::is_cleanup_pod;
use muster_workload::plain::{self, BarePod, PlainError, WantedWrapper};
use muster_workload::view::{Gate, Key, Membership, Pod};

use super::drivers::Executors;
use super::survey::{Check, Finding, Survey};
use crate::cache::{Top, gang_name, wrapper_key};

/// How long a pod waits for the watches to show its owners. After that it is taken to have none.
const OWNER_TIMEOUT: Span = Span::seconds(30);
const SOON: Span = Span::millis(500);
/// For changes that queue no key here, such as the deletion of a wrapper that had selected a pod.
const RECHECK: Span = Span::seconds(30);

/// A pod that is queued on its own account, and has not joined a wrapper.
struct Waiting<'a> {
    pod: &'a Pod,
    bare: &'a BarePod,
    is_labelled: bool,
    /// Set if its gang is that of a driver: whether it is that driver.
    is_driver: Option<bool>,
    /// The queue and priority of the object that made it, if it is that object's clean-up pod.
    inherited: Labels,
}

fn waiting<'a>(survey: &Survey<'a>, key: &Key) -> Option<Waiting<'a>> {
    let (cache, settings, clock) = (survey.cache, survey.settings, survey.clock);
    let (found, pod) = (
        cache.plain().candidate(key)?,
        cache.index().pod(&key.namespace, &key.uid)?,
    );
    let meta = &found.raw.meta;
    if found.object.member.is_some()
        || !pod.is_live()
        || pod.deleted.is_some()
        || cache.plain().gang_of(key) != gang_name(survey.key)
    {
        return None;
    }
    // A deleted Wrapper has released the pod, and it is not known yet whether the pod has passed the gate.
    let is_of_deleted = |member: &Membership| {
        let wrapper = wrapper_key(pod.namespace(), member);
        survey.others.wrapper(&wrapper).is_none()
    };
    if pod.gate != Gate::Closed && pod.member.as_ref().is_some_and(is_of_deleted) {
        clock.passed(clock.now + SOON);
        return None;
    }
    let has_named_gang = settings.gang_name(meta).is_some();
    let is_labelled = has_named_gang || settings.is_labelled(meta);
    let member =
        driven::member(&meta.labels).filter(|_| !has_named_gang && gang_name(survey.key).is_some());
    let asks = is_labelled || (pod.gate != Gate::Open && survey.is_enforced());
    let is_queued = survey.live.is_some() || (asks && survey.may_queue());
    let inherited = match cache.plain().top_of(key) {
        // KubeRay makes this pod while its cluster is being deleted, when nothing is booked for the cluster any more.
        Top::Object(top) if survey.is_queued(&top.raw.meta) => {
            is_cleanup_pod(pod).then(|| settings.queueing(&top.raw.meta))?
        }
        _ if !is_queued => return None,
        Top::Deleted if survey.live.is_none() => return None,
        Top::Unknown if !clock.passed(clock.excluding_downtime(pod.created) + OWNER_TIMEOUT) => {
            clock.passed(clock.now + SOON);
            return None;
        }
        _ if survey.others.claims(pod) => {
            clock.passed(clock.now + RECHECK);
            return None;
        }
        _ => Labels::new(),
    };
    Some(Waiting {
        pod,
        bare: found.as_bare_pod(settings),
        is_labelled,
        is_driver: member.map(|member| member.is_driver),
        inherited,
    })
}

/// How many of a gang's pods were started by a Wrapper that has been deleted, and run or have succeeded. Once none of
/// them runs, that gang has ended, and the waiting pods are another.
fn started_earlier(survey: &Survey, keys: &[Key]) -> usize {
    let mut by_wrapper = BTreeMap::<_, (usize, usize)>::new();
    let index = survey.cache.index();
    for pod in keys
        .iter()
        .filter_map(|key| index.pod(&key.namespace, &key.uid))
    {
        if let Some(member) = &pod.member {
            let wrapper = wrapper_key(pod.namespace(), member);
            let (running, succeeded) = by_wrapper.entry(wrapper).or_default();
            *running += usize::from(pod.gate == Gate::Open && pod.is_staying());
            *succeeded += usize::from(pod.has_succeeded_undisturbed());
        }
    }
    by_wrapper
        .into_iter()
        .filter(|(wrapper, (running, _))| *running > 0 && survey.others.wrapper(wrapper).is_none())
        .map(|(_, (running, succeeded))| running + succeeded)
        .sum()
}

/// `executors_of` is asked what a waiting driver will create.
pub fn find(survey: &Survey, executors_of: impl FnOnce(&Pod) -> Executors) -> Finding {
    let (key, cache) = (survey.key, survey.cache);
    let keys = cache.plain().bare_pods(key);
    let mut pods = Vec::from_iter(keys.iter().filter_map(|pod| waiting(survey, pod)));
    pods.sort_by_key(|found| {
        (
            found.is_driver != Some(true),
            found.bare.created,
            found.bare.name.len(),
            &found.bare.name,
        )
    });
    let wrapper = survey.live.map(|live| live.raw.meta.key());
    let members = Vec::from_iter(wrapper.iter().flat_map(|key| cache.index().pods_of(key)));
    let Some(first) = pods.first() else {
        // A member may have lost the gang's label, and then its deletion queues no key.
        if gang_name(key).is_some() && members.len() > keys.len() {
            survey.clock.passed(survey.clock.now + RECHECK);
        }
        return Finding::unchanged(Check::Waits(PlainError::NoPods.into()), !members.is_empty());
    };
    let own_driver = first.is_driver.map(|is_driver| {
        if is_driver {
            Driver::InGang
        } else {
            Driver::Outside
        }
    });
    let driver = survey.live.map_or(own_driver, |live| live.work.driver);
    // Executors that outlast their driver are no new gang.
    let lacks_driver = driver == Some(Driver::InGang) && own_driver != driver;
    if let Some(record) = survey
        .live
        .map(|live| live.record)
        .filter(|_| survey.has_begun())
    {
        // A gang that Muster gave up on keeps its gated pods. As a new gang they would only fail again, for ever.
        let is_later = |found: &Waiting| match record.reason {
            Reason::Completed | Reason::ItemFailed => true,
            _ if record.attempt > 0 => found.pod.created >= record.since.whole_seconds(),
            _ => found.pod.created > record.since,
        };
        let is_replaced = record.state.is_final()
            && gang_name(key).is_some()
            && !lacks_driver
            && pods.iter().any(is_later)
            && !members.iter().any(|pod| pod.is_ungated());
        let check = if is_replaced {
            Check::Replaced
        } else {
            Check::Ready
        };
        return Finding::unchanged(check, !is_replaced);
    }
    if lacks_driver {
        return Finding::unchanged(Check::Waits(PlainError::NoPods.into()), true);
    }
    let running = pods.iter().filter(|found| found.pod.gate == Gate::Open);
    let running = Vec::from_iter(running.map(|found| found.bare));
    let is_adopted = !running.is_empty() && survey.may_adopt(true);
    let all = Vec::from_iter(pods.iter().map(|found| found.bare));
    let succeeded = members.iter().filter(|pod| pod.has_succeeded_undisturbed());
    let mut queueing = first.inherited.clone();
    let groups = match (driver, gang_name(key)) {
        (Some(Driver::InGang), _) => match executors_of(first.pod) {
            Executors::Awaited => return Finding::unchanged(Check::Waits(Why::default()), true),
            Executors::Unknown(why) => Err(why),
            Executors::Known(executors, annotations) => {
                queueing.extend(annotations);
                plain::groups_of_driver(first.bare, *executors).map_err(Why::from)
            }
        },
        (Some(Driver::Outside), _) => plain::groups_of_executors(first.bare).map_err(Why::from),
        _ if is_adopted => plain::groups_of_pods(&running).map_err(Why::from),
        (None, Some(_)) => {
            plain::pods_of_gang(&all, succeeded.count() + started_earlier(survey, &keys))
                .and_then(plain::groups_of_pods)
                .map_err(Why::from)
        }
        (None, None) => plain::groups_of_pods(&all).map_err(Why::from),
    };
    let (groups, check) = match groups {
        Ok(groups) => (groups, Check::Ready),
        Err(why) => (Vec::new(), Check::Waits(why)),
    };
    let work = survey.work(|| Existing {
        api_version: "v1".into(),
        kind: "Pod".into(),
        name: gang_name(key).unwrap_or(&first.pod.name).into(),
        uid: gang_name(key).map_or(key.uid.to_string(), |_| String::new()),
        created_at: first.pod.created,
        was_running: is_adopted,
        driver,
    });
    // No policy has checked the user of a clean-up pod.
    let is_checked = first.is_labelled || survey.is_enforced();
    let own = first.bare.queueing.clone().into_iter();
    queueing.extend(own.filter(|(key, _)| is_checked || key != labels::USER));
    let first_key = Key {
        namespace: key.namespace.clone(),
        uid: first.pod.uid.clone(),
    };
    // The image is noted only as the Wrapper is created.
    let object = survey
        .cache
        .plain()
        .candidate(&first_key)
        .filter(|_| survey.live.is_none());
    let object = object.map(|found| found.object.tree()).unwrap_or_default();
    Finding {
        wanted: Some(WantedWrapper::new(work, groups, queueing).with_image_of(&object)),
        check,
        is_needed: true,
    }
}
