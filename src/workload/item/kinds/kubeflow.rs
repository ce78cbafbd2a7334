//! Kubeflow's training kinds: PyTorchJob and its like, and the TrainJob that replaces them.

use serde_json::Value;

use crate::item::ends::EndRules;
use crate::item::inferred::{group, replicas};
use crate::item::kind::ItemKind;
use crate::item::naming::{NameRules, index_length, room_before};
use crate::item::{InferredGroup, ItemError, Path};

/// It has one task group for each role, such as Master and Worker.
pub struct TrainingJob {
    pub kind: &'static str,
    /// The field of its spec that holds the roles.
    pub roles_field: &'static str,
}

impl TrainingJob {
    fn role_label(&self) -> &'static str {
        match self.kind {
            "MPIJob" => "training.kubeflow.org/job-role",
            _ => "training.kubeflow.org/replica-type",
        }
    }
}

impl ItemKind for TrainingJob {
    fn names(&self) -> (&'static str, &'static str) {
        ("kubeflow.org", self.kind)
    }

    fn groups(&self, _name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        let roles = Path::keys("spec").key(self.roles_field);
        let one = |role: &String| {
            let entry = roles.clone().key(role);
            let group = group(role, entry.then("template"), replicas(object, &entry)?)
                .labelled(self.role_label(), &role.to_ascii_lowercase());
            let waits = role == "Launcher"
                && object["spec"]["launcherCreationPolicy"] == "WaitForWorkersReady";
            Ok(InferredGroup {
                at_once: if waits { 0 } else { group.count },
                ..group
            })
        };
        roles
            .get(object)
            .as_object()
            .into_iter()
            .flat_map(|roles| roles.keys())
            .map(one)
            .collect::<Result<_, _>>()
            .map(Some)
    }

    fn end_rules(&self) -> Option<EndRules> {
        Some(EndRules::by_conditions("Succeeded"))
    }

    fn name_rules(&self, spec: &Value, _namespace: &str) -> NameRules {
        let roles = spec[self.roles_field].as_object().into_iter().flatten();
        let suffixes = roles.map(|(role, entry)| 1 + role.len() + index_length(&entry["replicas"]));
        NameRules::service(room_before(suffixes.max().unwrap_or(0)))
    }
}

/// Its pod templates are in a separate runtime object, so no task group can be inferred.
pub struct TrainJob;

impl ItemKind for TrainJob {
    fn names(&self) -> (&'static str, &'static str) {
        ("trainer.kubeflow.org", "TrainJob")
    }

    fn end_rules(&self) -> Option<EndRules> {
        Some(EndRules::by_conditions("Complete"))
    }

    /// It becomes a JobSet whose Jobs are named by its runtime. This suffix is the longest of the usual ones.
    fn name_rules(&self, _spec: &Value, _namespace: &str) -> NameRules {
        NameRules::service(room_before("-dataset-initializer-0-0-abcde".len()))
    }
}
