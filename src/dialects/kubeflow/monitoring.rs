//! `spec.monitoring`: Prometheus' JMX exporter as a Java agent in driver and executors.

use muster_api::{ItemSpec, OnMissing, Template};
use serde_json::json;

use super::conf::Conf;
use super::identity::Identity;
use super::wire::{Monitoring, Mount, Port, Prometheus, Spec};
use crate::spark::{Files, Role};

const FIELD: &str = "spec.monitoring";
const FOLDER: &str = "/etc/metrics/conf";
const METRICS_PROPERTIES: &str = "\
*.sink.jmx.class=org.apache.spark.metrics.sink.JmxSink
*.source.jvm.class=org.apache.spark.metrics.source.JvmSource
";
const EXPORTER_RULES: &str = include_str!("prometheus.yaml");

/// Adds to the settings and to the roles' own fields. Returns the ConfigMap, unless the image has both files.
pub fn apply(spec: &mut Spec, identity: &Identity, conf: &mut Conf) -> Option<ItemSpec> {
    let monitoring = spec.monitoring.as_ref()?;
    let prometheus = monitoring.prometheus.as_ref()?;
    let (files, properties, rules) = files(monitoring, prometheus);
    conf.set(
        FIELD,
        "spark.metrics.namespace",
        format!("{}.{}", identity.namespace, identity.name),
    );
    conf.set(FIELD, "spark.metrics.conf", properties);

    let (name, port) = (
        format!("{}-prom-conf", identity.name),
        prometheus.port.unwrap_or(8090),
    );
    let roles = [
        (
            Role::Driver,
            &mut spec.driver,
            monitoring.expose_driver_metrics,
        ),
        (
            Role::Executor,
            &mut spec.executor,
            monitoring.expose_executor_metrics,
        ),
    ];
    for (role, own, _) in roles.into_iter().filter(|(.., is_exposed)| *is_exposed) {
        let key = format!("spark.{role}.extraJavaOptions");
        let (options, jar) = (
            conf.get(&key).unwrap_or_default(),
            &prometheus.jmx_exporter_jar,
        );
        conf.set(
            FIELD,
            &key,
            format!("{options} -javaagent:{jar}={port}:{rules}").trim_start(),
        );
        for (name, value) in [
            ("scrape", "true"),
            ("port", &port.to_string()),
            ("path", "/metrics"),
        ] {
            conf.set(
                FIELD,
                &role.key(&format!("annotation.prometheus.io/{name}")),
                value,
            );
        }
        let port_name = prometheus
            .port_name
            .clone()
            .unwrap_or("jmx-exporter".into());
        own.ports.push(Port {
            name: port_name,
            protocol: "TCP".into(),
            container_port: port,
        });
        own.config_maps.extend((!files.is_empty()).then(|| Mount {
            name: name.clone(),
            path: FOLDER.into(),
        }));
    }
    let metadata = json!({"name": name, "labels": identity.object_labels()});
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files});
    (!files.is_empty()).then(|| ItemSpec {
        name: "prometheus-conf".into(),
        template: Some(Template::new(&object)),
        on_missing: OnMissing::Recreate,
        ..ItemSpec::default()
    })
}

/// The files to mount, and the paths of Spark's properties and of the exporter's rules.
fn files(monitoring: &Monitoring, prometheus: &Prometheus) -> (Files, String, String) {
    let mut files = Files::new();
    let mut path = |in_image: &str, name: &str, text: &Option<String>, default: &str| {
        if !in_image.is_empty() {
            return in_image.to_owned();
        }
        files.insert(
            name.to_owned(),
            text.as_deref().unwrap_or(default).to_owned(),
        );
        format!("{FOLDER}/{name}")
    };
    let Monitoring {
        metrics_properties_file,
        metrics_properties,
        ..
    } = monitoring;
    let properties = path(
        metrics_properties_file,
        "metrics.properties",
        metrics_properties,
        METRICS_PROPERTIES,
    );
    let rules = path(
        &prometheus.config_file,
        "prometheus.yaml",
        &prometheus.configuration,
        EXPORTER_RULES,
    );
    (files, properties, rules)
}
