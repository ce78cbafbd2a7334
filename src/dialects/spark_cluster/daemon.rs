//! The pod template of the master or of a worker.

use muster_api::Labels;
use muster_workload::item::add_to_map;
use serde_json::{Value, json};

use super::names::MASTER;
use super::wire::Spec;
use crate::apache::application::forbid_escalation;
use crate::error::{AtField, SpecError};
use crate::servers::{check_maps, default_to};

pub const MASTER_PORT: u16 = 7077;
const DEFAULT_IMAGE: &str = "apache/spark:4.2.0";
const WORK_FOLDER: &str = "/opt/spark/work";
const DEFAULT_CONF: [(&str, &str); 2] = [
    ("spark.shuffle.service.enabled", "true"),
    // Otherwise a worker looks for a master that has restarted at the old pod's address.
    ("spark.worker.preferConfiguredMasterAddress", "true"),
];

pub struct Daemon<'a> {
    pub cluster: &'a str,
    pub role: &'static str,
    pub spec: &'a Spec,
    pub ui_port: u16,
}

/// Settings as the JVM's options. Spark's launcher splits them as a shell would, after Kubernetes has expanded `$(NAME)`.
fn java_options(own: &Labels) -> String {
    let mut conf = Labels::from(DEFAULT_CONF.map(|(key, value)| (key.into(), value.into())));
    conf.extend(own.clone());
    let option = |(key, value)| {
        let text = format!("-D{key}={value}");
        format!(
            "\"{}\"",
            text.replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('$', "$$")
        )
    };
    Vec::from_iter(conf.into_iter().map(option)).join(" ")
}

/// Adds an entry to a list of named ones, unless one has the same value in this field.
fn add_entry(map: &mut Value, list: &str, field: &str, entry: Value) -> bool {
    let mut all = map[list].as_array().cloned().unwrap_or_default();
    let is_new = all.iter().all(|own| own[field] != entry[field]);
    all.extend(is_new.then_some(entry));
    map[list] = all.into();
    is_new
}

impl Daemon<'_> {
    fn setting(&self, key: &str) -> Option<&str> {
        let value = self.spec.spark_conf.get(key).map(|value| value.trim());
        value.filter(|value| !value.is_empty())
    }

    fn command(&self) -> Value {
        let (launcher, ui) = ("/opt/spark/bin/spark-class", self.ui_port.to_string());
        if self.role == MASTER {
            let class = "org.apache.spark.deploy.master.Master";
            return json!([
                launcher,
                class,
                "--port",
                MASTER_PORT.to_string(),
                "--webui-port",
                ui
            ]);
        }
        let master = format!("spark://{}-{MASTER}-svc:{MASTER_PORT}", self.cluster);
        json!([
            launcher,
            "org.apache.spark.deploy.worker.Worker",
            "--webui-port",
            ui,
            "--work-dir",
            WORK_FOLDER,
            master
        ])
    }

    /// A worker is ready once it has registered with a master. The master is ready once the minimum of workers has, which
    /// after its restart only the master knows. Their UIs tell both, unless those are guarded.
    fn probe(&self) -> Value {
        let is_guarded = self
            .spec
            .spark_conf
            .keys()
            .any(|key| key == "spark.ui.filters" || key.starts_with("spark.ssl."));
        let port = self.ui_port;
        if is_guarded {
            let port = if self.role == MASTER {
                MASTER_PORT
            } else {
                port
            };
            return json!({"tcpSocket": {"port": port}, "periodSeconds": 2});
        }
        let needed = self.spec.cluster_tolerations.instance_config.min_workers;
        let test = match self.role {
            MASTER => format!(
                r#"grep -o '"aliveworkers" *: *[0-9]*' <&3 | {{ IFS=: read -r _ count && [ $count -ge {needed} ]; }}"#
            ),
            _ => r#"grep -q '"masterurl" *: *"spark:' <&3"#.into(),
        };
        let script = format!(
            r#"exec 3<>"/dev/tcp/${{SPARK_LOCAL_IP:-localhost}}/{port}" && printf 'GET /json/ HTTP/1.0\r\n\r\n' >&3 && {test}"#
        );
        json!({"exec": {"command": ["bash", "-c", script]}, "periodSeconds": 5, "timeoutSeconds": 5})
    }

    fn finish_container(&self, container: &mut Value) {
        let image = self
            .setting("spark.kubernetes.container.image")
            .or(container["image"].as_str());
        let version = self.spec.runtime_versions.spark_version.trim();
        container["image"] = image
            .unwrap_or(DEFAULT_IMAGE)
            .replace("{{SPARK_VERSION}}", version)
            .into();
        if let Some(policy) = self.setting("spark.kubernetes.container.image.pullPolicy") {
            container["imagePullPolicy"] = policy.into();
        }
        default_to(
            container,
            json!({"command": self.command(), "readinessProbe": self.probe()}),
        );
        // Of two variables with one name the later counts, and it can refer to the earlier.
        let variable = format!("SPARK_{}_OPTS", self.role.to_uppercase());
        let mut all = container["env"].as_array().cloned().unwrap_or_default();
        let theirs = all
            .iter()
            .any(|own| own["name"] == variable)
            .then(|| format!(" $({variable})"));
        let value = java_options(&self.spec.spark_conf) + &theirs.unwrap_or_default();
        all.push(json!({"name": variable, "value": value}));
        container["env"] = all.into();
    }

    /// `given` is the user's template, or null. Also returns Spark's container.
    pub fn template(&self, given: &Value, labels: &Labels) -> Result<(Value, Value), SpecError> {
        check_maps(given, &["", "/metadata", "/metadata/labels", "/spec"]).at("template")?;
        let mut template = json!({"spec": {}});
        if let Value::Object(fields) = given {
            fields
                .iter()
                .for_each(|(key, value)| template[key] = value.clone());
        }
        add_to_map(&mut template, &["metadata", "labels"], labels);
        let pod = &mut template["spec"];
        // A Service called `spark-master` would give the pods a SPARK_MASTER_PORT that is no number.
        default_to(
            pod,
            json!({"enableServiceLinks": false, "terminationGracePeriodSeconds": 0}),
        );
        if let Some(scheduler) = self.setting("spark.kubernetes.scheduler.name") {
            pod["schedulerName"] = scheduler.into();
        }
        let secrets = self.setting("spark.kubernetes.container.image.pullSecrets");
        for name in secrets.into_iter().flat_map(|all| all.split(',')) {
            add_entry(
                pod,
                "imagePullSecrets",
                "name",
                json!({"name": name.trim()}),
            );
        }

        let mut containers = pod["containers"].as_array().cloned().unwrap_or_default();
        let position = containers.iter().position(|one| one["name"] == self.role);
        let mut own = position.map_or(json!({"name": self.role}), |at| containers.remove(at));
        self.finish_container(&mut own);
        // Spark's user may not write to the image's own folder.
        let mount = json!({"name": "spark-work", "mountPath": WORK_FOLDER});
        if add_entry(&mut own, "volumeMounts", "mountPath", mount) {
            add_entry(
                pod,
                "volumes",
                "name",
                json!({"name": "spark-work", "emptyDir": {}}),
            );
        }
        containers.insert(0, own.clone());
        pod["containers"] = containers.into();
        forbid_escalation(&mut template);
        Ok((template, own))
    }
}
