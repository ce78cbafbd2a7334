//! Works out the Wrapper of a Job, a Deployment or another object that makes pods.

use std::collections::BTreeMap;

use muster_api::{Existing, Reason, Span, Why};
use muster_workload::item::default_end_rules;
use muster_workload::plain::{self, Booked, PlainError, WantedWrapper};
use muster_workload::view::Gate;

use super::survey::{Check, Finding, Survey};

/// An object that is younger than this, and runs, has slipped past the admission policy. It must wait like any other.
const NEW_FOR: Span = Span::seconds(30);

pub fn find(survey: &Survey) -> Finding {
    let (key, cache, clock) = (survey.key, survey.cache, survey.clock);
    let found = cache
        .plain()
        .candidate(key)
        .filter(|found| !found.object.deleting && survey.is_queued(&found.raw.meta));
    let Some((found, kind)) =
        found.and_then(|found| Some((found, plain::kind_of(&found.object.kind)?)))
    else {
        return absent(survey);
    };
    let (meta, object) = (&found.raw.meta, found.object.tree());
    if default_end_rules(&found.object.kind).is_some_and(|rules| rules.is_finished(&object)) {
        return Finding::unchanged(Check::Ready, true);
    }
    let may_be_running = survey.may_adopt(true) && !kind.is_suspended(&object);
    let descendants = may_be_running.then(|| cache.plain().descendants(key));
    let pods = descendants.iter().flatten();
    let running = pods
        .filter_map(|pod| cache.index().pod(&pod.namespace, &pod.uid))
        .filter(|pod| pod.gate == Gate::Open && pod.is_staying());
    let mut started = BTreeMap::new();
    for member in running.clone().filter_map(|pod| pod.member.as_ref()) {
        *started.entry(member.group.clone()).or_default() += 1;
    }
    let (had_wrapper, created) = (!started.is_empty(), meta.created.unwrap_or_default());
    let is_old = survey.is_first_look || created + NEW_FOR <= clock.now;
    let is_adopted = running.count() > 0 && survey.may_adopt(is_old || had_wrapper);
    let booked = match (is_adopted, had_wrapper) {
        (false, _) => Booked::Minimum,
        (true, false) => Booked::Running,
        (true, true) => Booked::Started(&started),
    };
    let groups = match kind.template_holder() {
        None => plain::groups_of_object(kind, &object, booked),
        Some(holder) => match cache.plain().template_holder(key) {
            Some(child) => plain::groups_of_object(holder, &child.tree(), booked),
            None => Err(PlainError::NoTemplateHolder(holder.kind)),
        },
    };
    let (groups, check) = match groups {
        Ok(groups) => (groups, Check::Ready),
        Err(_) if survey.has_begun() => return Finding::unchanged(Check::Ready, true),
        Err(error @ PlainError::CannotBeSuspended(_)) => (Vec::new(), Check::Refused(error.into())),
        Err(error) => (Vec::new(), Check::Waits(error.into())),
    };
    let work = survey.work(|| Existing {
        api_version: cache
            .kinds()
            .collection(&found.object.kind)
            .unwrap_or_default()
            .api_version,
        kind: kind.kind.into(),
        name: meta.name.to_string(),
        uid: meta.uid.to_string(),
        created_at: created,
        was_running: is_adopted,
        driver: None,
    });
    Finding {
        wanted: Some(
            WantedWrapper::new(work, groups, survey.settings.queueing(meta)).with_image_of(&object),
        ),
        check,
        is_needed: true,
    }
}

/// An object that is not in the cache is gone only if its kind is being watched.
fn absent(survey: &Survey) -> Finding {
    let work = survey.work(Existing::default);
    let kinds = survey.cache.kinds();
    let (why, is_needed) =
        match kinds.check(&work.group_kind(), &survey.key.namespace, work.created_at) {
            Err(error) if !error.is_permanent() => {
                (Why::new(Reason::KindUnavailable, error.to_string()), true)
            }
            _ => {
                let message = format!("{} {} was deleted", work.kind, work.name);
                (Why::new(Reason::ItemMissing, message), false)
            }
        };
    Finding::unchanged(Check::Refused(why), is_needed)
}
