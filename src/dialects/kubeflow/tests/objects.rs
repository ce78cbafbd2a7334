//! Services, Ingresses and the budget, and the flags that govern them.

use clap::Parser;
use muster_api::names;
use proptest::prelude::*;

use super::*;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    settings: Settings,
}

fn flags(flags: &[&str]) -> Result<Settings, clap::Error> {
    Command::try_parse_from([&["muster"], flags].concat()).map(|command| command.settings)
}

#[test]
fn the_ui_service_has_the_original_operators_ports() {
    let ports = |spec: &str| {
        let service =
            make(&format!("{{sparkConf: {{spark.ui.port: '5000'}}, {spec}}}")).object("ui-service");
        assert!(service["metadata"]["labels"]["spark-app-selector"].is_null());
        ["port", "targetPort"].map(|key| service["spec"]["ports"][0][key].clone())
    };
    assert_eq!(ports(""), [5000, 5000]);
    assert_eq!(ports("sparkUIOptions: {}"), [4040, 5000]);
    assert_eq!(ports("sparkUIOptions: {servicePort: 80}"), [80, 5000]);
    assert!(
        make("sparkConf: {spark.ui.enabled: 'false'}")
            .object("ui-service")
            .is_null()
    );
    assert!(
        make_with(flags(&["--no-spark-ui-service"]).unwrap(), "{}")
            .object("ui-service")
            .is_null()
    );
}

#[test]
fn an_ingress_has_the_controllers_tls_and_annotations_unless_it_has_its_own() {
    let settings = flags(&[
        "--spark-ingress-url-format=https://ui.example.com:8443/{{ $appNamespace }}/{{$appName}}",
        "--spark-ingress-class=nginx",
        r#"--spark-ingress-tls=[{"secretName": "shared"}]"#,
        r#"--spark-ingress-annotations={"a": "shared"}"#,
    ]);
    let entry = "{servicePort: 9, servicePortName: own, ingressURLFormat: '{{$appId}}.example.com', \
                 ingressTLS: [{secretName: own}], ingressAnnotations: {b: own}}";
    let made = make_with(
        settings.unwrap(),
        &format!("driverIngressOptions: [{entry}]"),
    );
    made.assert_properties("{spark.ui.proxyBase: /team/pi, spark.ui.proxyRedirectUri: /}");
    let summary = |item| {
        let Value::Object(ingress) = made.object(item) else {
            panic!("no {item}")
        };
        let (spec, rule) = (&ingress["spec"], &ingress["spec"]["rules"][0]);
        assert_eq!(spec["ingressClassName"], "nginx");
        json!([
            rule["host"],
            rule["http"]["paths"][0]["path"],
            spec["tls"],
            ingress["metadata"]["annotations"]
        ])
    };
    let annotations = json!({"a": "shared", "nginx.ingress.kubernetes.io/rewrite-target": "/$2"});
    assert_eq!(
        summary("ui-ingress"),
        json!(["ui.example.com", "/team/pi(/|$)(.*)", [{"secretName": "shared"}], annotations])
    );
    let host = format!("{}.example.com", made.properties()["spark.app.id"]);
    assert_eq!(
        summary("ingress-9"),
        json!([host, "", [{"secretName": "own"}], {"b": "own"}])
    );
}

#[test]
fn bad_flags_stop_the_controller_from_starting() {
    for flag in [
        "url-format={{$app}}.example.com",
        "url-format=a/{{$appName",
        "url-format=",
        "tls={}",
        "annotations=[]",
    ] {
        assert!(
            flags(&[&format!("--spark-ingress-{flag}")]).is_err(),
            "{flag}"
        );
    }
    assert!(flags(&["--no-spark-ui-service", "--spark-ingress-url-format=a"]).is_err());
}

#[test]
fn a_budget_needs_both_the_field_and_the_flag() {
    let name = |flag: &[&str], spec| {
        make_with(flags(flag).unwrap(), spec).object("driver-budget")["metadata"]["name"].take()
    };
    let asked = "{driverPodDisruptionBudget: true, driver: {podName: own}}";
    assert_eq!(name(&["--spark-driver-pdb"], asked), "own");
    assert!(name(&[], asked).is_null() && name(&["--spark-driver-pdb"], "{}").is_null());
}

proptest! {
    #![proptest_config(muster_api::testing::seeded(64))]

    #[test]
    fn any_admitted_name_gives_valid_and_distinct_names(name in "[a-z][-a-z0-9]{40,61}[a-z0-9]") {
        let mut object = manifest(
            "{driverIngressOptions: [{servicePort: 65535, servicePortName: a, ingressURLFormat: a}], monitoring: \
             {exposeDriverMetrics: true, exposeExecutorMetrics: true, prometheus: {jmxExporterJar: j}}}",
        );
        object["metadata"]["name"] = name.as_str().into();
        let made = try_make(Settings::default(), &object, &ConfigMaps::new()).unwrap();
        let driver = made.object("driver");
        prop_assert_eq!(&driver["metadata"]["name"], &json!(format!("{name}-driver")));
        let services = ["driver-service", "ui-service", "service-65535"];
        let services = Value::from_iter(services.map(|item| made.object(item)["metadata"].take()));
        let all = [names(&services), names(&driver["spec"]["volumes"])].concat();
        prop_assert!(all.iter().all(|name| names::dns_label(name) == *name), "{all:?}");
        prop_assert_eq!(std::collections::BTreeSet::from_iter(&all).len(), all.len());
    }
}
