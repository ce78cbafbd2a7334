//! MCAD 1's behaviour, which is the default.

use crate::*;

#[test]
fn a_tracked_deployment_beside_an_untracked_one_holds_completion() {
    let t = scenario(&FIRST, &["cpu: 4"]);
    let items = [
        tracked(deployment("a", 1, endless("1")), "Progressing"),
        untracked(deployment("b", 1, endless("1"))),
    ];
    let w = t.submit(work("work", items).set("spec.priorityslope", "0"));
    w.reaches("RunningHoldCompletion");
    let status =
        t.until(V1BETA1, "work", |object| object["status"]["running"] == 2)["status"].take();
    assert!(
        status["canrun"] == true && status["restarts"].is_null(),
        "{status:#}"
    );
    w.stays("RunningHoldCompletion");
}

#[test]
fn a_slow_start_succeeds_once_the_allowance_has_grown() {
    let t = scenario(&FIRST, &["cpu: 4"]);
    let scheduling = "{minAvailable: 1, requeuing: {timeInSeconds: 4, growthType: exponential}}";
    let slow = instant("1").set("spec.initContainers", vec![container("init", "sleep 5")]);
    let w = t.submit(work("slow", [task("slow", slow)]).with("spec.schedulingSpec", scheduling));
    w.until(|record| record["retries"] == 1);
    assert!(w.reaches("Completed").number("attempt") >= 2);
}

#[test]
fn quota_trees_limit_it() {
    let t = FIRST.exclusive();
    t.node("cpu: 8");
    let children = "[{name: gold, quotas: {requests: {cpu: 1}}}]";
    t.create(
        object(QUOTA_SUBTREES[1], "root")
            .set("metadata.labels.tree", "team")
            .with("spec.children", children),
    );
    t.until(QUOTA_SUBTREES[1], "root", |tree| {
        tree["status"].holds("Accepted")
    });
    let gold = |name| work(name, [task(name, endless("1"))]).set("metadata.labels.team", "gold");
    let before = t.submit(gold("before"));
    before.reaches("Running");
    t.submit(gold("next"))
        .waits("QueueMaxReached", &["tree:team:gold"]);
    t.delete(V1BETA1, "next");
    before.delete();
    t.until_gone(JOB, "before");
    t.submit(gold("before")).reaches("Running");
}

#[test]
fn a_tenant_wraps_only_what_it_may_create() {
    let t = scenario(&FIRST, &[]);
    let run = |command: &str| t.kubectl(&Vec::from_iter(command.split(' ')), "").unwrap();
    run("create role narrow --verb=create --resource=appwrappers.workload.codeflare.dev,pods");
    run("create rolebinding narrow --role=narrow --user=tenant");
    let create = |manifest: Value| {
        t.kubectl(
            &["create", "--as=tenant", "--dry-run=server", "--filename=-"],
            &manifest.to_string(),
        )
    };
    t.lab.wait("the role", || {
        create(work("w", [untracked(pod("a", endless("1")))]))
    });
    let legacy = json!([{"type": "Deployment", "template": deployment("a", 1, endless("1"))}]);
    for manifest in [
        pair("w", "1"),
        object(V1BETA1, "w").set("spec.resources.Items", legacy),
    ] {
        let refusal = t.lab.wait("the policy", || {
            create(manifest.clone()).err().ok_or("it passes".to_owned())
        });
        assert_mentions(refusal, &["may not create deployments"]);
    }
}
