//! What is stale or partial is not shown as live or whole, in the dashboard, `muster list` and `muster queues`.

use super::front::Front;
use super::*;

const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease");

/// A tenant with the role that an installation gives every user.
fn queue_reader(t: &Scenario) -> std::path::PathBuf {
    let (kubeconfig, user) = (t.tenant(), format!("tenant-{}", t.namespace));
    let binding = [
        "create",
        "clusterrolebinding",
        &user,
        "--clusterrole=muster-queue-reader",
        "--user",
        &user,
    ];
    t.kubectl(&binding, "").unwrap();
    t.lab.wait("the tenant's rights", || {
        t.kubectl(&["auth", "can-i", "list", "queues", "--as", &user], "")
    });
    kubeconfig
}

#[test]
fn a_tenant_is_told_since_when_no_controller_runs() {
    let t = roomy(LAB.exclusive());
    let tenant = queue_reader(&t);
    let ui = Dashboard::start(&tenant, 0, &[]);
    ui.until(
        t.lab,
        "/",
        &["Whether a controller runs is not known: there is no Lease"],
    );

    t.kill_controller();
    let leader = Controller::start(&t.lab.cluster, &["--no-policy"]);
    t.submit(gang("train", 1, endless("1"))).reaches("Running");
    t.lab.wait("the Lease to be seen", || {
        let page = ui.until(t.lab, "/work", &[">train<"]);
        if page.contains("controller") {
            Err(page)
        } else {
            Ok(())
        }
    });
    leader.signal("TERM");
    for path in ["/", "/work", &address(&t, "wrappers.muster.dev", "train")] {
        ui.until(
            t.lab,
            path,
            &[
                "No controller has run since 20",
                "muster-system was given up",
            ],
        );
    }
    let warnings =
        ["list", "queues"].map(|command| Ran::of(start_muster(&tenant, &[command]), "").err);
    t.api().must(
        "DELETE",
        &format!("{}/muster", LEASE.path("muster-system")),
        &Value::Null,
    );
    warnings
        .into_iter()
        .for_each(|warning| assert_mentions(warning, &["No controller has run since 20"]));
}

#[test]
fn pages_are_stale_while_the_api_server_refuses_and_then_catch_up() {
    let t = LAB.shared();
    let front = Front::start(&t);
    let ui = Dashboard::start(&front.kubeconfig, 0, &["-n", &t.namespace]);
    ui.until(t.lab, "/", &[&t.queue]);
    front.refuse(401, "");
    ui.until(
        t.lab,
        "/",
        &[
            "refuses your credential",
            "is stale",
            "Log in again",
            &t.queue,
        ],
    );
    front.refuse(503, "");
    ui.until(
        t.lab,
        "/work",
        &["is unavailable", "is stale", "503: refused by the front"],
    );
    t.node("cpu: 1");
    t.create(object(QUEUE, &format!("{}.meanwhile", t.queue)));
    front.allow();
    let page = ui.until(t.lab, "/", &[&format!("{}.meanwhile", t.queue)]);
    assert!(!page.contains("is stale"), "{page}");

    front.refuse(503, "/queues");
    ui.until(
        t.lab,
        "/",
        &["Queues may be stale", "refused by the front", &t.queue],
    );
    front.refuse(503, "/nodes");
    ui.until(t.lab, "/", &["Nodes may be stale"]);
}

#[test]
fn totals_of_one_namespace_are_marked_as_partial() {
    let t = LAB.shared();
    let tenant = queue_reader(&t);
    let marked = r#"title="root.default">default</a><span class="badge">Partial"#;
    Dashboard::start(&tenant, 0, &[]).until(t.lab, "/", &[marked, "a partial total"]);
    Dashboard::start(&t.kubeconfig(None), 0, &["-n", &t.namespace]).until(t.lab, "/", &[marked]);
    let default = |text: String| {
        text.lines()
            .find(|line| line.contains("root.default ("))
            .unwrap()
            .to_owned()
    };
    assert!(default(Ran::of(start_muster(&tenant, &["queues"]), "").ok()).contains('≥'));
    assert!(!default(t.muster(&["queues"], "").ok()).contains('≥'));
}

#[test]
fn work_that_is_being_deleted_says_so() {
    let t = scenario();
    t.submit(gang("slow", 1, endless("1"))).reaches("Running");
    let pod = t.list(POD)[0].clone();
    let finalizers =
        |all: Value| t.patch(POD, pod.name(), json!({"metadata": {"finalizers": all}}));
    finalizers(json!(["example.com/hold"]));
    t.kubectl(
        &[
            "delete",
            "wrapper",
            "slow",
            "--cascade=foreground",
            "--wait=false",
        ],
        "",
    )
    .unwrap();

    let ui = Dashboard::start(&t.kubeconfig(None), 0, &["-n", &t.namespace]);
    ui.until(
        t.lab,
        "/work?state=deleting",
        &[">slow<", ">Deleting</span>", "it is being deleted"],
    );
    ui.until(
        t.lab,
        &address(&t, "wrappers.muster.dev", "slow"),
        &[">Deleting</span>", "it is being deleted"],
    );
    let list = t.muster(&["list", "-o", "wide"], "").ok();
    assert!(
        list.contains("Deleting") && list.contains("being deleted") && !list.contains("Running"),
        "{list}"
    );
    finalizers(Value::Null);
}
