//! The UI's Service and Ingress, the driver's other ports, and its budget. None of them can fail an application.

use super::{attempts, pi, shows};
use crate::harness::*;
use crate::scenario;

const INGRESS: Kind = Kind::new("networking.k8s.io/v1", "Ingress");
const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget");

#[test]
fn the_ui_and_further_ports_get_a_service_and_an_ingress_that_status_tells_of() {
    let t = scenario();
    let ports =
        "[{servicePort: 9000, servicePortName: own, ingressURLFormat: '{{$appName}}.example.com'}]";
    t.submit(pi("sparkUIOptions: {servicePort: 80}").with("spec.driverIngressOptions", ports));
    let (driver, path) = (t.driver("pi-driver"), format!("/{}/pi", t.namespace));
    assert_eq!(driver.property("spark.ui.proxyBase"), path);
    let service = t.until_exists(SERVICE, "pi-ui-svc");
    let selector = service.at("spec.selector").as_object().unwrap();
    assert!(
        selector
            .iter()
            .all(|(key, value)| driver.pod.label(key) == value)
    );
    let expected = json!({
        "podName": "pi-driver",
        "webUIServiceName": "pi-ui-svc",
        "webUIPort": 80,
        "webUIAddress": format!("{}:80", service.text("spec.clusterIP")),
        "webUIIngressName": "pi-ui-ingress",
        "webUIIngressAddress": format!("http://spark.example.com{path}"),
    });
    t.until(KUBEFLOW_SPARK, "pi", |app| {
        *app.at("status.driverInfo") == expected
    });
    let rule = t
        .until_exists(INGRESS, "pi-ing-9000")
        .at("spec.rules.0")
        .clone();
    assert_eq!(rule["host"], "pi.example.com");
    t.until_exists(SERVICE, rule.text("http.paths.0.backend.service.name"));
}

#[test]
fn each_of_them_is_made_again_when_it_is_deleted() {
    let t = scenario();
    t.submit(pi("driverPodDisruptionBudget: true"));
    t.driver("pi-driver");
    for (kind, name) in [
        (SERVICE, "pi-ui-svc"),
        (INGRESS, "pi-ui-ingress"),
        (BUDGET, "pi-driver"),
    ] {
        let first = t.until_exists(kind, name);
        t.delete(kind, name);
        t.until(kind, name, |object| object.uid() != first.uid());
    }
    assert_eq!(attempts(&shows(&t, "pi", "RUNNING")), (1, 1));
}

#[test]
fn one_that_is_refused_or_whose_name_is_taken_is_reported_and_the_application_completes() {
    let t = scenario();
    let theirs = t.create(service("pi-ui-svc", "other"));
    let app = t.submit(pi("sparkUIOptions: {ingressTLS: [{hosts: [not_a_host]}]}"));
    let driver = t.driver("pi-driver");
    app.until(|record| {
        record
            .item("ui-service")
            .text("message")
            .contains("pi-ui-svc")
            && record
                .item("ui-ingress")
                .text("message")
                .contains("not_a_host")
    });
    assert_eq!(
        shows(&t, "pi", "RUNNING")["driverInfo"],
        json!({"podName": "pi-driver"})
    );
    t.delete(SERVICE, "pi-ui-svc");
    t.until(SERVICE, "pi-ui-svc", |service| {
        service.uid() != theirs.uid()
    });
    driver.exit(0);
    shows(&t, "pi", "COMPLETED");
}

#[test]
fn the_budget_covers_the_driver_goes_before_it_and_does_not_outlive_the_run() {
    let t = scenario();
    let (budgets, pods) = (t.record(BUDGET), t.record(POD));
    let app = t.submit(pi("driverPodDisruptionBudget: true"));
    t.driver("pi-driver");
    t.until(BUDGET, "pi-driver", |budget| {
        budget.number("status.currentHealthy") == 1
    });
    app.set_spec("suspend: true");
    shows(&t, "pi", "SUSPENDED");
    let first_removal = |recording: &Recording| {
        let is_going = |change: &Change| {
            change.deleted || change.object.at("metadata.deletionTimestamp").is_string()
        };
        recording
            .changes()
            .into_iter()
            .find(is_going)
            .unwrap()
            .object
            .revision()
    };
    assert!(first_removal(&budgets) < first_removal(&pods));

    app.set_spec("suspend: false");
    t.until_exists(BUDGET, "pi-driver");
    t.driver("pi-driver").exit(0);
    t.until_gone(BUDGET, "pi-driver");
}
