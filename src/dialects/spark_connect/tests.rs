use muster_api::testing::yaml;
use muster_workload::testing::raw;

use super::*;
use crate::testing::{first_spec, validate_items};

fn translate_with(flags: &str, spec: &str) -> Result<Translation, SpecError> {
    let mut whole = json!({"sparkVersion": "4.0.1", "image": "spark"});
    for (key, value) in yaml::<serde_json::Map<_, _>>(spec) {
        whole[key] = value;
    }
    let object =
        json!({"metadata": {"name": "books", "namespace": "team", "uid": "u"}, "spec": whole});
    let dialect = Connect::new(spark::Settings::of_flags(flags), &Default::default());
    let translation = first_spec(&dialect, &raw(&object.to_string()))?;
    validate_items(&dialect, &translation)?;
    Ok(translation)
}

fn translate(spec: &str) -> Result<Translation, SpecError> {
    translate_with("--spark-conf=spark.a=admin", spec)
}

fn item(translation: &Translation, name: &str) -> Value {
    json!(translation.spec.items.iter().find(|item| item.name == name))
}

#[test]
fn the_gang_is_the_server_sized_as_a_driver_and_the_minimum_of_executors() {
    let made = translate("{server: {cores: 2, memory: 2g}, dynamicAllocation: {enabled: true, minExecutors: 3, maxExecutors: 9}}").unwrap();
    let server = &item(&made, "driver")["template"];
    assert_eq!(server["metadata"]["name"], "books-server");
    assert_eq!(
        server["spec"]["containers"][0]["resources"]["requests"],
        yaml::<Value>("{cpu: '2', memory: 2432Mi}")
    );
    let group = &item(&made, "executors")["taskGroups"][0];
    assert_eq!(
        (&group["minMember"], &group["maxMember"]),
        (&json!(3), &json!(9))
    );
    assert_eq!(made.warnings, [""; 0]);
}

#[test]
fn both_services_select_the_server() {
    let made = translate("{}").unwrap();
    let labels = &item(&made, "driver")["template"]["metadata"]["labels"];
    for service in ["server-service", "driver-service"] {
        let selector = item(&made, service)["template"]["spec"]["selector"].take();
        assert_eq!(selector["spark-role"], "connect-server");
        assert!(
            selector
                .as_object()
                .unwrap()
                .iter()
                .all(|(key, value)| labels[key] == *value),
            "{selector}"
        );
    }
}

#[test]
fn a_templates_image_and_requests_win_and_a_users_service_keeps_its_own() {
    let made = translate(
        "{sparkConf: {spark.connect.grpc.binding.port: '9000'}, server: {\
           template: {spec: {containers: [{name: tail, image: tail}, {name: spark-kubernetes-driver, image: own, resources: {requests: {cpu: 3}}}]}},\
           service: {metadata: {name: door}, spec: {type: NodePort, ports: [{name: spark-connect-server, port: 443, nodePort: 30001}]}}}}",
    )
    .unwrap();
    let server = &item(&made, "driver")["template"]["spec"]["containers"][1];
    assert_eq!(
        (&server["image"], &server["resources"]),
        (&json!("own"), &yaml("requests: {cpu: 3}"))
    );
    assert_eq!(server["readinessProbe"]["tcpSocket"]["port"], 9000);
    let service = &item(&made, "server-service")["template"];
    assert_eq!(
        (&service["metadata"]["name"], &service["spec"]["type"]),
        (&json!("door"), &json!("NodePort"))
    );
    let port = "{name: spark-connect-server, port: 443, nodePort: 30001, targetPort: 9000, appProtocol: grpc}";
    assert_eq!(service["spec"]["ports"][0], yaml::<Value>(port));
}

#[test]
fn settings_stay_text_and_the_administrators_are_beneath_the_users() {
    let properties = |spec| {
        item(&translate(spec).unwrap(), "spark-conf")["template"]["data"]["spark.properties"].take()
    };
    let read = |spec| spark::read_properties(properties(spec).as_str().unwrap()).unwrap();
    let own = read(
        r#"{sparkConf: {spark.a: "$(id); 'x'\n"}, hadoopConf: {fs.a: b, spark.hadoop.fs.c: d}}"#,
    );
    assert_eq!(
        [
            &own["spark.a"],
            &own["spark.hadoop.fs.a"],
            &own["spark.hadoop.fs.c"]
        ],
        ["$(id); 'x'\n", "b", "d"]
    );
    assert_eq!(read("{}")["spark.a"], "admin");
}

#[test]
fn a_fault_is_named_by_the_manifests_own_field() {
    for (spec, start) in [
        ("{server: {memory: lots}}", "spec.server.memory: "),
        ("{executor: {instances: 0}}", "spec.executor.instances: "),
        ("{image: null}", "spec.image: "),
        (
            "{executor: {template: {spec: {volumes: 1}}}}",
            "spec.executor.template: spec.volumes must be a list",
        ),
        (
            "{server: {service: {spec: 1}}}",
            "spec.server.service: spec: it must be a map",
        ),
        (
            "{dynamicAllocation: {enabled: true, minExecutors: 3, maxExecutors: 2}}",
            "spec.dynamicAllocation.minExecutors: ",
        ),
        (
            "{sparkConf: {spark.jars.packages: a}}",
            "spec.sparkConf[\"spark.jars.packages\"]: the cluster's administrator",
        ),
    ] {
        let error = translate_with("--spark-refuse-conf=spark.jars.*", spec)
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(start), "{error}");
    }
}
