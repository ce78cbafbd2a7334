//! Installing, upgrading and uninstalling, each way on a control plane of its own.

use crate::harness::*;

const SPARK: &str = "sparkapplications.sparkoperator.k8s.io";

/// As in docs/tasks/administrators/install.md. Only with `--wait` is the CRD of Queues served before the hook that creates them runs.
const HELM_INSTALL: [&str; 7] = [
    "upgrade",
    "--install",
    "--create-namespace",
    "--wait",
    "muster",
    CHART,
    "--set=image.repository=own",
];

/// A cluster with nothing of Muster's, and a node on which the controller's pods become ready.
fn empty_cluster() -> Cluster {
    with_node(Cluster::empty(Nodes::Simulated))
}

fn with_node(cluster: Cluster) -> Cluster {
    cluster
        .api
        .must("POST", &NODE.path(""), &ready_node("hollow-1", "cpu: 8"));
    cluster
}

fn original() -> Value {
    definition(KUBEFLOW_SPARK).set(
        "metadata.annotations",
        json!({"api-approved.kubernetes.io": "unapproved"}),
    )
}

/// A cluster in which Kubeflow's operator has its CRD, and the namespace `team` an account for its drivers.
fn cluster() -> Cluster {
    let cluster = empty_cluster();
    cluster.define(&original());
    kubectl(&cluster, "create namespace team").unwrap();
    kubectl(&cluster, "create serviceaccount spark --namespace=team").unwrap();
    cluster
}

fn kubectl(cluster: &Cluster, command: &str) -> Result<String, String> {
    cluster.kubectl(&Vec::from_iter(command.split(' ')), "")
}

fn is_musters(cluster: &Cluster, crd: &str) -> bool {
    kubectl(
        cluster,
        &format!("get crd {crd} --output=jsonpath={{.spec.names.categories}}"),
    )
    .unwrap()
    .contains("muster")
}

/// Kubeflow's API is left wholly to its operator, or else wholly Muster's.
#[track_caller]
fn assert_serves_spark(cluster: &Cluster, serves: bool) {
    assert_eq!(is_musters(cluster, SPARK), serves);
    let deployment = kubectl(
        cluster,
        "get deployment muster --namespace=muster-system --output=yaml",
    )
    .unwrap();
    assert_eq!(deployment.contains("--disable=kubeflow-spark"), !serves);
    let bindings = kubectl(
        cluster,
        "get validatingadmissionpolicybindings --output=name",
    )
    .unwrap();
    assert_eq!(bindings.contains("sparkoperator"), serves, "{bindings}");
}

fn submit(cluster: &Cluster) {
    cluster.api.must(
        "POST",
        &WRAPPER.path("team"),
        &wrapper("work", [config_map("notes")]),
    );
}

#[track_caller]
fn assert_only_users_objects_are_left(cluster: &Cluster) {
    kubectl(
        cluster,
        "get --namespace=team wrapper/work serviceaccount/spark",
    )
    .unwrap();
    let kinds = "deployments,services,pdb,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,\
                 validatingadmissionpolicies,validatingadmissionpolicybindings";
    let left = kubectl(
        cluster,
        &format!("get {kinds} --all-namespaces --output=name"),
    )
    .unwrap();
    assert!(!left.contains("muster"), "{left}");
}

/// A check that is still to come would write its status into a later install's policy of the same name.
#[track_caller]
fn assert_changed_policies_are_checked(cluster: &Cluster) {
    let path = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
    let policies = cluster.api.must("GET", path, &Value::Null);
    let changed = Vec::from_iter(
        policies
            .list("items")
            .iter()
            .filter(|policy| policy.number("metadata.generation") > 1),
    );
    assert!(!changed.is_empty(), "the upgrade changed no policy");
    for policy in changed {
        assert_eq!(
            policy["status"]["observedGeneration"],
            policy["metadata"]["generation"],
            "{}",
            policy.name()
        );
    }
}

#[test]
fn the_command_spares_another_operator_narrows_rights_and_uninstalls() {
    let lab = Lab::without_controller(cluster());
    let cluster = &lab.cluster;
    let install = |flags: &[&str]| {
        muster(
            Some(cluster),
            &[&["install", "--image=own", "--spark-namespace=team"], flags].concat(),
        )
    };
    assert_mentions(
        install(&["--watch-namespace=absent"]).unwrap_err(),
        &["no Namespace absent"],
    );
    assert_mentions(
        install(&[]).unwrap(),
        &[
            SPARK,
            "another operator's",
            "--overwrite-crds",
            "need the scheduling gate",
        ],
    );
    assert_serves_spark(cluster, false);
    submit(cluster);

    let narrowed = install(&["--overwrite-crds", "--watch-namespace=team"]).unwrap();
    assert_mentions(narrowed, &["deleted ClusterRoleBinding muster-work"]);
    assert_changed_policies_are_checked(cluster);
    assert_serves_spark(cluster, true);
    let may = |what| {
        kubectl(
            cluster,
            &format!("auth can-i --as=system:serviceaccount:{what}"),
        )
        .is_ok()
    };
    lab.wait("the narrower rights", || {
        let rights = [
            may("muster-system:muster list secrets --namespace=team"),
            may("muster-system:muster list secrets --namespace=default"),
            may("team:spark create pods --namespace=team"),
            may("team:default list queues.muster.dev"),
        ];
        if rights == [true, false, true, true] {
            Ok(())
        } else {
            Err(format!("{rights:?}"))
        }
    });
    assert_mentions(
        muster(Some(cluster), &["install", "--no-controller"]).unwrap_err(),
        &["give --image"],
    );

    muster(Some(cluster), &["uninstall"]).unwrap();
    assert_only_users_objects_are_left(cluster);
}

