//! `spec.monitoring`: Prometheus' JMX exporter as a Java agent in driver and executors, or else Spark's own endpoints.

use muster_api::{ItemSpec, OnMissing, Template};
use serde_json::json;

use super::conf::Conf;
use super::identity::Identity;
use super::wire::{Monitoring, Mount, Port, Prometheus, RoleSpec, Spec};
use crate::spark::{Files, Role};

const FIELD: &str = "spec.monitoring";
const FOLDER: &str = "/etc/metrics/conf";
const METRICS_PROPERTIES: &str = "\
*.sink.jmx.class=org.apache.spark.metrics.sink.JmxSink
*.source.jvm.class=org.apache.spark.metrics.source.JvmSource
";
const EXPORTER_RULES: &str = include_str!("prometheus.yaml");

/// Adds to the settings and to the roles' own fields. Returns the ConfigMap, unless no file is needed.
pub fn apply(spec: &mut Spec, identity: &Identity, conf: &mut Conf) -> Option<ItemSpec> {
    let (monitoring, mut files) = (spec.monitoring.as_ref()?, Files::new());
    let namespace = format!("{}.{}", identity.namespace, identity.name);
    let properties = monitoring.metrics_properties.as_deref();
    let in_image = &monitoring.metrics_properties_file;
    if monitoring.prometheus.is_some() || properties.is_some() || !in_image.is_empty() {
        let text = properties.unwrap_or(METRICS_PROPERTIES);
        let path = file(in_image, "metrics.properties", text, &mut files);
        conf.set(FIELD, "spark.metrics.conf", path);
    }
    let mut roles = vec![
        (Role::Driver, &mut spec.driver),
        (Role::Executor, &mut spec.executor),
    ];
    match &monitoring.prometheus {
        Some(exporter) => {
            conf.set(FIELD, "spark.metrics.namespace", namespace);
            let text = exporter.configuration.as_deref().unwrap_or(EXPORTER_RULES);
            let rules = file(&exporter.config_file, "prometheus.yaml", text, &mut files);
            roles.retain(|(role, _)| match role {
                Role::Driver => monitoring.expose_driver_metrics,
                Role::Executor => monitoring.expose_executor_metrics,
            });
            for (role, own) in &mut roles {
                add_exporter(exporter, &rules, *role, own, conf);
            }
        }
        None => use_sparks_endpoints(monitoring, conf),
    }
    if files.is_empty() {
        return None;
    }
    let name = format!("{}-prom-conf", identity.name);
    for (_, own) in roles {
        let (name, path) = (name.clone(), FOLDER.into());
        own.config_maps.push(Mount { name, path });
    }
    let metadata = json!({"name": name, "labels": identity.object_labels()});
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files});
    Some(ItemSpec {
        name: "prometheus-conf".into(),
        template: Some(Template::new(&object)),
        on_missing: OnMissing::Recreate,
        ..ItemSpec::default()
    })
}

/// The path of a file. Unless the image has it, it is added to `files`.
fn file(in_image: &str, name: &str, text: &str, files: &mut Files) -> String {
    if !in_image.is_empty() {
        return in_image.to_owned();
    }
    files.insert(name.to_owned(), text.to_owned());
    format!("{FOLDER}/{name}")
}

fn scrape_annotations(role: Role, port: &str, path: &str) -> [(String, String); 3] {
    [("scrape", "true"), ("port", port), ("path", path)].map(|(name, value)| {
        (
            role.key(&format!("annotation.prometheus.io/{name}")),
            value.into(),
        )
    })
}

fn add_exporter(
    exporter: &Prometheus,
    rules: &str,
    role: Role,
    own: &mut RoleSpec,
    conf: &mut Conf,
) {
    let (key, port) = (
        format!("spark.{role}.extraJavaOptions"),
        exporter.port.unwrap_or(8090),
    );
    let (options, jar) = (
        conf.get(&key).unwrap_or_default(),
        &exporter.jmx_exporter_jar,
    );
    conf.set(
        FIELD,
        &key,
        format!("{options} -javaagent:{jar}={port}:{rules}").trim_start(),
    );
    for (key, value) in scrape_annotations(role, &port.to_string(), "/metrics") {
        conf.set(FIELD, &key, value);
    }
    own.ports.push(Port {
        name: exporter.port_name.clone().unwrap_or("jmx-exporter".into()),
        protocol: "TCP".into(),
        container_port: port,
    });
}

/// The driver's UI serves both endpoints. The annotations can name only one, which is the driver's if that is exposed.
fn use_sparks_endpoints(monitoring: &Monitoring, conf: &mut Conf) {
    let mut path = None;
    if monitoring.expose_executor_metrics {
        conf.default_to(FIELD, "spark.ui.prometheus.enabled", true);
        path = Some("/metrics/executors/prometheus".to_owned());
    }
    if monitoring.expose_driver_metrics {
        let key = |option| format!("spark.metrics.conf.*.sink.prometheusServlet.{option}");
        conf.default_to(
            FIELD,
            &key("class"),
            "org.apache.spark.metrics.sink.PrometheusServlet",
        );
        conf.default_to(FIELD, &key("path"), "/metrics/prometheus");
        path = conf.get(&key("path")).map(str::to_owned);
    }
    let Some(path) = path else { return };
    let port = conf.get("spark.ui.port").unwrap_or("4040");
    // Without the last slash, the UI answers with a redirect.
    let path = format!("{}/", path.trim_end_matches('/'));
    for (key, value) in scrape_annotations(Role::Driver, port, &path) {
        conf.default_to(FIELD, &key, value);
    }
}
