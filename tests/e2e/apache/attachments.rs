//! ConfigMaps, Ingresses and routes.

use super::*;
use crate::scenario;

const INGRESS: Kind = Kind::new("networking.k8s.io/v1", "Ingress");
const HTTP_ROUTE: Kind = Kind::new("gateway.networking.k8s.io/v1", "HTTPRoute");

/// An entry of one of the lists, whose objects are all called `name`.
fn entry(own: &str, name: &str, spec: &str) -> Value {
    let service =
        format!("{{serviceMetadata: {{name: {name}}}, serviceSpec: {{ports: [{{port: 4040}}]}}}}");
    json!([yaml(&service)
        .set(&format!("{own}Metadata.name"), name)
        .with(&format!("{own}Spec"), spec)])
}

#[test]
fn config_maps_come_before_the_driver_and_a_deleted_ingress_comes_again() {
    let t = scenario();
    let maps = "configMapSpecs: [{name: log, labels: {team: a}, data: {level: debug}}]";
    let ingress = entry("ingress", "ui", "ingressClassName: inner");
    t.submit(
        application("pi")
            .with("spec", maps)
            .set("spec.driverServiceIngressList", ingress),
    );
    let driver = t.running_pods("driver", 1).remove(0);
    let map = t.get(CONFIG_MAP, "log");
    assert!(
        map.revision() < driver.revision()
            && map.label("team") == "a"
            && map.text("data.level") == "debug"
    );
    let service = t.until_exists(SERVICE, "ui");
    assert!(
        service
            .at("spec.selector")
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, value)| value == driver.label(key))
    );
    assert_eq!(service.label("spark-app-selector"), "");

    let first = t.until_exists(INGRESS, "ui");
    assert_eq!(
        first.text("spec.rules.0.http.paths.0.backend.service.name"),
        "ui"
    );
    t.delete(INGRESS, "ui");
    t.until(INGRESS, "ui", |again| again.uid() != first.uid());
    t.finish("driver", 1);
    assert_eq!(
        reaches(&t, "pi", "ResourceReleased").text("wrapper.state"),
        "Completed"
    );
    assert!(t.list(INGRESS).is_empty() && t.find(CONFIG_MAP, "log").is_none());
}

#[test]
fn a_route_is_made_and_one_that_is_refused_or_has_no_crd_is_only_reported() {
    let t = scenario();
    let approval = json!({"api-approved.kubernetes.io": "unapproved, for tests"});
    t.lab
        .cluster
        .define(&definition(HTTP_ROUTE).set("metadata.annotations", approval));
    let gateway = "parentRefs: [{name: gateway}]";
    let w = t.submit(
        application("pi")
            .set(
                "spec.driverHttpRouteList",
                entry("httpRoute", "web", gateway),
            )
            .set(
                "spec.driverGrpcRouteList",
                entry("grpcRoute", "connect", gateway),
            )
            .set(
                "spec.driverServiceIngressList",
                entry("ingress", "ui", "ingressClassName: Not_A_Name"),
            ),
    );
    assert_eq!(
        t.until_exists(HTTP_ROUTE, "web")
            .text("spec.rules.0.backendRefs.0.name"),
        "web"
    );
    w.until(|record| {
        record
            .item("grpc-route-0")
            .text("message")
            .contains("GRPCRoute")
    });
    w.until(|record| {
        record
            .item("ingress-0")
            .text("message")
            .contains("ingressClassName")
    });
    t.finish("driver", 1);
    assert_eq!(
        reaches(&t, "pi", "ResourceReleased").text("wrapper.state"),
        "Completed"
    );
}

#[test]
fn a_config_map_of_someone_else_is_a_scheduling_failure_and_stays_untouched() {
    let t = scenario();
    let theirs = t.create(config_map("log"));
    t.submit(application("pi").with("spec", "configMapSpecs: [{name: log}]"))
        .fails("NameTaken", &["log"]);
    assert_eq!(
        history(&reaches(&t, "pi", "ResourceReleased")),
        "Submitted SchedulingFailure ResourceReleased"
    );
    assert_eq!(t.get(CONFIG_MAP, "log"), theirs);
}
