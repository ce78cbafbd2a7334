//! YuniKorn's Application in a queue that Kueue decides for.

use super::*;

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn an_application_takes_its_room_and_that_of_an_ungrouped_pod_from_kueue() {
    let t = scenario("3");
    t.set_queue(&format!(
        "{{nodeSelector: null, backend: {{name: Kueue, queue: {LOCAL}}}}}"
    ));
    let spec = "{taskGroups: [{name: a, minMember: 2, minResource: {cpu: 1}}], policy: {parameters: {idleTimeout: '1'}}}";
    let application = t.submit(object(YUNIKORN, "a").with("spec", spec));
    t.until_kueue_usage("2");
    for (name, group) in [("one", "a"), ("two", "a"), ("other", "")] {
        let labels = json!({"applicationId": format!("{}-a", t.namespace), "yunikorn.apache.org/task-group-name": group});
        let gates = "[{name: muster.dev/admission}]";
        t.create(
            pod(name, endless("1"))
                .set("metadata.labels", labels)
                .with("spec.schedulingGates", gates),
        );
    }
    assert!(
        t.running_pods("pods", 3)
            .iter()
            .all(|pod| pod["spec"]["nodeSelector"] == t.node_labels())
    );
    t.until_kueue_usage("3");
    t.finish("pods", 3);
    application.until(|record| record["state"] == "Completed");
    t.until_kueue_usage("0");
}
