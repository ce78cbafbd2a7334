//! The test's part as a Spark driver. A simulated node runs no Spark, so the test makes the executors as a driver
//! would: from the properties and the pod template that are mounted in the driver's pod.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::*;

pub const KUBEFLOW_SPARK: Kind = Kind::new("sparkoperator.k8s.io/v1beta2", "SparkApplication");
pub const APACHE_SPARK: Kind = Kind::new("spark.apache.org/v1", "SparkApplication");
pub const SPARK_CLUSTER: Kind = Kind::new("spark.apache.org/v1", "SparkCluster");
pub const SPARK_CONNECT: Kind = Kind::new("sparkoperator.k8s.io/v1alpha1", "SparkConnect");
pub const SPARK_SCHEDULE: Kind =
    Kind::new("sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication");

/// A JVM application of a driver and one executor, with a core each.
pub fn kubeflow_spark(name: &str) -> Value {
    let spec = "{type: Scala, sparkVersion: 4.0.1, image: spark, mainClass: Pi, \
                mainApplicationFile: 'local:///pi.jar', driver: {}, executor: {}}";
    object(KUBEFLOW_SPARK, name).with("spec", spec)
}

/// A server and one executor, with a core each.
pub fn spark_connect(name: &str) -> Value {
    object(SPARK_CONNECT, name).with(
        "spec",
        "{sparkVersion: 4.0.1, image: spark, server: {}, executor: {instances: 1}}",
    )
}

/// A master and two of at most three workers, with a core each. One worker is the minimum.
pub fn spark_cluster(name: &str) -> Value {
    let of_role = |role| {
        format!(
            "statefulSetSpec: {{template: {{spec: {{containers: [{{name: {role}, resources: {{requests: {{cpu: 1}}}}}}]}}}}}}"
        )
    };
    object(SPARK_CLUSTER, name)
        .with("spec.runtimeVersions", "sparkVersion: 4.0.1")
        .with(
            "spec.clusterTolerations.instanceConfig",
            "{initWorkers: 2, minWorkers: 1, maxWorkers: 3}",
        )
        .with("spec.masterSpec", &of_role("master"))
        .with("spec.workerSpec", &of_role("worker"))
}

pub struct Driver<'a> {
    scenario: &'a Scenario,
    pub pod: Value,
    /// Its conf directory.
    pub files: Value,
    properties: BTreeMap<String, String>,
    template: Value,
    executors_made: Cell<u32>,
}

impl Scenario {
    /// Waits until the driver pod of this name runs.
    #[track_caller]
    pub fn driver(&self, pod: &str) -> Driver<'_> {
        let pod = self.until(POD, pod, is_running);
        let mounted = |volume: &str| {
            let volume = pod
                .list("spec.volumes")
                .iter()
                .find(|each| each["name"] == volume);
            volume.map_or(Value::Null, |volume| {
                self.get(CONFIG_MAP, volume.text("configMap.name"))["data"].take()
            })
        };
        let files = mounted("spark-conf-volume-driver");
        let lines = files["spark.properties"]
            .as_str()
            .unwrap()
            .lines()
            .filter_map(|line| line.split_once('='));
        let properties = lines
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect();
        let template = mounted("pod-template-volume")["podspec-configmap-key"]
            .as_str()
            .map_or_else(
                || endless("1").set("spec.nodeSelector", self.node_labels()),
                yaml,
            );
        Driver {
            scenario: self,
            pod,
            files,
            properties,
            template,
            executors_made: Cell::new(0),
        }
    }
}

impl Driver<'_> {
    /// Empty if it is not set.
    pub fn property(&self, key: &str) -> &str {
        self.properties.get(key).map_or("", String::as_str)
    }

    fn under(&self, prefix: &str) -> Value {
        self.properties
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
            .collect()
    }

    /// Spark's formula, for sizes in `m` and `g` and with no off-heap memory.
    fn executor_memory(&self) -> String {
        let size = |key| {
            let text = self.property(key);
            let number: u64 = text.trim_end_matches(['m', 'g']).parse().ok()?;
            Some(if text.ends_with('g') {
                number << 10
            } else {
                number
            })
        };
        let heap = size("spark.executor.memory").unwrap_or(1024);
        let factor = self
            .property("spark.kubernetes.memoryOverheadFactor")
            .parse()
            .unwrap_or(0.1);
        let overhead = size("spark.executor.memoryOverhead")
            .unwrap_or(((heap as f64 * factor) as u64).max(384));
        format!("{}Mi", heap + overhead)
    }

    /// Creates executor pods, and returns them as they were created.
    #[track_caller]
    pub fn ask_for(&self, count: usize) -> Vec<Value> {
        (0..count)
            .map(|_| self.scenario.create(self.next_executor()))
            .collect()
    }

    fn next_executor(&self) -> Value {
        self.executors_made.set(self.executors_made.get() + 1);
        let (id, number) = (
            self.property("spark.app.id"),
            self.executors_made.get().to_string(),
        );
        let first = |keys: &[&str]| {
            keys.iter()
                .map(|key| self.property(key))
                .find(|value| !value.is_empty())
        };
        let cpu = first(&[
            "spark.kubernetes.executor.request.cores",
            "spark.executor.cores",
        ])
        .unwrap_or("1");
        let container = json!({
            "image": first(&["spark.kubernetes.executor.container.image", "spark.kubernetes.container.image"]),
            "args": ["executor"],
            "resources": {
                "requests": {"cpu": cpu, "memory": self.executor_memory()},
                "limits": {"memory": self.executor_memory()},
            },
        });
        let (name, uid) = (self.pod.name(), self.pod.uid());
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": true});
        pod(&format!("{id}-exec-{number}"), self.template.clone())
            .set("metadata.labels", self.under("spark.kubernetes.executor.label."))
            .set(
                "metadata.labels",
                json!({"spark-app-selector": id, "spark-role": "executor", "spark-exec-id": number}),
            )
            .set("metadata.annotations", self.under("spark.kubernetes.executor.annotation."))
            .set("metadata.ownerReferences", json!([owner]))
            .set("spec.restartPolicy", "Never")
            .set(MAIN, container)
    }

    /// Waits until exactly `count` of its executors run.
    #[track_caller]
    pub fn running_executors(&self, count: usize) -> Vec<Value> {
        self.scenario.until_pods(count, |pod| {
            pod.text("metadata.ownerReferences.0.uid") == self.pod.uid() && is_running(pod)
        })
    }

    /// Creates its first executors, and waits until they run.
    #[track_caller]
    pub fn start(&self, count: usize) -> Vec<Value> {
        self.ask_for(count);
        self.running_executors(count)
    }

    /// What `SparkContext.stop` does: deletes its executors, and the Services that have its id.
    #[track_caller]
    pub fn stop_context(&self) {
        let own = format!(
            "labelSelector=spark-app-selector%3D{}",
            self.property("spark.app.id")
        );
        for (kind, more) in [(SERVICE, ""), (POD, ",spark-role%3Dexecutor")] {
            let path = format!("{}?{own}{more}", kind.path(&self.scenario.namespace));
            self.scenario.write("DELETE", &path, &Value::Null).unwrap();
        }
    }

    /// Stops its context, and ends its pod with this code.
    #[track_caller]
    pub fn exit(&self, code: i32) {
        self.stop_context();
        self.scenario.end_pod(&self.pod, code);
    }
}
