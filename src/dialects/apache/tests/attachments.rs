use muster_api::testing::seeded;
use proptest::prelude::*;

use super::*;

const SERVICE: &str =
    "serviceMetadata: {name: ui}, serviceSpec: {ports: [{port: 80, targetPort: 4040}]}";

fn ingress(spec: &str) -> String {
    format!(
        "driverServiceIngressList: [{{{SERVICE}, ingressMetadata: {{name: door}}, ingressSpec: {{{spec}}}}}]"
    )
}

fn route(list: &str, own: &str, service: &str) -> String {
    let route = format!(
        "{own}RouteMetadata: {{name: door}}, {own}RouteSpec: {{parentRefs: [{{name: gateway}}]}}"
    );
    format!("driver{list}RouteList: [{{{service}, {route}}}]")
}

#[test]
fn an_ingress_without_rules_leads_to_the_driver_and_keeps_its_class() {
    let translation = translate(&ingress("ingressClassName: inner"));
    let (service, spec) = (
        object(&translation, "ingress-0-service"),
        &object(&translation, "ingress-0")["spec"],
    );
    assert_eq!(
        service["spec"]["selector"],
        object(&translation, "driver")["metadata"]["labels"]
    );
    assert_eq!(service["metadata"]["labels"], json!({}));
    assert_eq!(spec["ingressClassName"], "inner");
    assert_eq!(
        spec["rules"][0]["http"]["paths"][0]["backend"]["service"],
        json!({"name": "ui", "port": {"number": 80}})
    );
    assert!(
        item(&translation, "ingress-0").optional
            && item(&translation, "ingress-0-service").optional
    );
    assert_eq!(
        object(&translate(&ingress("rules: [{host: a}]")), "ingress-0")["spec"],
        json!({"rules": [{"host": "a"}]})
    );
}

#[test]
fn routes_get_a_default_rule_and_may_share_a_service() {
    let both = |second: &str| {
        format!(
            "{}, {}",
            route("Http", "http", SERVICE),
            route("Grpc", "grpc", second)
        )
    };
    let translation = translate(&both(SERVICE));
    let rule = |name| object(&translation, name)["spec"]["rules"][0].take();
    assert_eq!(
        rule("http-route-0")["matches"][0]["path"],
        json!({"type": "PathPrefix", "value": "/"})
    );
    assert_eq!(
        rule("grpc-route-0"),
        json!({"backendRefs": [{"group": "", "kind": "Service", "name": "ui", "port": 80}]})
    );
    assert_eq!(translation.warnings, [""; 0]);
    assert_eq!(
        warned(&both(&SERVICE.replace("80", "81"))),
        ["spec.driverGrpcRouteList[0]"]
    );
}

#[test]
fn the_driver_waits_for_a_config_map() {
    let translation = translate("configMapSpecs: [{name: log, data: {a: b}}]");
    assert_eq!(
        object(&translation, "config-map-0")["data"],
        json!({"a": "b"})
    );
    assert!(!item(&translation, "config-map-0").optional);
}

#[test]
fn a_missing_part_is_named() {
    let http = route("Http", "http", SERVICE);
    let cases = [
        (
            "configMapSpecs: [{data: {}}]".to_owned(),
            "spec.configMapSpecs[0].name",
        ),
        (
            ingress("").replace("name: door", ""),
            "spec.driverServiceIngressList[0].ingressMetadata.name",
        ),
        (
            http.replace("name: ui", ""),
            "spec.driverHttpRouteList[0].serviceMetadata.name",
        ),
        (
            http.replace("name: ui", "name: ui, labels: [a]"),
            "spec.driverHttpRouteList[0].serviceMetadata.labels",
        ),
        (
            http.replace("{name: gateway}", ""),
            "spec.driverHttpRouteList[0].httpRouteSpec.parentRefs",
        ),
        (
            route("Grpc", "grpc", "serviceMetadata: {name: ui}"),
            "spec.driverGrpcRouteList[0].serviceSpec",
        ),
    ];
    for (fields, field) in cases {
        assert_eq!(refused(&fields), field, "{fields}");
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_value_in_a_schemaless_part_causes_a_panic(
        place in prop::sample::select(vec![
            "serviceMetadata: {name: X}", "serviceMetadata: {name: a, annotations: X}", "serviceSpec: {ports: X}",
            "serviceSpec: {ports: [X], selector: X}", "ingressMetadata: {name: a, namespace: X}", "ingressSpec: {rules: X}",
        ]),
        container in prop::sample::select(vec!["X", "{securityContext: X}", "{securityContext: {capabilities: X}}"]),
        value in prop::sample::select(vec!["null", "3", "a", "[]", "[[]]", "{}", "{a: {}}", "true"]),
    ) {
        let mut object = manifest(&ingress(""));
        let change = yaml(&format!("{{{}}}", place.replace('X', value)));
        merge(&mut object["spec"]["driverServiceIngressList"][0], change);
        let template = format!("podTemplateSpec: {{spec: {{initContainers: [{}]}}}}", container.replace('X', value));
        object["spec"]["driverSpec"] = yaml(&template);
        let _ = first_spec(&Apache::default(), &read(&object)).and_then(|translation| validate_items(&Apache::default(), &translation));
    }
}
