//! An Application takes over pods, as does a Wrapper's `matchFirst`.

use super::*;

#[test]
fn an_application_needs_the_rights_to_label_and_delete_the_pods_that_join_it() {
    let t = scenario();
    let tenant = Tenant::bare(&t);
    let group = "{name: a, matchFirst: [{from: [{annotation: yunikorn.apache.org/app-id}], values: [theirs]}]}";
    let takers = [
        object(YUNIKORN, "without-a-spec"),
        object(YUNIKORN, "a").with("spec.taskGroups", "[{name: a}]"),
        wrapper("w", [yaml(&format!("{{name: a, taskGroups: [{group}]}}"))]),
    ];
    takers
        .iter()
        .for_each(|taker| tenant.is_refused(taker, &["may not delete pods"]));
    t.create(t.queued(object(YUNIKORN, "theirs")));
    tenant
        .patch(YUNIKORN, "theirs", yaml("spec: {maxPendingSeconds: 60}"))
        .unwrap();
    assert_forbidden(
        tenant.patch(YUNIKORN, "theirs", yaml("spec: {minMember: 1}")),
        &["may not delete pods"],
    );

    tenant.may("delete", "pods");
    takers
        .iter()
        .for_each(|taker| tenant.is_refused(taker, &["may not patch pods"]));
    tenant.may("patch", "pods");
    takers
        .iter()
        .for_each(|taker| drop(tenant.check(taker).unwrap()));
}
