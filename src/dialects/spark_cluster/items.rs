//! From the spec to the cluster's objects, under the original operator's names.

use muster_api::{ItemSpec, Labels, OnMissing, Readiness, TaskGroupSpec};
use serde_json::{Value, json};

use super::daemon::{Daemon, MASTER_PORT};
use super::names::{MASTER, NAME_LABEL, WORKER};
use super::wire::{Bases, Spec, Workers};
use crate::error::{AtField, SpecError};
use crate::kubeflow::wire::Embedded;
use crate::servers::{self, READY_TIMEOUT, default_to, object, support_item};
use crate::spark::{ROLE_LABEL, version_label};

const COUNTS: &str = "spec.clusterTolerations.instanceConfig";
const SET_BY_MUSTER: [&str; 4] = ["replicas", "selector", "serviceName", "podManagementPolicy"];

struct Builder<'a> {
    name: &'a str,
    spec: &'a Spec,
    warnings: &'a mut Vec<String>,
}

impl Builder<'_> {
    fn selector(&self, role: &str) -> Labels {
        [(NAME_LABEL, self.name), (ROLE_LABEL, role)]
            .map(|(key, value)| (key.into(), value.into()))
            .into()
    }

    fn labels(&self, role: &str) -> Labels {
        let mut labels = self.selector(role);
        labels.insert(
            "spark.operator/name".into(),
            "spark-kubernetes-operator".into(),
        );
        labels.insert(
            "spark-version".into(),
            version_label(&self.spec.runtime_versions.spark_version),
        );
        labels
    }

    fn port(&self, key: &str, default: u16) -> Result<u16, SpecError> {
        let setting = self.spec.spark_conf.get(key).map(String::as_str);
        servers::port(setting, default).at(format!("spec.sparkConf[{key}]"))
    }

    /// `ports` has each one's name, its number in the Service, and its number in the pod.
    fn service(&self, role: &str, bases: &Bases, ports: &[(&str, u16, u16)]) -> ItemSpec {
        let name = format!("{}-{role}-svc", self.name);
        let (metadata, spec) = (
            Embedded::or_null(&bases.service_metadata),
            Embedded::or_null(&bases.service_spec),
        );
        let mut service = object(("v1", "Service"), &name, &self.labels(role), metadata, spec);
        service["spec"]["selector"] = json!(self.selector(role));
        // The master becomes ready only after workers have reached it.
        service["spec"]["publishNotReadyAddresses"] = true.into();
        if spec["type"].as_str().is_none_or(|own| own == "ClusterIP") {
            default_to(&mut service["spec"], json!({"clusterIP": "None"}));
        }
        let ports = ports
            .iter()
            .map(|(name, port, real)| json!({"name": name, "port": port, "targetPort": real}));
        servers::add_ports(&mut service, ports);
        support_item(&format!("{role}-service"), &service)
    }

    fn stateful_set(
        &mut self,
        role: &'static str,
        bases: &Bases,
        ui_port: u16,
        (minimum, replicas): (u32, u32),
    ) -> Result<ItemSpec, SpecError> {
        let (name, labels) = (format!("{}-{role}", self.name), self.labels(role));
        let (base, field) = (
            Embedded::or_null(&bases.stateful_set_spec),
            format!("spec.{role}Spec.statefulSetSpec"),
        );
        let daemon = Daemon {
            cluster: self.name,
            role,
            spec: self.spec,
            ui_port,
        };
        let (template, container) = daemon.template(&base["template"], &labels).at(&field)?;
        if role == WORKER && !servers::has_requests(&container) {
            self.warnings.push(format!(
                "{field}: the container worker has no requests, so its queue is charged no CPU or memory for it"
            ));
        }
        let mut set = object(
            ("apps/v1", "StatefulSet"),
            &name,
            &labels,
            Embedded::or_null(&bases.stateful_set_metadata),
            base,
        );
        let own = [
            json!(replicas),
            json!({"matchLabels": self.selector(role)}),
            json!(format!("{name}-svc")),
            json!("Parallel"),
        ];
        for (key, value) in SET_BY_MUSTER.into_iter().zip(own) {
            if !base[key].is_null() && base[key] != value {
                self.warnings
                    .push(format!("{field}.{key}: it is ignored, as Muster sets it"));
            }
            set["spec"][key] = value;
        }
        set["spec"]["template"] = template;
        Ok(ItemSpec {
            on_missing: OnMissing::Fail,
            readiness: (minimum > 0).then_some(Readiness {
                pods: minimum,
                timeout: Some(READY_TIMEOUT),
            }),
            task_groups: vec![TaskGroupSpec {
                name: role.into(),
                min_member: Some(minimum),
                ..TaskGroupSpec::default()
            }],
            ..support_item(role, &set)
        })
    }

    fn of_workers(&self, item: &str, kind: (&str, &str), suffix: &str, spec: &Value) -> ItemSpec {
        let name = format!("{}-{WORKER}{suffix}", self.name);
        support_item(
            item,
            &object(kind, &name, &self.labels(WORKER), &Value::Null, spec),
        )
    }

    /// Lets only the cluster's own pods and drivers reach the workers.
    fn network_policy(&self) -> ItemSpec {
        let from = [
            json!({NAME_LABEL: self.name}),
            json!({ROLE_LABEL: "driver"}),
        ];
        let from = from.map(|labels| json!({"podSelector": {"matchLabels": labels}}));
        let spec = json!({"podSelector": {"matchLabels": self.selector(WORKER)}, "ingress": [{"from": from}]});
        self.of_workers(
            "network-policy",
            ("networking.k8s.io/v1", "NetworkPolicy"),
            "",
            &spec,
        )
    }

    fn budget(&self) -> ItemSpec {
        let spec = json!({"minAvailable": 1, "selector": {"matchLabels": self.selector(WORKER)}});
        self.of_workers(
            "disruption-budget",
            ("policy/v1", "PodDisruptionBudget"),
            "-pdb",
            &spec,
        )
    }

    fn autoscaler(&self, workers: Workers) -> ItemSpec {
        let one_in =
            |seconds| json!({"policies": [{"type": "Pods", "value": 1, "periodSeconds": seconds}]});
        let target = json!({"type": "Utilization", "averageUtilization": 30});
        let mut spec = match Embedded::or_null(
            &self.spec.worker_spec.horizontal_pod_autoscaler_spec,
        ) {
            own @ Value::Object(_) => own.clone(),
            _ => json!({
                "metrics": [{"type": "ContainerResource", "containerResource": {"name": "cpu", "container": WORKER, "target": target}}],
                "behavior": {"scaleUp": one_in(60), "scaleDown": one_in(600)},
            }),
        };
        spec["scaleTargetRef"] = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": format!("{}-{WORKER}", self.name)});
        (spec["minReplicas"], spec["maxReplicas"]) = (
            workers.min_workers.max(1).into(),
            workers.max_workers.into(),
        );
        self.of_workers(
            "autoscaler",
            ("autoscaling/v2", "HorizontalPodAutoscaler"),
            "-hpa",
            &spec,
        )
    }
}

