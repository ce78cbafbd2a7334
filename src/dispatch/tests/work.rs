//! What a test submits.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::testing::yaml;
use muster_api::{Labels, Quantity, Resources, TopologyMode};
use muster_workload::resources::EffectiveResources;
use muster_workload::view::PodInfo;
use smol_str::SmolStr;

use crate::model::{GangItem, GroupTopology, PodRequirements, TaskGroupBooking};

use crate::{ChargedQueues, Gang, queue_name};

pub const GPU: &str = "example.com/gpu";

pub fn size(cpu: u32, gpu: u32) -> Resources {
    [
        ("cpu", Quantity::ONE.times(cpu)),
        (GPU, Quantity::ONE.times(gpu)),
    ]
    .into_iter()
    .collect()
}

/// Times are in seconds.
#[derive(Clone, Debug, Default)]
pub struct Work {
    pub queues: ChargedQueues,
    pub groups: Vec<TaskGroupBooking>,
    pub flavors: Vec<SmolStr>,
    pub priority: i32,
    pub slope: f64,
    /// Its run timeout.
    pub declared: Option<i64>,
    /// How long it really runs. `None` is until the test ends it.
    pub lasts: Option<i64>,
    /// Work without one takes no turns, and gets no prediction.
    pub user: SmolStr,
}

pub fn group(count: u32, requests: Resources) -> TaskGroupBooking {
    let size = EffectiveResources {
        requests,
        ..EffectiveResources::default()
    };
    let info = Arc::new(PodInfo::new(
        "team",
        BTreeMap::new(),
        &Default::default(),
        size,
    ));
    TaskGroupBooking {
        requirements: Arc::new(PodRequirements {
            info,
            ..PodRequirements::default()
        }),
        count,
        ..TaskGroupBooking::default()
    }
}

/// So many pods of so many CPUs.
pub fn work(queue: &str, pods: u32, cpu: u32) -> Work {
    Work {
        queues: queue_name(queue).as_str().into(),
        groups: vec![group(pods, size(cpu, 0))],
        ..Work::default()
    }
}

impl Work {
    pub fn gang(&self) -> Gang {
        Gang {
            items: vec![GangItem {
                groups: self.groups.clone(),
                due: true,
                may_start: true,
                ..GangItem::default()
            }],
        }
    }

    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    pub fn by(self, user: &str) -> Self {
        let user = user.into();
        Self { user, ..self }
    }

    /// It runs this long, and does not say so.
    pub fn lasting(self, seconds: i64) -> Self {
        Self {
            lasts: Some(seconds),
            ..self
        }
    }

    /// It runs until its run timeout.
    pub fn declaring(self, seconds: i64) -> Self {
        Self {
            declared: Some(seconds),
            ..self.lasting(seconds)
        }
    }

    /// Its priority changes by this much each second.
    pub fn with_slope(self, slope: f64) -> Self {
        Self { slope, ..self }
    }

    pub fn accepting(self, flavors: &[&str]) -> Self {
        let flavors = flavors.iter().copied().map(SmolStr::from).collect();
        Self { flavors, ..self }
    }

    pub fn selecting(mut self, labels: &str) -> Self {
        Arc::make_mut(&mut self.groups[0].requirements).node_selector =
            muster_api::testing::yaml(labels);
        self
    }

    pub fn also_in(mut self, queue: &str) -> Self {
        self.queues.additional.push(queue_name(queue).into());
        self
    }

    pub fn growing_to(mut self, pods: u32) -> Self {
        self.groups[0].max = Some(pods);
        self
    }

    pub fn on(mut self, node: &str) -> Self {
        Arc::make_mut(&mut self.groups[0].requirements).node_name = node.into();
        self
    }

    pub fn labelled(mut self, labels: &str) -> Self {
        let requirements = Arc::make_mut(&mut self.groups[0].requirements);
        Arc::make_mut(&mut requirements.info).labels = yaml::<Labels>(labels).into();
        self
    }

    pub fn in_one_zone(self, mode: TopologyMode) -> Self {
        self.with_topology(&[], "null", &format!("{{key: zone, mode: {mode:?}}}"))
    }

    /// The wrapper's topology and that of each group, as YAML.
    pub fn with_topology(mut self, levels: &[&str], of_wrapper: &str, of_groups: &str) -> Self {
        let levels = Vec::from_iter(levels.iter().map(|key| key.to_string()));
        let topology = GroupTopology::new(
            &levels,
            yaml::<Option<_>>(of_wrapper).as_ref(),
            yaml::<Option<_>>(of_groups).as_ref(),
        );
        for group in &mut self.groups {
            let requirements = Arc::make_mut(&mut group.requirements);
            (requirements.topology, requirements.members) =
                (topology.clone().map(Arc::new), group.count);
        }
        self
    }
}
