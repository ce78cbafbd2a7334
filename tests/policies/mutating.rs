//! What the mutating policies add.

use crate::harness::*;
use crate::labs::*;
use crate::work::*;

const GATE: &str = "muster.dev/admission";

#[test]
fn the_label_alone_suspends_work_and_gates_every_template_beside_its_other_gates() {
    let s = MUTATING.shared();
    let other = template().with("spec.schedulingGates", "[{name: other}]");
    for (template, expected) in [
        (template(), &[GATE][..]),
        (gated(template()), &[GATE]),
        (other, &["other", GATE]),
    ] {
        for (work, flag) in shapes(&template) {
            let stored = s.try_out(&work).unwrap();
            assert_gates(&stored, expected);
            assert_eq!(
                stored.at(flag.unwrap_or("spec.suspend")).as_bool(),
                flag.map(|_| true),
                "{stored}"
            );
        }
        for key in [QUEUE_LABEL, GROUP_LABEL] {
            assert_gates(
                &s.try_out(&with_label(pod("bare", template.clone()), key, "a"))
                    .unwrap(),
                expected,
            );
        }
    }
    assert_eq!(
        s.try_out(&labelled(train_job("train"))).unwrap()["spec"]["suspend"],
        true
    );
    let with_policy =
        labelled(pytorch_job("torch", template())).set("spec.runPolicy.backoffLimit", 2);
    assert_eq!(
        s.try_out(&with_policy).unwrap()["spec"]["runPolicy"],
        yaml("{backoffLimit: 2, suspend: true}")
    );
}

#[test]
fn a_cron_job_passes_its_labels_on_unless_its_template_has_its_own() {
    let s = MUTATING.shared();
    let nightly = with_label(
        labelled(cron_job("nightly", template())),
        "muster.dev/priority",
        "5",
    );
    let own = s
        .try_out(
            &nightly
                .clone()
                .set("spec.jobTemplate", label("muster.dev/priority", "9")),
        )
        .unwrap();
    assert_eq!(own.at("spec.jobTemplate").label("muster.dev/priority"), "9");
    let stored = s.create(nightly);
    assert_eq!(
        stored.at("spec.jobTemplate.metadata.labels"),
        stored.at("metadata.labels")
    );
    assert_eq!(stored["spec"]["suspend"], false);
    let moved = s
        .try_out_patch(&stored, label(QUEUE_LABEL, "root.other"))
        .unwrap();
    assert_eq!(
        moved.at("spec.jobTemplate").label(QUEUE_LABEL),
        "root.other"
    );
    s.kubectl(&["create", "job", "run", "--from=cronjob/nightly"], "")
        .unwrap();
    assert_eq!(s.get(JOB, "run")["spec"]["suspend"], true);
}

#[test]
fn doctor_says_whether_the_label_is_enough() {
    let doctor = |s: Scenario| s.muster(&["doctor"], "").out;
    assert_mentions(
        doctor(MUTATING.shared()),
        &["the label muster.dev/queue alone"],
    );
    assert_mentions(
        doctor(VALIDATING.shared()),
        &["need the scheduling gate muster.dev/admission"],
    );
}

#[test]
fn a_deployment_gets_the_gate_with_its_label() {
    let s = MUTATING.shared();
    let server = s.create(deployment("server", 0, template()));
    assert_gates(
        &s.try_out_patch(&server, labelled(json!({}))).unwrap(),
        &[GATE],
    );
}

#[test]
fn replacing_an_object_with_its_manifest_changes_nothing() {
    let s = MUTATING.shared();
    // The API server gives a Job a selector, without which it cannot be replaced.
    for (work, flag) in shapes(&template()).into_iter().skip(1) {
        let mut stored = s.create(work.clone());
        for is_resumed in [false, true] {
            if let Some(flag) = flag.filter(|_| is_resumed) {
                stored = s.patch_as_muster(&work, json!({}).set(flag, false));
            }
            let replace = [
                "replace",
                "--dry-run=server",
                "--output=yaml",
                "--filename=-",
            ];
            assert_eq!(
                yaml(&s.kubectl(&replace, &work.to_string()).unwrap())["spec"],
                stored["spec"]
            );
        }
    }
}

#[test]
fn a_manifest_that_says_suspend_stops_running_work_neither_again_nor_newly() {
    let s = MUTATING.shared();
    let manifest = |name| labelled(job(name, 1, template()));
    let apply = |flags: &[&str], work: &Value| {
        s.kubectl(
            &[&["apply", "--filename=-"], flags].concat(),
            &work.to_string(),
        )
    };
    for (name, flags) in [
        ("client", &[][..]),
        ("server", &["--server-side", "--force-conflicts"]),
    ] {
        let work = manifest(name).set("spec.suspend", true);
        apply(flags, &work).unwrap();
        s.patch_as_muster(&work, yaml("spec: {suspend: false}"));
        apply(flags, &work).unwrap();
        assert_eq!(s.get(JOB, name)["spec"]["suspend"], false);
    }
    let work = manifest("edited");
    apply(&[], &work).unwrap();
    s.patch_as_muster(&work, yaml("spec: {suspend: false}"));
    assert_mentions(
        apply(&[], &work.set("spec.suspend", true)).unwrap_err(),
        &["muster suspend job/edited"],
    );
}
