//! The objects of one attempt, and the items that they become.

use std::fmt;

use muster_api::{
    ItemSpec, LabelSelector, OnMissing, Role, RuleSpec, TaskGroupSpec, Template, TemplateFile,
};
use muster_workload::item::MAX_PODS;
use serde_json::Value;

use super::{Executors, Problem};

/// Each of these two is also the name of its item's one task group.
pub const DRIVER_ITEM: &str = "driver";
const TEMPLATE_ITEM: &str = "executor-template";
pub const EXECUTORS_ITEM: &str = "executors";

/// Whole objects, except for the namespace, owner and labels that the engine adds. They refer to each other by name,
/// so edit anything but their names.
#[derive(Clone)]
pub struct Submission {
    pub driver: Value,
    /// The name of the driver's container that runs Spark.
    pub driver_container: String,
    /// The headless Service by which executors reach the driver.
    pub service: Value,
    /// The ConfigMap with `spark.properties` and the rest of the conf directory.
    pub conf_map: Value,
    /// The ConfigMap with the executors' pod template.
    pub template_map: Option<Value>,
    pub hadoop_map: Option<Value>,
    /// The driver's PersistentVolumeClaims. The executors' are made by the driver.
    pub claims: Vec<Value>,
    pub network_policy: Option<Value>,
    /// `None` if the driver does all the work, as with `local[4]`.
    pub executors: Option<Executors>,
    /// `None` if the UI is switched off, or takes a random port.
    pub ui_port: Option<u16>,
    /// What was ignored or assumed. There can be as many as there are settings.
    pub warnings: Vec<Problem>,
}

/// Leaves out the objects, which may hold credentials.
impl fmt::Debug for Submission {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Submission")
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}

fn item(name: &str, object: &Value, role: Role, on_missing: OnMissing) -> ItemSpec {
    let template = Some(Template::new(object));
    ItemSpec {
        name: name.to_owned(),
        template,
        role: Some(role),
        on_missing,
        ..ItemSpec::default()
    }
}

impl Submission {
    /// The support items, then `driver`, then `executors` if there are any.
    pub fn into_items(self) -> Vec<ItemSpec> {
        let needed_throughout = [
            ("spark-conf", Some(&self.conf_map)),
            (TEMPLATE_ITEM, self.template_map.as_ref()),
            ("hadoop-conf", self.hadoop_map.as_ref()),
            ("network-policy", self.network_policy.as_ref()),
        ];
        let recreated = |(name, object): (_, Option<_>)| {
            Some(item(name, object?, Role::Support, OnMissing::Recreate))
        };
        let mut items: Vec<_> = needed_throughout
            .into_iter()
            .filter_map(recreated)
            .collect();
        // A stopping driver deletes these itself.
        items.push(item(
            "driver-service",
            &self.service,
            Role::Support,
            OnMissing::Ignore,
        ));
        for (index, claim) in self.claims.iter().enumerate() {
            items.push(item(
                &format!("driver-claim-{index}"),
                claim,
                Role::Support,
                OnMissing::Ignore,
            ));
        }
        items.push(self.driver_item());
        items.extend(self.executors.map(executors_item));
        items
    }

    fn driver_item(&self) -> ItemSpec {
        // The container decides, since a sidecar can keep the pod running, or make it fail.
        let exit = || {
            Some(vec![RuleSpec {
                container: Some(self.driver_container.clone()),
                ..RuleSpec::default()
            }])
        };
        let mut pod = item(DRIVER_ITEM, &self.driver, Role::Task, OnMissing::Fail);
        pod.task_groups = vec![TaskGroupSpec {
            name: DRIVER_ITEM.to_owned(),
            ..TaskGroupSpec::default()
        }];
        ItemSpec {
            complete_when: exit(),
            fail_when: exit(),
            ..pod
        }
    }
}

fn executors_item(executors: Executors) -> ItemSpec {
    let group = TaskGroupSpec {
        name: EXECUTORS_ITEM.to_owned(),
        selector: Some(LabelSelector {
            match_labels: executors.selector,
            ..LabelSelector::default()
        }),
        pod_template: Some(Template::new(&executors.shape)),
        template_file: Some(TemplateFile {
            item: TEMPLATE_ITEM.into(),
            key: super::executor::TEMPLATE_KEY.into(),
        }),
        min_member: Some(executors.scale.minimum),
        max_member: executors.scale.maximum.map(|most| most.min(MAX_PODS)),
        ..TaskGroupSpec::default()
    };
    ItemSpec {
        name: EXECUTORS_ITEM.to_owned(),
        role: Some(Role::Task),
        made_by: Some(DRIVER_ITEM.to_owned()),
        task_groups: vec![group],
        ..ItemSpec::default()
    }
}
