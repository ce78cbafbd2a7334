//! MCAD's QuotaSubtrees. A tree applies to every AppWrapper of the cluster.

use super::scenario;
use crate::harness::*;
use crate::sharing::{assert_untouched, let_go, lingering, preempted, running, stopping_pod};

const OLD: Kind = QUOTA_SUBTREES[0];
const NEW: Kind = QUOTA_SUBTREES[1];

fn subtree(kind: Kind, name: &str, tree: &str, spec: &str) -> Value {
    object(kind, name)
        .set("metadata.labels.tree", tree)
        .with("spec", spec)
}

/// The tree `team` has 6 CPUs: 3 for gold, 2 for silver, and for bronze 1 and no more.
fn plant_teams(t: &Scenario) {
    let teams = "{parent: all, parentNamespace: kube-system, children: [
        {name: gold, quotas: {requests: {cpu: 3}}},
        {name: silver, quotas: {requests: {cpu: 2000m}}},
        {name: bronze, quotas: {requests: {cpu: 1}, hardLimit: true}},
        {name: default}]}";
    t.create(subtree(NEW, "teams", "team", teams));
    t.create(subtree(
        OLD,
        "root",
        "team",
        "children: [{name: all, quotas: {requests: {cpu: 6}}}]",
    ));
    t.until(NEW, "teams", |teams| teams["status"].holds("Accepted"));
}

fn labelled(name: &str, template: Value, labels: &str) -> Value {
    app_wrapper(name, [tracked(job(name, 1, template), "Complete")]).with("metadata.labels", labels)
}

fn work(name: &str, cpu: &str, labels: &str) -> Value {
    labelled(name, endless(cpu), labels)
}

/// Waits until gold, silver, bronze and default hold so many CPUs.
#[track_caller]
fn until_allocated(t: &Scenario, expected: [i128; 4]) {
    let cpus = |allocation: &Value| millis(allocation.at("allocated.requests.cpu")) / 1000;
    t.until(NEW, "teams", |teams| {
        teams.list("status.children").iter().map(cpus).eq(expected)
    });
    t.until(OLD, "root", |root| {
        cpus(root.at("status.totalAllocation")) == expected.iter().sum::<i128>()
    });
}

#[test]
fn an_app_wrapper_must_fit_its_leaf_of_every_tree() {
    let t = scenario();
    let early = running(&t, work("early", "1", "{}"));
    plant_teams(&t);
    running(
        &t,
        gang("native", 1, endless("8")).set("metadata.labels.team", "bronze"),
    );
    let bronze = running(&t, labelled("bronze", lingering("1"), "team: bronze"));
    let second = t.submit(work("second", "1", "team: bronze"));
    second.waits("QueueMaxReached", &["tree:team:all.bronze"]);
    let borrower = running(&t, work("borrower", "4", "team: silver"));
    until_allocated(&t, [0, 4, 1, 1]);
    assert_eq!(early.get().label("team"), "");

    let gold = t.submit(work("gold", "2", "team: tin").set("spec.priority", 9));
    gold.waits(
        "QueueNotFound",
        &["team=tin", "bronze, default, gold, silver"],
    );
    t.patch(
        APP_WRAPPER,
        "gold",
        yaml("metadata: {labels: {team: gold}}"),
    );
    gold.waits("QueueMaxReached", &["tree:team:all has"]);
    assert_untouched(&borrower);

    // Neither a new label, nor deleting the AppWrapper, nor a restart frees the quota that a live pod uses.
    t.patch(
        APP_WRAPPER,
        "borrower",
        yaml("metadata: {labels: {team: gold}}"),
    );
    bronze.delete();
    let pod = stopping_pod(&t);
    t.restart_controller(&[]);
    t.catch_up();
    second.stays("Pending");
    early.delete();
    until_allocated(&t, [0, 4, 1, 0]);
    let_go(&t, &pod);
    gold.reaches("Running");

    let project =
        "{parent: all, children: [{name: x, quotas: {requests: {cpu: 1}, hardLimit: true}}]}";
    t.create(subtree(NEW, "projects", "project", project));
    t.create(subtree(
        NEW,
        "project-root",
        "project",
        "children: [{name: all}]",
    ));
    second.waits("QueueNotFound", &["no label project"]);
    t.finish("job-borrower", 1);
    let both = t.submit(work("both", "2", "{team: silver, project: x}"));
    both.waits("QueueMaxReached", &["tree:project:all.x"]);
    t.patch(NEW, "projects", yaml("spec: {children: [{name: x}]}"));
    both.reaches("Running");
    t.delete(NEW, "project-root");
    second.reaches("Running");
    until_allocated(&t, [2, 2, 1, 0]);
}

