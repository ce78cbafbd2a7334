//! The objects that a manifest asks for beside Spark's own: ConfigMaps, and Services with an Ingress or a route.

use muster_api::json::read_tree;
use muster_api::{GroupKind, ItemSpec, Labels, MAX_ITEMS, OnMissing, Role, Template};
use serde::Deserialize;
use serde_json::{Value, json};

use super::wire::Spec;
use crate::delegated_rights::Right;
use crate::error::{AtField, SpecError};

const GATEWAY: &str = "gateway.networking.k8s.io";
pub const ROUTE_KINDS: [GroupKind; 2] = [
    GroupKind::fixed(GATEWAY, "HTTPRoute"),
    GroupKind::fixed(GATEWAY, "GRPCRoute"),
];

pub const RIGHTS: [Right; 3] = [
    (
        "create ingresses.networking.k8s.io",
        "spec.?driverServiceIngressList.orValue(null) != null && size(spec.driverServiceIngressList) > 0",
    ),
    (
        "create httproutes.gateway.networking.k8s.io",
        "spec.?driverHttpRouteList.orValue(null) != null && size(spec.driverHttpRouteList) > 0",
    ),
    (
        "create grpcroutes.gateway.networking.k8s.io",
        "spec.?driverGrpcRouteList.orValue(null) != null && size(spec.driverGrpcRouteList) > 0",
    ),
];

/// What leads from outside the cluster to a Service.
#[derive(Clone, Copy, PartialEq)]
enum Exposure {
    Ingress,
    HttpRoute,
    GrpcRoute,
}

/// An entry of one of the three lists: the Service's metadata and spec, then the entrance's.
type Entry<'a> = [&'a Option<Template>; 4];

impl Exposure {
    /// The name of the spec's list, the prefix of the fields in one of its entries, and the prefix of the items' names.
    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Ingress => ("driverServiceIngressList", "ingress", "ingress"),
            Self::HttpRoute => ("driverHttpRouteList", "httpRoute", "http-route"),
            Self::GrpcRoute => ("driverGrpcRouteList", "grpcRoute", "grpc-route"),
        }
    }

    fn head(self) -> (String, &'static str) {
        match self {
            Self::Ingress => ("networking.k8s.io/v1".into(), "Ingress"),
            Self::HttpRoute => (format!("{GATEWAY}/v1"), "HTTPRoute"),
            Self::GrpcRoute => (format!("{GATEWAY}/v1"), "GRPCRoute"),
        }
    }

    /// The rule that sends everything to one port of a Service.
    fn catch_all_rule(self, service: &Value, port: &Value) -> Value {
        let backends = json!([{"group": "", "kind": "Service", "name": service, "port": port}]);
        match self {
            Self::Ingress => {
                let backend = json!({"service": {"name": service, "port": {"number": port}}});
                json!({"http": {"paths": [{"path": "/", "pathType": "ImplementationSpecific", "backend": backend}]}})
            }
            Self::HttpRoute => {
                json!({"matches": [{"path": {"type": "PathPrefix", "value": "/"}}], "backendRefs": backends})
            }
            Self::GrpcRoute => json!({"backendRefs": backends}),
        }
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == json!([]) || *value == json!({})
}

/// Always a map, so its fields can be assigned to.
fn tree(at: &str, template: &Option<Template>) -> Result<Value, SpecError> {
    template
        .as_ref()
        .map_or(Ok(json!({})), |template| template.tree().at(at))
}

struct Attachments<'a> {
    namespace: &'a str,
    driver_labels: &'a Value,
    /// Each with the field that it came from.
    objects: Vec<(String, Value)>,
    items: Vec<ItemSpec>,
    warnings: &'a mut Vec<String>,
}