#[test]
fn what_the_command_leaves_does_not_block_helm_unless_it_is_out_of_date() {
    let cluster = &with_node(Cluster::with_mutating_policies());
    let install = || muster(Some(cluster), &["install", "--image=own"]);
    let mutating = || {
        kubectl(
            cluster,
            "get mutatingadmissionpolicies,mutatingadmissionpolicybindings --output=name",
        )
        .unwrap()
    };
    muster(Some(cluster), &["install", "--image=own", "--kueue-labels"]).unwrap();
    assert_mentions(
        install().unwrap(),
        &["deleted MutatingAdmissionPolicyBinding muster.hold-work.kueue"],
    );
    let of_command = mutating();
    muster(Some(cluster), &["uninstall"]).unwrap();
    assert_eq!(mutating(), "");

    assert_mentions(
        helm(Some(cluster), &HELM_INSTALL).unwrap(),
        &[
            "wrappers.muster.dev is up to date",
            SPARK,
            "The label muster.dev/queue alone",
        ],
    );
    assert_eq!(mutating(), of_command);
    let older = r#"[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/max"}]"#;
    kubectl(
        cluster,
        &format!("patch crd queues.muster.dev --type=json --patch={older}"),
    )
    .unwrap();
    assert_mentions(
        helm(Some(cluster), &HELM_INSTALL).unwrap_err(),
        &["another version", "--take-ownership"],
    );
    let take_over = [
        "--set=crds.overwrite=true",
        "--take-ownership",
        "--force-conflicts",
    ];
    helm(Some(cluster), &[&HELM_INSTALL[..], &take_over].concat()).unwrap();
    assert_mentions(
        kubectl(cluster, "get crd queues.muster.dev --output=json").unwrap(),
        &[r#""max": {"#],
    );
    assert_mentions(install().unwrap_err(), &["use helm upgrade"]);
}

#[test]
fn a_held_queue_stalls_helms_wait_but_not_its_legacy_wait() {
    let cluster = &empty_cluster();
    let upgrade = |flags: &[&str]| {
        let queues = r#"--set-json=queues={"root.team": {"state": "Held"}}"#;
        helm(
            Some(cluster),
            &[&HELM_INSTALL[..], &[queues], flags].concat(),
        )
    };
    upgrade(&[]).unwrap();
    // No controller runs here, so the test writes the condition of a held queue.
    let status = r#"{"status":{"conditions":[{"type":"Ready","status":"False","reason":"Held","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}"#;
    kubectl(
        cluster,
        &format!(
            "patch queues.muster.dev root.team --subresource=status --type=merge --patch={status}"
        ),
    )
    .unwrap();
    upgrade(&["--wait=legacy"]).unwrap();
    assert_mentions(upgrade(&["--timeout=3s"]).unwrap_err(), &["root.team"]);
}

#[test]
fn the_chart_spares_another_operator_keeps_its_queues_and_uninstalls() {
    let cluster = &cluster();
    let install = |max: u32, flags: &[&str]| {
        let queues = format!(r#"--set-json=queues={{"root.team": {{"max": {{"cpu": {max}}}}}}}"#);
        helm(
            Some(cluster),
            &[
                &HELM_INSTALL[..],
                &[&queues, "--set=spark.namespaces={team}"],
                flags,
            ]
            .concat(),
        )
    };
    let queue = || {
        cluster.api.must(
            "GET",
            &format!("{}/root.team", QUEUE.path("")),
            &Value::Null,
        )
    };
    assert_mentions(
        install(1, &[]).unwrap(),
        &[SPARK, "another operator's", "crds.overwrite"],
    );
    assert_serves_spark(cluster, false);
    let first = queue();
    assert_eq!(first.number("spec.max.cpu"), 1);
    submit(cluster);

    install(2, &[]).unwrap();
    assert_eq!(queue().number("spec.max.cpu"), 2);
    install(
        2,
        &[
            "--set=crds.overwrite=true",
            "--take-ownership",
            "--force-conflicts",
        ],
    )
    .unwrap();
    assert_serves_spark(cluster, true);

    // The way back.
    cluster
        .kubectl(&["replace", "--filename=-"], &original().to_string())
        .unwrap();
    let remedy = format!("annotate crd {SPARK} helm.sh/resource-policy=keep");
    assert_mentions(install(2, &[]).unwrap_err(), &[&remedy]);
    kubectl(cluster, &remedy).unwrap();
    install(2, &[]).unwrap();
    assert_serves_spark(cluster, false);

    helm(Some(cluster), &["uninstall", "muster"]).unwrap();
    assert_only_users_objects_are_left(cluster);
    assert_eq!(queue().text("metadata.uid"), first.text("metadata.uid"));
}

#[test]
fn helm_3_drops_no_change_to_a_queue_and_refuses_to_take_over() {
    let cluster = &empty_cluster();
    let install = |value: &str| helm_3(cluster, &[&HELM_INSTALL[..], &["--set", value]].concat());
    for max in 1..=4 {
        install(&format!("queues.root.max.cpu={max}")).unwrap();
        assert_eq!(
            kubectl(cluster, "get queue root --output=jsonpath={.spec.max.cpu}").unwrap(),
            max.to_string()
        );
    }
    assert_mentions(
        install("crds.overwrite=true").unwrap_err(),
        &["needs Helm 4"],
    );
}
