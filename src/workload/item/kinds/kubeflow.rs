//! Kubeflow's training kinds: PyTorchJob and its like, and the TrainJob that replaces them.

use muster_api::LabelSelector;
use serde_json::{Value, json};

use crate::item::ends::EndRules;
use crate::item::inferred::{group, number, replicas};
use crate::item::kind::ItemKind;
use crate::item::naming::{NameRules, index_length, room_before};
use crate::item::{InferredGroup, ItemError, Path, Source};

/// It has one task group for each role, such as Master and Worker.
pub struct TrainingJob {
    pub kind: &'static str,
    /// The field of its spec that holds the roles.
    pub roles_field: &'static str,
}

impl TrainingJob {
    /// The init container that the training operator adds to the pods of a role.
    fn init_container(&self, roles: &Value, role: &str, is_v1: bool) -> Option<Value> {
        let (name, resources) = match (self.kind, role) {
            ("MPIJob", "Launcher") if is_v1 => {
                let size = json!({"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"});
                (
                    "kubectl-delivery",
                    json!({"requests": size, "limits": size}),
                )
            }
            ("PyTorchJob", "Worker") if !roles["Master"].is_null() => {
                let requests = json!({"cpu": "50m", "memory": "10Mi"});
                let limits = json!({"cpu": "100m", "memory": "20Mi"});
                (
                    "init-pytorch",
                    json!({"requests": requests, "limits": limits}),
                )
            }
            _ => return None,
        };
        Some(json!({"name": name, "resources": resources}))
    }
}

impl ItemKind for TrainingJob {
    fn names(&self) -> (&'static str, &'static str) {
        ("kubeflow.org", self.kind)
    }

    fn groups(&self, _name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        let roles = Path::keys("spec").key(self.roles_field);
        // The MPI operator serves a later version of MPIJob than the training operator does.
        let is_v1 = object["apiVersion"] == "kubeflow.org/v1";
        let role_label = match self.kind {
            "MPIJob" if !is_v1 => "training.kubeflow.org/job-role",
            _ => "training.kubeflow.org/replica-type",
        };
        let one = |role: &String| {
            let entry = roles.clone().key(role);
            let group = group(role, entry.then("template"), replicas(object, &entry)?)
                .labelled(role_label, &role.to_ascii_lowercase());
            let waits = role == "Launcher"
                && object["spec"]["launcherCreationPolicy"] == "WaitForWorkersReady";
            let init = self.init_container(roles.get(object), role, is_v1);
            Ok(InferredGroup {
                added: init.map_or(Value::Null, |init| json!({"initContainers": [init]})),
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

/// Its pod templates are in a separate runtime object. As an item it is booked by what it says of its nodes itself, and
/// each pod's real size is checked at the gate.
pub struct TrainJob;

impl ItemKind for TrainJob {
    fn names(&self) -> (&'static str, &'static str) {
        ("trainer.kubeflow.org", "TrainJob")
    }

    fn groups(&self, name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        let nodes = number(object, &Path::keys("spec.trainer.numNodes"))?.unwrap_or(1);
        let resources = object["spec"]["trainer"]["resourcesPerNode"].as_object();
        let resources = resources.cloned().unwrap_or_default();
        let of_job_set = LabelSelector::of_label("jobset.sigs.k8s.io/jobset-name", name);
        Ok(Some(vec![InferredGroup {
            source: Source::Selector(of_job_set),
            shape: json!({"spec": {"containers": [{"name": "node", "resources": resources}]}}),
            // Initializers run first, for as long as their downloads take.
            at_start: object["spec"]["initializer"].is_null(),
            ..group("node", Path::default(), nodes)
        }]))
    }

    fn has_templates_in_child(&self) -> bool {
        true
    }

    fn spec_shows_size(&self) -> bool {
        false
    }

    fn end_rules(&self) -> Option<EndRules> {
        Some(EndRules::by_conditions("Complete"))
    }

    /// It becomes a JobSet whose Jobs are named by its runtime. This suffix is the longest of the usual ones.
    fn name_rules(&self, _spec: &Value, _namespace: &str) -> NameRules {
        NameRules::service(room_before("-dataset-initializer-0-0-abcde".len()))
    }
}

#[cfg(test)]
mod tests {
    use muster_api::Resources;
    use muster_api::testing::amounts;

    use crate::item::tests::item;
    use crate::testing::try_validate;

    const BARE: &str = "{template: {spec: {containers: [name: main]}}}";

    fn requests(api_version: &str, kind: &str, spec: &str) -> Vec<Resources> {
        let item = item(api_version, kind, &spec.replace("BARE", BARE));
        Vec::from_iter(item.groups.iter().map(|group| group.template_request()))
    }

    #[test]
    fn the_init_containers_that_the_training_operator_adds_are_booked() {
        let (mpi, none) = (
            "{mpiReplicaSpecs: {Launcher: BARE, Worker: BARE}}",
            Resources::default,
        );
        let delivery = amounts("{cpu: 100m, memory: 512Mi, ephemeral-storage: 5Gi}");
        assert_eq!(
            requests("kubeflow.org/v1", "MPIJob", mpi),
            [delivery, none()]
        );
        assert_eq!(
            requests("kubeflow.org/v2beta1", "MPIJob", mpi),
            [none(), none()]
        );
        let torch = |roles| {
            requests(
                "kubeflow.org/v1",
                "PyTorchJob",
                &format!("{{pytorchReplicaSpecs: {roles}}}"),
            )
        };
        assert_eq!(
            torch("{Master: BARE, Worker: BARE}"),
            [none(), amounts("{cpu: 50m, memory: 10Mi}")]
        );
        assert_eq!(torch("{Worker: BARE}"), [none()]);
    }

    #[test]
    fn the_two_operators_of_an_mpi_job_label_its_roles_differently() {
        for (version, label) in [("v1", "replica-type"), ("v2beta1", "job-role")] {
            let spec = "{mpiReplicaSpecs: {Launcher: {template: POD}}}";
            let job = item(&format!("kubeflow.org/{version}"), "MPIJob", spec);
            assert_eq!(
                job.groups[0].labels[&format!("training.kubeflow.org/{label}")],
                "launcher"
            );
        }
    }

    #[test]
    fn a_train_job_is_booked_by_its_nodes_unless_its_author_describes_the_pods() {
        let booked = |trainer: &str, groups: &str| {
            let job = format!(
                "{{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, spec: {{trainer: {trainer}}}}}"
            );
            let item = try_validate(&format!(
                "[{{name: a, template: {job}, taskGroups: {groups}}}]"
            ))
            .unwrap()
            .items
            .remove(0);
            let sizes = item
                .groups
                .iter()
                .map(|group| (group.min_member, group.template_request()));
            (Vec::from_iter(sizes), item.target.unwrap().starts_suspended)
        };
        let three = "{numNodes: 3, resourcesPerNode: {limits: {cpu: 2}}}";
        assert_eq!(booked(three, "[]"), (vec![(3, amounts("cpu: 2"))], true));
        assert_eq!(booked("{}", "[]"), (vec![(1, Resources::default())], true));
        assert_eq!(
            booked(three, "[{name: all, minMember: 4}]"),
            (vec![(4, amounts("cpu: 2"))], true)
        );
        let own = "[{name: all, minMember: 2, selector: {matchLabels: {a: b}}}]";
        assert_eq!(booked(three, own), (vec![(2, Resources::default())], false));
    }
}