impl Attachments<'_> {
    fn add(&mut self, at: &str, name: String, object: Value) {
        let identity =
            |object: &Value| [object["kind"].clone(), object["metadata"]["name"].clone()];
        // An Ingress and a route may share a Service, which both entries must then spell out.
        if let Some((first, known)) = self
            .objects
            .iter()
            .find(|(_, known)| identity(known) == identity(&object))
        {
            if *known != object {
                let kind = object["kind"].as_str().unwrap_or_default();
                self.warnings.push(format!(
                    "{at}: its {kind} is ignored, as that of {first} has the same name"
                ));
            }
            return;
        }
        // Pods may mount a ConfigMap, but they need none of the rest.
        let optional = object["kind"] != "ConfigMap";
        let (template, role) = (Some(Template::new(&object)), Some(Role::Support));
        self.items.push(ItemSpec {
            name,
            template,
            role,
            optional,
            on_missing: OnMissing::Recreate,
            ..ItemSpec::default()
        });
        self.objects.push((at.to_owned(), object));
    }

    fn metadata(&mut self, at: &str, template: &Option<Template>) -> Result<Value, SpecError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Metadata {
            name: String,
            namespace: String,
            labels: Labels,
            annotations: Labels,
        }
        let mut tree = tree(at, template)?;
        let Metadata {
            name,
            namespace,
            labels,
            annotations,
        } = read_tree(at, &tree)?;
        if name.is_empty() {
            return Err(SpecError::Required.at(format!("{at}.name")));
        }
        if !["", self.namespace].contains(&namespace.as_str()) {
            self.warnings.push(format!(
                "{at}.namespace: it is ignored, as the object goes beside the application"
            ));
        }
        (tree["namespace"], tree["labels"]) = (self.namespace.into(), json!(labels));
        tree["annotations"] = json!(annotations);
        Ok(tree)
    }

    fn expose<'a>(
        &mut self,
        exposure: Exposure,
        entries: impl Iterator<Item = Entry<'a>>,
    ) -> Result<(), SpecError> {
        let ((list, own, item), (api_version, kind)) = (exposure.words(), exposure.head());
        for (index, [service_metadata, service_spec, metadata, spec]) in entries.enumerate() {
            let at = format!("spec.{list}[{index}]");
            let service_metadata =
                self.metadata(&format!("{at}.serviceMetadata"), service_metadata)?;
            let mut service_spec = tree(&format!("{at}.serviceSpec"), service_spec)?;
            if is_empty(&service_spec) {
                return Err(SpecError::Required.at(format!("{at}.serviceSpec")));
            }
            if is_empty(&service_spec["selector"]) {
                service_spec["selector"] = self.driver_labels.clone();
            }

            let metadata = self.metadata(&format!("{at}.{own}Metadata"), metadata)?;
            let mut spec = tree(&format!("{at}.{own}Spec"), spec)?;
            if exposure != Exposure::Ingress && is_empty(&spec["parentRefs"]) {
                return Err(SpecError::GatewayRequired.at(format!("{at}.{own}Spec.parentRefs")));
            }
            let port = &service_spec["ports"][0]["port"];
            if is_empty(&spec["rules"]) && is_empty(&spec["defaultBackend"]) && !port.is_null() {
                spec["rules"] = json!([exposure.catch_all_rule(&service_metadata["name"], port)]);
            }

            let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": service_metadata, "spec": service_spec});
            self.add(&at, format!("{item}-{index}-service"), service);
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
            self.add(&at, format!("{item}-{index}"), object);
        }
        Ok(())
    }
}

pub fn items(
    spec: &Spec,
    namespace: &str,
    driver: &Value,
    warnings: &mut Vec<String>,
) -> Result<Vec<ItemSpec>, SpecError> {
    let (ingresses, http, grpc) = (
        &spec.driver_service_ingress_list,
        &spec.driver_http_route_list,
        &spec.driver_grpc_route_list,
    );
    if spec.config_map_specs.len() + ingresses.len() + http.len() + grpc.len() > MAX_ITEMS {
        return Err(SpecError::TooManyAttachments { limit: MAX_ITEMS }.at("spec"));
    }
    let driver_labels = &driver["metadata"]["labels"];
    let mut all = Attachments {
        namespace,
        driver_labels,
        objects: Vec::new(),
        items: Vec::new(),
        warnings,
    };
    for (index, map) in spec.config_map_specs.iter().enumerate() {
        let at = format!("spec.configMapSpecs[{index}]");
        if map.name.is_empty() {
            return Err(SpecError::Required.at(format!("{at}.name")));
        }
        let metadata =
            json!({"name": map.name, "labels": map.labels, "annotations": map.annotations});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": map.data});
        all.add(&at, format!("config-map-{index}"), object);
    }
    let ingresses = ingresses.iter().map(|e| {
        [
            &e.service_metadata,
            &e.service_spec,
            &e.ingress_metadata,
            &e.ingress_spec,
        ]
    });
    all.expose(Exposure::Ingress, ingresses)?;
    let http = http.iter().map(|e| {
        [
            &e.service_metadata,
            &e.service_spec,
            &e.http_route_metadata,
            &e.http_route_spec,
        ]
    });
    all.expose(Exposure::HttpRoute, http)?;
    let grpc = grpc.iter().map(|e| {
        [
            &e.service_metadata,
            &e.service_spec,
            &e.grpc_route_metadata,
            &e.grpc_route_spec,
        ]
    });
    all.expose(Exposure::GrpcRoute, grpc)?;
    Ok(all.items)
}
