//! Policies other than the default one, and what the controller says of them.

use std::process::Command;

use super::spark::places;
use super::*;

fn apply_policy(t: &Scenario, flags: &[&str]) {
    let printed = Command::new(env!("CARGO_BIN_EXE_muster"))
        .args(["crds", "--only-policy"])
        .args(flags)
        .output();
    t.kubectl(
        &["apply", "-f", "-"],
        &String::from_utf8(printed.unwrap().stdout).unwrap(),
    )
    .unwrap();
}

#[track_caller]
fn until_last_word(t: &Scenario, words: &[&str]) {
    t.lab.wait("the log", || {
        let log = std::fs::read_to_string(t.lab.cluster.state.join("muster.log")).unwrap();
        let last = log
            .lines()
            .rfind(|line| line.contains("admission policy"))
            .unwrap_or_default();
        if words.iter().all(|word| last.contains(word)) {
            Ok(())
        } else {
            Err(last.to_owned())
        }
    });
}

#[test]
fn the_policy_follows_the_flags_and_an_api_starts_nothing_new_while_it_falls_short() {
    let t = GUARDED.exclusive();
    let (tenant, in_force) = (Tenant::bare(&t), ["INFO", "is in force"]);
    until_last_word(&t, &in_force);
    let old = t.submit(wrapper("old", [config_map("old")]));
    old.reaches("Running");
    let name = "muster.wrappers.v1alpha1.muster.dev";
    t.kubectl(&["delete", "validatingadmissionpolicybinding", name], "")
        .unwrap();
    until_last_word(
        &t,
        &["ERROR", name, "has no binding", "muster crds --only-policy"],
    );
    t.kubectl(&["delete", "validatingadmissionpolicy", name], "")
        .unwrap();
    until_last_word(&t, &["ERROR", name, "is missing"]);
    let new = t.submit(wrapper("new", [config_map("new")]));
    new.waits(
        "PolicyMissing",
        &[name, "is missing", "muster crds --only-policy"],
    );
    assert!(t.find(CONFIG_MAP, "new").is_none());
    assert_eq!(old.record()["state"], "Running");
    t.submit(app_wrapper(
        "other-api",
        [untracked(config_map("other-api"))],
    ))
    .runs_attempt(1);
    apply_policy(&t, &[]);
    new.reaches("Running");
    until_last_word(&t, &in_force);

    let more = "--allow-kind=Index.example.com=indices";
    t.restart_controller(&[more]);
    until_last_word(&t, &["ERROR", "does not cover Index.example.com"]);
    apply_policy(&t, &[more, "--spark-right-suffices"]);
    until_last_word(&t, &in_force);
    for manifest in [places(&kubeflow_spark("pi")), places(&apache_spark("pi"))].concat() {
        t.lab.wait("the Spark right to suffice", || {
            tenant.check(&manifest).map_err(|refusal| refusal.message)
        });
    }
    let index = wrapper("w", [object(Kind::new("example.com/v1", "Index"), "a")]);
    t.lab.wait("the new kind", || match tenant.check(&index) {
        Err(refusal)
            if refusal
                .message
                .contains("may not create indices.example.com") =>
        {
            Ok(())
        }
        other => Err(format!("{other:?}")),
    });
    tenant.is_refused(
        &wrapper("w", [pod("a", endless("1"))]),
        &["may not create pods"],
    );

    apply_policy(&t, &[]);
    until_in_force(&t);
    for manifest in places(&kubeflow_spark("pi")) {
        t.lab.wait("the default", || {
            tenant
                .check(&manifest)
                .err()
                .ok_or(format!("{manifest} passes"))
        });
    }
}
