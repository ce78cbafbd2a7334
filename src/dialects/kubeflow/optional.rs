//! The objects that an application can do without: Services and Ingresses for the driver's ports, and its budget.

use muster_api::{ItemSpec, RetainPolicy, Template};
use muster_workload::item::add_to_map;
use serde_json::{Value, json};

use super::Settings;
use super::conf::Conf;
use super::identity::{Identity, suffixed};
use super::url::{Url, UrlFormat};
use super::wire::{Exposure, Spec};
use crate::error::{AtField, SpecError};

pub const UI_SERVICE_ITEM: &str = "ui-service";
pub const UI_INGRESS_ITEM: &str = "ui-ingress";
const UI_PORT: i32 = 4040;

pub struct Optional<'a> {
    pub identity: &'a Identity<'a>,
    pub settings: &'a Settings,
}

/// An optional item that is never retained: each Service that stayed would add variables to every later pod of the
/// namespace.
fn item(name: &str, object: &Value) -> ItemSpec {
    ItemSpec {
        name: name.to_owned(),
        template: Some(Template::new(object)),
        optional: true,
        retain: Some(RetainPolicy::Never),
        ..ItemSpec::default()
    }
}

fn checked_port(field: &str, port: i32) -> Result<i32, SpecError> {
    if (1..=65535).contains(&port) {
        Ok(port)
    } else {
        Err(SpecError::InvalidPort.at(format!("{field}.servicePort")))
    }
}

impl Optional<'_> {
    pub fn ui_url(&self) -> Option<Url> {
        Some(
            self.settings
                .ingress_url_format
                .as_ref()?
                .filled_in(self.identity),
        )
    }

    /// Has the UI's links lead through its Ingress.
    pub fn set_ui_path(&self, conf: &mut Conf) {
        if let Some(url) = self.ui_url().filter(|url| !url.path().is_empty()) {
            conf.default_to(
                "--spark-ingress-url-format",
                "spark.ui.proxyBase",
                url.path(),
            );
            conf.default_to(
                "--spark-ingress-url-format",
                "spark.ui.proxyRedirectUri",
                "/",
            );
        }
    }

    /// `target` is the port that the driver serves its UI on.
    pub fn ui(&self, spec: &Spec, target: Option<u16>) -> Result<Vec<ItemSpec>, SpecError> {
        let Some(target) = target
            .filter(|_| !self.settings.no_ui_service)
            .map(i32::from)
        else {
            return Ok(Vec::new());
        };
        let (plain, given) = (Exposure::default(), spec.spark_ui_options.as_ref());
        let port = checked_port(
            "spec.sparkUIOptions",
            given.map_or(target, |ui| ui.service_port.unwrap_or(UI_PORT)),
        )?;
        let (options, name) = (
            given.unwrap_or(&plain),
            suffixed(self.identity.name, "ui-svc"),
        );
        let ingress_name = suffixed(self.identity.name, "ui-ingress");
        let ingress = self
            .ui_url()
            .map(|url| self.ingress(&ingress_name, options, &url, &name, port));
        let service = item(UI_SERVICE_ITEM, &self.service(&name, options, port, target));
        Ok([service]
            .into_iter()
            .chain(ingress.map(|ingress| item(UI_INGRESS_ITEM, &ingress)))
            .collect())
    }

    pub fn driver_ports(&self, spec: &Spec) -> Result<Vec<ItemSpec>, SpecError> {
        let mut items = Vec::new();
        for (index, entry) in spec.driver_ingress_options.iter().enumerate() {
            let field = format!("spec.driverIngressOptions[{index}]");
            let (port, options) = (checked_port(&field, entry.service_port)?, entry.exposure());
            let format = entry
                .ingress_url_format
                .parse::<UrlFormat>()
                .at(format_args!("{field}.ingressURLFormat"))?;
            let name = |word| suffixed(self.identity.name, &format!("{word}-{port}"));
            let ingress = self.ingress(
                &name("ing"),
                &options,
                &format.filled_in(self.identity),
                &name("driver"),
                port,
            );
            items.push(item(
                &format!("service-{port}"),
                &self.service(&name("driver"), &options, port, port),
            ));
            items.push(item(&format!("ingress-{port}"), &ingress));
        }
        Ok(items)
    }

    pub fn budget(&self, spec: &Spec, driver: &Value) -> Option<ItemSpec> {
        let object = json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": driver["metadata"]["name"], "labels": self.identity.object_labels()},
            "spec": {"minAvailable": 1, "selector": {"matchLabels": self.identity.driver_selector()}},
        });
        (spec.driver_pod_disruption_budget && self.settings.driver_pdb)
            .then(|| item("driver-budget", &object))
    }

    fn service(&self, name: &str, options: &Exposure, port: i32, target: i32) -> Value {
        let port_name = options
            .service_port_name
            .as_deref()
            .unwrap_or("spark-driver-ui-port");
        let mut service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name, "labels": self.identity.object_labels()},
            "spec": {
                "type": options.service_type.as_deref().unwrap_or("ClusterIP"),
                "selector": self.identity.driver_selector(),
                "ports": [{"name": port_name, "port": port, "targetPort": target}],
            },
        });
        add_to_map(
            &mut service,
            &["metadata", "labels"],
            &options.service_labels,
        );
        add_to_map(
            &mut service,
            &["metadata", "annotations"],
            &options.service_annotations,
        );
        service
    }

    fn ingress(
        &self,
        name: &str,
        options: &Exposure,
        url: &Url,
        service: &str,
        port: i32,
    ) -> Value {
        let (settings, mut path) = (self.settings, url.path().to_owned());
        let mut annotations = match &settings.ingress_annotations {
            Some(defaults) if options.ingress_annotations.is_empty() => defaults.clone(),
            _ => options.ingress_annotations.clone(),
        };
        // The driver serves at its root, so ingress-nginx is told to strip the path.
        if !["", "/"].contains(&path.as_str()) {
            path += "(/|$)(.*)";
            annotations.insert(
                "nginx.ingress.kubernetes.io/rewrite-target".into(),
                "/$2".into(),
            );
        }
        let own_tls: Vec<_> = options.ingress_tls.iter().map(|entry| &entry.0).collect();
        let backend = json!({"service": {"name": service, "port": {"number": port}}});
        let paths =
            json!([{"path": path, "pathType": "ImplementationSpecific", "backend": backend}]);
        json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "Ingress",
            "metadata": {"name": name, "labels": self.identity.object_labels(), "annotations": annotations},
            "spec": {
                "ingressClassName": settings.ingress_class,
                "tls": if own_tls.is_empty() { json!(settings.ingress_tls) } else { json!(own_tls) },
                "rules": [{"host": url.host(), "http": {"paths": paths}}],
            },
        })
    }
}
