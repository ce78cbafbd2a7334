//! What the policy asks of those who submit and update a v1beta2 AppWrapper.

use super::*;

#[test]
fn a_tenant_limited_to_pods_can_wrap_a_pod_and_no_deployment() {
    let t = scenario();
    let tenant = Tenant::bare(&t);
    tenant.may("create", "pods");
    let both = codeflare(
        "w",
        [pod("a", instant("1")), deployment("b", 1, endless("1"))],
    );
    tenant.is_refused(&both, &["may not create deployments.apps"]);
    tenant
        .submit(t.queued(codeflare("w", [pod("a", instant("1"))])))
        .in_phase("Succeeded", &[]);
}

#[test]
fn a_tenant_can_keep_or_remove_pod_set_infos_but_cannot_write_them() {
    let t = scenario();
    let (tenant, refusal) = (Tenant::editor(&t), &["only Kueue may write podSetInfos"]);
    let plain = t.queued(codeflare("w", [job("a", 1, instant("1"))]).set("spec.suspend", true));
    let with = |infos: &str| plain.clone().with("spec.components.0.podSetInfos", infos);
    tenant.is_refused(&with("[{}]"), refusal);
    tenant.create(plain.clone());
    let update = |manifest: Value| tenant.patch(CODEFLARE, "w", json!({"spec": manifest["spec"]}));
    assert_forbidden(update(with("[{}]").set("spec.suspend", false)), refusal);

    // The administrator has Kueue's right.
    t.patch(
        CODEFLARE,
        "w",
        json!({"spec": with("[labels: {flavor: a}]")["spec"]}),
    );
    assert_forbidden(update(with("[labels: {flavor: b}]")), refusal);
    update(with("[labels: {flavor: a}]").with("spec.components.0.annotations", "a: b")).unwrap();
    update(plain).unwrap();
}

#[test]
fn kueue_with_only_its_own_rights_can_admit_one_whose_template_has_nulls() {
    let t = scenario();
    let aw = t.submit(
        codeflare(
            "w",
            [job(
                "a",
                1,
                instant("1").with("metadata", "creationTimestamp: null"),
            )],
        )
        .set("spec.suspend", true),
    );
    let kueue = Tenant::bare(&t);
    let patch = json!({"spec": aw.created["spec"].clone().with("", "suspend: null").with("components.0.podSetInfos", "[{}]")});
    assert_forbidden(kueue.patch(CODEFLARE, "w", patch.clone()), &["only Kueue"]);
    let kubectl = |words: String| t.kubectl(&Vec::from_iter(words.split(' ')), "").unwrap();
    let rules = "[{apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [patch]}]";
    let role = object(Kind::new(ROLE.api_version, "ClusterRole"), &kueue.name).with("rules", rules);
    t.kubectl(&["create", "-f", "-"], &role.to_string())
        .unwrap();
    kubectl(format!(
        "create clusterrolebinding {0} --clusterrole={0} --user={0}",
        kueue.name
    ));
    t.lab.wait("the right", || {
        kueue
            .patch(CODEFLARE, "w", patch.clone())
            .map_err(|refusal| refusal.message)
    });
    aw.in_phase("Succeeded", &[]);
}
