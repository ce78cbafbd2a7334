//! Damaged objects of Kueue, as `muster import` reads them.

use muster::internals::import::{KueueObjects, translate};
use muster::internals::manifest;
use muster::internals::manifest::{Cursor, Kinds};
use muster_api::QueueSpec;
use serde_json::Value;

use super::files::{FILE, damaged_file, placed};
use super::run;

const SOUND: &str = "
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohortName: research
  namespaceSelector: {matchLabels: {team: vision}, matchExpressions: [{key: tier, operator: In, values: [batch]}]}
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  fairSharing: {weight: 2}
  flavorFungibility: {whenCanBorrow: TryNextFlavor}
  admissionChecksStrategy: {admissionChecks: [{name: grow, onFlavors: [spot]}]}
  resourceGroups:
    - {coveredResources: [memory], flavors: [{name: any, resources: [{name: memory, nominalQuota: 4Gi}]}]}
    - coveredResources: [cpu]
      flavors:
        - {name: spot, resources: [{name: cpu, nominalQuota: 4, borrowingLimit: 2, lendingLimit: 1}]}
        - {name: fixed, resources: [{name: cpu, nominalQuota: 500m}]}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: Cohort
metadata: {name: research}
spec:
  parentName: company
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: spot, resources: [{name: cpu, nominalQuota: 8}]}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: spot}
spec:
  nodeLabels: {pool: spot}
  nodeTaints: [{key: spot, effect: NoExecute}]
  tolerations: [{key: spot, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]
  topologyName: racks
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: racks}, spec: {levels: [{nodeLabel: rack}]}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: grow}
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: grow}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata: {name: grow}
spec: {provisioningClassName: atomic, parameters: {a: b}, retryStrategy: {backoffLimitCount: 2}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: vision}
spec: {clusterQueue: vision, stopPolicy: Hold}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: high}, value: 100}
";

#[test]
fn damaged_objects_of_kueue_are_refused_or_give_queues_that_fit_the_schema() {
    let kinds = Kinds::new(&[muster_api::queue_definition()]);
    run(
        200,
        |rng| damaged_file(rng, SOUND, &Value::Null),
        |text| {
            let mut objects = KueueObjects::default();
            for tree in manifest::parse(FILE, text).map_err(placed)? {
                for object in manifest::objects(&Cursor::root(FILE, &tree)).map_err(placed)? {
                    objects.add(&object, "team").map_err(placed)?;
                }
            }
            for queue in translate(&objects)
                .map_err(|error| error.to_string())?
                .queues
            {
                serde_json::from_value::<QueueSpec>(queue["spec"].clone()).unwrap();
                let printed =
                    manifest::parse("out", &serde_saphyr::to_string(&queue).unwrap()).unwrap();
                let read = manifest::objects(&Cursor::root("out", &printed[0]))
                    .unwrap()
                    .remove(0);
                assert!(read.value() == queue, "its YAML reads otherwise");
                assert_eq!(kinds.check(&read).errors, [""; 0]);
            }
            Ok(())
        },
    );
}
