//! Damaged slices, claims, volumes, queues and pods, taken as the dispatcher takes them: read, and used to place a gang.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use muster::internals::Options;
use muster::internals::draft::{Draft, Validator};
use muster_api::{QueueSpec, QueueStatus, WrapperStatus, json};
use muster_dispatch::{
    ClusterDevices, Decision, Dispatcher, FitKind, FitUpdate, GangBuilder, PendingGang,
};
use muster_workload::view::{Key, Node, Pod, Raw};
use serde_json::Value;

use super::dialects::now;
use super::{objects, run, tree};

const QUEUE: &str = "root.a";
const SOUND: &str = r#"
kind: Queue
metadata: {name: root.a}
spec:
  guaranteed: {cpu: 4}
  lendingLimit: {cpu: 2}
  topologyLevels: [zone, rack]
  flavors:
    - {name: none, nodeSelector: {model: none}, max: {cpu: 1}}
    - {name: large, nodeSelector: {model: large}, tolerations: [{key: a, operator: Exists}], guaranteed: {cpu: 2}, lendingLimit: {cpu: 1}}
  elasticPools: [{nodeLabels: {model: none}, provisioningClass: atomic, provisioningParameters: {a: b}}]
---
kind: Node
metadata: {name: n1, labels: {zone: a, rack: r1, model: large, kubernetes.io/hostname: n1}}
status: {allocatable: {cpu: 8, pods: 9}, conditions: [{type: Ready, status: "True"}]}
---
kind: DeviceClass
metadata: {name: gpu}
spec: {extendedResourceName: example.com/gpu, selectors: [{cel: {expression: "device.driver == 'example.com'"}}]}
---
kind: ResourceSlice
metadata: {name: n1}
spec:
  driver: example.com
  nodeName: n1
  pool: {name: n1, generation: 2, resourceSliceCount: 1}
  devices:
    - {name: d0, attributes: {numa: {int: 0}, version: {version: 1.2.0}}, capacity: {memory: {value: 80Gi}}}
    - {name: d1, attributes: {numa: {int: 0}, model: {string: a}}, capacity: {memory: {value: 80Gi}}}
    - {name: d2, attributes: {numa: {int: 1}, fast: {bool: true}}, capacity: {memory: {value: 40Gi}}}
    - {name: d3, attributes: {numa: {int: 1}}, capacity: {memory: {value: 40Gi}}, taints: [{key: a, effect: NoSchedule}]}
---
kind: ResourceSlice
metadata: {name: fabric}
spec:
  driver: example.com
  nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}
  pool: {name: fabric, generation: 1, resourceSliceCount: 1}
  devices: [{name: link, attributes: {numa: {int: 9}}, capacity: {memory: {value: "0"}}}]
---
kind: ResourceClaimTemplate
metadata: {name: own, namespace: team}
spec:
  spec:
    devices:
      constraints: [{matchAttribute: example.com/numa, requests: [main]}]
      requests:
        - name: main
          firstAvailable:
            - name: large
              deviceClassName: gpu
              count: 1
              selectors: [{cel: {expression: "device.capacity['example.com'].memory.compareTo(quantity('64Gi')) >= 0"}}]
            - {name: any, deviceClassName: gpu, allocationMode: ExactCount, count: 1, tolerations: [{key: a, operator: Exists}]}
---
kind: ResourceClaim
metadata: {name: shared, namespace: team}
spec: {devices: {requests: [{name: main, exactly: {deviceClassName: gpu, count: 1}}]}}
status:
  allocation:
    devices: {results: [{request: main, driver: example.com, pool: fabric, device: link}]}
    nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}
  reservedFor: [{resource: pods, name: other, uid: other}]
---
kind: PersistentVolumeClaim
metadata: {name: data, namespace: team, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
spec: {accessModes: [ReadWriteMany], volumeName: data, storageClassName: zonal}
status: {phase: Bound}
---
kind: PersistentVolume
metadata: {name: data}
spec:
  csi: {driver: example.com, volumeHandle: one}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}
---
kind: StorageClass
metadata: {name: zonal}
provisioner: example.com
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
---
kind: CSINode
metadata: {name: n1}
spec: {drivers: [{name: example.com, allocatable: {count: 4}}]}
---
kind: Pod
metadata: {name: other, namespace: team, uid: other, labels: {app: other}}
spec:
  nodeName: n1
  containers: [{name: a}]
  resourceClaims: [{name: shared, resourceClaimName: shared}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: other}}}]}}
status: {phase: Running}
---
apiVersion: muster.dev/v1alpha1
kind: Wrapper
metadata: {name: train, namespace: team}
spec:
  flavors: [none, large]
  topology: {key: zone}
  items:
    - name: job
      taskGroups: [{name: main, path: spec.template, minMember: 2, topology: {key: zone, slice: {size: 2, key: rack}}}]
      template:
        apiVersion: batch/v1
        kind: Job
        spec:
          parallelism: 2
          completions: 2
          completionMode: Indexed
          template:
            metadata: {labels: {app: train}}
            spec:
              containers: [{name: a, image: a, resources: {requests: {cpu: 1}}}]
              resourceClaims: [{name: own, resourceClaimTemplateName: own}, {name: shared, resourceClaimName: shared}]
              volumes:
                - {name: data, persistentVolumeClaim: {claimName: data}}
                - {name: scratch, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: zonal}}}}
              affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: other}}}]}}
              topologySpreadConstraints:
                - {topologyKey: zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: train}}}