#[test]
fn with_quota_preemption_borrowers_and_lower_priorities_are_evicted() {
    let t = scenario();
    t.restart_controller(&["--quota-preemption"]);
    plant_teams(&t);
    let within = running(
        &t,
        work("within", "2", "team: silver").set("spec.priority", 1),
    );
    let borrower = running(&t, work("borrower", "4", "team: silver"));
    running(&t, work("gold", "3", "team: gold"));
    assert_mentions(preempted(&borrower), &["gold"]);

    let low = running(&t, work("low", "1", "team: bronze").set("spec.priority", 1));
    running(
        &t,
        work("high", "1", "team: bronze").set("spec.priority", 2),
    );
    assert_mentions(preempted(&low), &["high", "priority"]);
    assert_untouched(&within);
    until_allocated(&t, [3, 2, 1, 0]);
}

#[test]
fn faults_are_reported_and_only_musters_definition_is_served() {
    let t = scenario();
    plant_teams(&t);
    let faulty = [
        (
            "cycle",
            "{parent: a, children: [{name: a}]}",
            "its own ancestor",
        ),
        (
            "lost",
            "{parent: nobody, children: [{name: b}]}",
            "no node nobody",
        ),
        (
            "twice",
            "{parent: all, children: [{name: gold}]}",
            "teams already has",
        ),
        (
            "unread",
            "{parent: all, children: [{name: c, quotas: {requests: {cpu: lots}}}]}",
            "counts as 0",
        ),
    ];
    for (name, spec, words) in faulty {
        t.create(subtree(OLD, &format!("z-{name}"), "team", spec));
        let status = &t.until(OLD, &format!("z-{name}"), |object| {
            object["status"].is_object()
        })["status"];
        assert!(!status.holds("Accepted"));
        assert_mentions(&status["warnings"], &[words]);
    }
    t.given(subtree(
        NEW,
        "stray",
        "other",
        "{parent: nobody, children: [{name: b}]}",
    ));
    assert_mentions(
        t.get(NEW, "teams").at("status.warnings"),
        &["parentNamespace"],
    );
    running(&t, work("gold", "3", "team: gold"));
    let large = t.submit(work("large", "7", "{}"));
    large.waits("QueueMaxReached", &[]);

    let own_field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/warnings";
    let patch = json!([{"op": "remove", "path": own_field}]).to_string();
    t.kubectl(
        &[
            "patch",
            "crd",
            "quotasubtrees.ibm.com",
            "--type=json",
            "--patch",
            &patch,
        ],
        "",
    )
    .unwrap();
    large.reaches("Running");
    let definition = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/crds/quotasubtrees.ibm.com.yaml"
    );
    t.kubectl(&["apply", "-f", definition], "").unwrap();
    until_allocated(&t, [3, 0, 0, 7]);
}

#[test]
fn a_leaf_reclaims_its_whole_quota_although_the_leaves_ask_for_more_than_the_root_has() {
    let t = scenario();
    t.restart_controller(&["--quota-preemption"]);
    t.create(subtree(
        NEW,
        "root",
        "team",
        "children: [{name: all, quotas: {requests: {cpu: 4}}}]",
    ));
    let teams = "{parent: all, children: [{name: gold, quotas: {requests: {cpu: 4}}},
        {name: silver, quotas: {requests: {cpu: 2}}}]}";
    t.create(subtree(NEW, "teams", "team", teams));
    t.until(NEW, "teams", |teams| teams["status"].holds("Accepted"));
    let borrower = running(&t, work("borrower", "3", "team: silver"));
    running(&t, work("gold", "4", "team: gold"));
    assert_mentions(preempted(&borrower), &["gold"]);
}
