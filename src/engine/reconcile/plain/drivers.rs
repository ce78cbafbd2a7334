//! What the drivers among bare pods are going to create. It is read from their ConfigMaps, once, before they are queued.

use std::collections::BTreeMap;

use muster_api::{Labels, Reason, Span, TaskGroupSpec, Why};
use muster_dialects::driven::{self, Drivers, UNHELD};
use muster_workload::plain::{self, EXECUTOR_GROUP, ExpectedPods};
use muster_workload::view::{Key, Pod, Uid};

use super::survey::Survey;
use crate::protocol::Reply;
use crate::reconcile::config_maps::{self, ConfigMapReads};
use crate::reconcile::outbox::Outbox;

/// A driver's ConfigMap is created just after the driver. Until this time has passed, its absence is not worth a Wrapper.
const CONFIG_MAP_DELAY: Span = Span::seconds(5);

pub enum Executors {
    /// With the annotations that the Wrapper gets.
    Known(Box<TaskGroupSpec>, Labels),
    /// The driver cannot be queued, and its Wrapper is to say why.
    Unknown(Why),
    /// They will be known in a moment.
    Awaited,
}

/// By the key of the gang: its waiting driver, and what has been read for it.
#[derive(Default)]
pub struct DriverReads(BTreeMap<Key, (Uid, ConfigMapReads)>);

/// Whether nothing but their driver would decide how many executors start.
fn are_unheld(pods: &ExpectedPods, survey: &Survey) -> bool {
    pods.may_grow
        && !pods.is_gated
        && !survey.is_enforced()
        && !survey.settings.has_queue_label(&pods.labels())
}

impl DriverReads {
    pub fn take_reply(&mut self, gang: &Key, name: &str, reply: &Reply) {
        if let Some((_, reads)) = self.0.get_mut(gang) {
            reads.take_reply(name, reply);
        }
    }

    /// Returns what was read for a gang. It is kept only if `executors` asks for it again.
    pub fn take(&mut self, gang: &Key) -> Option<(Uid, ConfigMapReads)> {
        self.0.remove(gang)
    }

    pub fn executors(
        &mut self,
        earlier: Option<(Uid, ConfigMapReads)>,
        (drivers, driver): (&Drivers, &Pod),
        survey: &Survey,
        out: &mut Outbox,
    ) -> Executors {
        // The ConfigMaps cannot change, so the Wrapper is still right after a restart.
        let live = survey
            .live
            .filter(|live| live.work.created_at == driver.created);
        if let Some(group) = live.and_then(|live| {
            live.item
                .task_groups
                .iter()
                .find(|group| group.name == EXECUTOR_GROUP)
        }) {
            return Executors::Known(group.clone().into(), Labels::new());
        }
        let key = Key {
            uid: driver.uid.clone(),
            ..survey.key.clone()
        };
        let object = survey
            .cache
            .plain()
            .candidate(&key)
            .map(|found| found.object.tree())
            .unwrap_or_default();
        let reads = earlier
            .filter(|(uid, _)| *uid == driver.uid)
            .map(|(_, reads)| reads)
            .unwrap_or_default();
        let names = driven::config_map_names(&object);
        for name in names.iter().filter(|name| !reads.is_found(name)) {
            config_maps::read(name, out);
        }
        let plan = drivers.plan(&object, reads.found());
        self.0
            .insert(survey.key.clone(), (driver.uid.clone(), reads));
        match plan {
            Err(why)
                if why.reason == Reason::InputMissing
                    && !survey.clock.passed(
                        survey.clock.excluding_downtime(driver.created) + CONFIG_MAP_DELAY,
                    ) =>
            {
                Executors::Awaited
            }
            Err(why) => Executors::Unknown(why),
            Ok(plan)
                if driver.is_gated()
                    && plan
                        .pods
                        .as_ref()
                        .is_some_and(|pods| are_unheld(pods, survey)) =>
            {
                Executors::Unknown(Why::new(Reason::InvalidSpec, UNHELD))
            }
            Ok(plan) => Executors::Known(
                plain::expected_group(plan.pods.as_ref()).into(),
                plan.annotations,
            ),
        }
    }
}