"#;

fn words(error: impl ToString) -> String {
    error.to_string()
}

fn fit_kind(kind: &str) -> FitKind {
    let mut kinds = FitKind::ALL.into_iter();
    let is_plural =
        |plural: &str| ["s", "es"].contains(&plural.trim_start_matches(&kind.to_lowercase()));
    kinds.find(|own| is_plural(own.plural())).unwrap()
}

/// Whether the wrapper, which is the last object, is admitted. If not, the dispatcher says why.
fn place(objects: Vec<(String, Value)>) -> Result<bool, String> {
    let (mut dispatcher, mut devices) = (Dispatcher::default(), ClusterDevices::default());
    let ((_, wrapper), others) = objects.split_last().unwrap();
    for (kind, object) in others {
        let raw: Raw = json::read("", &object.to_string()).map_err(words)?;
        match kind.as_str() {
            "Queue" => {
                let spec: QueueSpec = json::read_tree("", &object["spec"]).map_err(words)?;
                dispatcher.set_queue(QUEUE, Some(Ok(spec)));
            }
            "Node" => dispatcher.set_node(&"n1".into(), Some(Node::read(&raw).map_err(words)?)),
            "Pod" => dispatcher.set_pod(None, Some(&Pod::read(&raw, None).map_err(words)?)),
            kind => {
                let update = FitUpdate {
                    kind: fit_kind(kind),
                    namespace: &raw.meta.namespace,
                    name: &raw.meta.name,
                    object: Some(&raw),
                };
                update.apply_to(&mut devices.catalog);
                dispatcher.set_fit_object(update).map_err(words)?;
            }
        }
    }
    let validator = Validator::new(Options::default().settings().unwrap(), &[]);
    let validated = Some(wrapper)
        .filter(|it| it["metadata"].is_object())
        .ok_or("no metadata")?;
    let validated = validator
        .validate(&Draft::new(validated.clone()), "team")
        .map_err(words)?;
    let translated = validated.ok_or("it is no work")?.translated;
    let spec = &translated.translation.spec;
    let builder = GangBuilder {
        namespace: "team",
        wrapper: "train",
        queue: &dispatcher.queues().effective_spec(QUEUE),
        defaults: Default::default(),
        priority_classes: &BTreeMap::new(),
        runtime_classes: &BTreeMap::new(),
        devices: &devices,
        topology: spec.topology.as_ref(),
        plural: &|_| None,
    };
    let gang = builder.gang(&translated.validated, &WrapperStatus::default());
    let key = Key {
        namespace: "team".into(),
        uid: "train".into(),
    };
    let pending = PendingGang {
        queues: QUEUE.into(),
        gang: Some(Arc::new(gang)),
        flavors: spec.flavors.iter().map(Into::into).collect(),
        ..PendingGang::default()
    };
    dispatcher.set_pending(&key, Some(pending));
    let is_admitted = matches!(dispatcher.cycle(now())[..], [Decision::Admit(..)]);
    let status = dispatcher
        .queues()
        .status(QUEUE, &QueueStatus::default(), 1, now());
    assert!(
        !is_admitted || status.excess.is_empty(),
        "an admission passes a max"
    );
    let may_wait = dispatcher
        .why(&key)
        .is_some_and(|why| !why.message.is_empty());
    assert!(is_admitted || may_wait, "it waits without a reason");
    Ok(is_admitted)
}

#[test]
fn damaged_devices_volumes_and_flavors_are_refused_or_give_an_admission_or_a_reason() {
    let with_kind = |object: Value| (object["kind"].as_str().unwrap().to_owned(), object);
    let sound = Vec::from_iter(objects::documents(SOUND).into_iter().map(with_kind));
    assert_eq!(place(sound.clone()), Ok(true));
    let schemas = [
        muster_api::queue_definition(),
        muster_api::wrapper_definition(),
    ];
    let make = |rng: &mut Rng| {
        let index = rng.usize(..sound.len());
        let (kind, mut object) = sound[index].clone();
        let own = schemas
            .iter()
            .find(|crd| crd["spec"]["names"]["kind"] == kind);
        let schema = own.map_or(
            &Value::Null,
            |crd| &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
        );
        tree::damage(rng, &mut object, schema);
        serde_json::json!([index, object]).to_string()
    };
    run(300, make, |text| {
        let (index, damaged): (usize, Value) = serde_json::from_str(text).map_err(words)?;
        let mut objects = sound.clone();
        objects[index].1 = damaged;
        place(objects).map(drop)
    });
}