/// How many workers are created first.
fn first_replicas(workers: Workers, warnings: &mut Vec<String>) -> Result<u32, SpecError> {
    let most = Some(workers.max_workers)
        .filter(|most| *most > 0)
        .unwrap_or(u32::MAX);
    if workers.min_workers > most {
        return Err(SpecError::MoreThan("maxWorkers").at(format!("{COUNTS}.minWorkers")));
    }
    // An autoscaler leaves a StatefulSet of 0 pods alone.
    let least = workers.min_workers.max((workers.max_workers > 0).into());
    let replicas = workers.init_workers.clamp(least, most);
    if replicas != workers.init_workers {
        warnings.push(format!("{COUNTS}.initWorkers: it counts as {replicas}, to lie between minWorkers and maxWorkers"));
    }
    Ok(replicas)
}

pub fn translate(
    name: &str,
    spec: &Spec,
    warnings: &mut Vec<String>,
) -> Result<Vec<ItemSpec>, SpecError> {
    let workers = spec.cluster_tolerations.instance_config;
    let replicas = first_replicas(workers, warnings)?;
    let scales = workers.min_workers < workers.max_workers;
    if !scales && spec.worker_spec.horizontal_pod_autoscaler_spec.is_some() {
        warnings.push("spec.workerSpec.horizontalPodAutoscalerSpec: it is ignored, as maxWorkers is not more than minWorkers".into());
    }
    let mut builder = Builder {
        name,
        spec,
        warnings,
    };
    let master_ui = builder.port("spark.master.ui.port", 8080)?;
    let worker_ui = builder.port("spark.worker.ui.port", 8081)?;
    let rest = builder.port("spark.master.rest.port", 6066)?;
    let (master, worker) = (&spec.master_spec, &spec.worker_spec.bases());
    let master_ports = [
        ("web", 8080, master_ui),
        ("spark", MASTER_PORT, MASTER_PORT),
        ("rest", 6066, rest),
    ];
    let mut items = vec![
        builder.service(MASTER, master, &master_ports),
        builder.service(WORKER, worker, &[("web", 8081, worker_ui)]),
        builder.network_policy(),
        builder.stateful_set(MASTER, master, master_ui, (1, 1))?,
        builder.stateful_set(WORKER, worker, worker_ui, (workers.min_workers, replicas))?,
    ];
    items.extend((workers.min_workers > 0).then(|| builder.budget()));
    items.extend(scales.then(|| builder.autoscaler(workers)));
    Ok(items)
}
