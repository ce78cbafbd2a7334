//! `batchSchedulerOptions.resources`: the least that is booked for the gang.

use muster_api::json::read_tree;
use muster_api::{ItemSpec, Quantity, ResourceList, Resources};
use muster_workload::resources::{ContainerDefaults, EffectiveResources, PodSpec};
use serde_json::Value;

use super::wire::Spec;
use crate::error::SpecError;
use crate::spark::{DRIVER_ITEM, EXECUTORS_ITEM, Submission};

/// What each pod of an item books, in the resources that the gang's pods leave short.
#[derive(Default)]
pub struct Raise {
    item: &'static str,
    each: ResourceList,
}

fn request(pod: &Value) -> Resources {
    let spec: PodSpec = read_tree("", &pod["spec"]).unwrap_or_default();
    EffectiveResources::of_template(&spec, &ContainerDefaults::default(), None).requests
}

/// What is short is spread over the executors, since no one node may have room for all of it.
pub fn raise(spec: &Spec, submission: &Submission) -> Result<Raise, SpecError> {
    let Some(wanted) = &spec.batch_scheduler_options.resources else {
        return Ok(Raise::default());
    };
    let wanted: ResourceList = read_tree("spec.batchSchedulerOptions.resources", &wanted.0)?;
    let (mut gang, executors) = (request(&submission.driver), submission.executors.as_ref());
    let (item, pod, count) = match executors.filter(|all| all.scale.minimum > 0) {
        Some(all) => {
            let pod = request(&all.shape);
            gang.add(&pod.times(all.scale.minimum));
            (EXECUTORS_ITEM, pod, all.scale.minimum)
        }
        None => (DRIVER_ITEM, gang.clone(), 1),
    };
    let short = Resources::from(&wanted).beyond(&gang);
    let each = short.iter().map(|(name, amount)| {
        let step = if name == "cpu" { 1 } else { 1000 };
        let share = amount.milli().div_ceil(count.into()).next_multiple_of(step);
        (
            name.to_owned(),
            pod.get(name).plus(Quantity::from_milli(share)),
        )
    });
    let each = each.collect();
    Ok(Raise { item, each })
}

impl Raise {
    pub fn apply(self, items: &mut [ItemSpec]) {
        let item = items.iter_mut().find(|item| item.name == self.item);
        if let Some(group) = item.and_then(|item| item.task_groups.first_mut()) {
            group.min_resource = self.each;
        }
    }
}
