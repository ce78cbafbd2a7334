//! What nobody but Muster may change in queued work.

use crate::harness::*;
use crate::labs::*;
use crate::work::*;

fn suspend(flag: &str, value: bool) -> Value {
    json!({}).set(flag, value)
}

#[test]
fn only_muster_suspends_and_resumes_until_the_work_has_finished() {
    in_both_modes(|s| {
        for (work, flag) in shapes(&gated(template())) {
            let Some(flag) = flag else { continue };
            let work = s.create(work.set(flag, true));
            let command = format!("muster suspend {}/work", work.text("kind").to_lowercase());
            assert_mentions(
                s.try_out_patch(&work, suspend(flag, false)).unwrap_err(),
                &[flag, &command],
            );
            s.patch_as_muster(&work, suspend(flag, false));
            assert_mentions(
                s.try_out_patch(&work, suspend(flag, true)).unwrap_err(),
                &[&command],
            );
        }
        for (kind, status) in [
            (JOB_SET, "conditions: [{type: Completed, status: 'True'}]"),
            (RAY_JOB, "jobDeploymentStatus: Failed"),
        ] {
            let ended = s.patch(kind, "work", json!({"status": yaml(status)}));
            s.try_out_patch(&ended, suspend("spec.suspend", true))
                .unwrap();
            s.try_out_patch(&ended, label(QUEUE_LABEL, Value::Null))
                .unwrap();
        }
    });
}

#[test]
fn a_tenant_cannot_pass_for_muster_or_write_its_wrappers() {
    let s = VALIDATING.shared();
    s.kubectl(
        &[
            "create",
            "rolebinding",
            "edit",
            "--clusterrole=edit",
            "--user=tenant",
        ],
        "",
    )
    .unwrap();
    s.lab.wait("the tenant's rights", || {
        s.kubectl(&["auth", "can-i", "create", "wrappers", "--as=tenant"], "")
    });
    let as_tenant = |arguments: &[&str], input: &str| {
        s.kubectl(
            &[arguments, &["--as=tenant", "--field-manager=muster"]].concat(),
            input,
        )
    };
    let patch =
        |name: &str, patch: &str| as_tenant(&["patch", name, "--type=merge", "--patch", patch], "");
    s.create(labelled(job("work", 1, template())).set("spec.suspend", true));
    assert_mentions(
        patch("job/work", "spec: {suspend: false}").unwrap_err(),
        &["only Muster"],
    );

    let item = |name: &str| {
        let existing = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name});
        json!({"name": "job", "existing": existing, "taskGroups": [{"name": "main", "podTemplate": template()}]})
    };
    let (made, create) = (
        wrapper("made", [item("work")]).to_string(),
        ["create", "--filename=-"],
    );
    assert_mentions(
        as_tenant(&create, &made).unwrap_err(),
        &["only Muster", "existing"],
    );
    assert_mentions(
        s.kubectl(&create, &made).unwrap_err(),
        &["only Muster", "existing"],
    );
    s.kubectl(&[&create[..], &["--field-manager=muster"]].concat(), &made)
        .unwrap();
    let other = json!({"spec": {"items": [item("other")]}});
    assert_mentions(
        patch("wrapper/made", &other.to_string()).unwrap_err(),
        &["only Muster"],
    );
    patch("wrapper/made", "spec: {suspend: true}").unwrap();
    s.patch_as_muster(&s.get(WRAPPER, "made"), other);
}

#[test]
fn queued_work_keeps_its_label_and_cannot_pass_for_a_part_of_other_work() {
    in_both_modes(|s| {
        for (work, _) in shapes(&gated(template())) {
            let work = s.create(work);
            let refusal = |patch| s.try_out_patch(&work, patch).unwrap_err();
            assert_mentions(
                refusal(label(QUEUE_LABEL, Value::Null)),
                &["cannot be removed", "delete it"],
            );
            assert_mentions(refusal(label(WRAPPER_UID, "1")), &["a part of other work"]);
            assert_mentions(refusal(owned_by(json!({}), JOB)), &["a part of other work"]);
            s.try_out_patch(&work, label(QUEUE_LABEL, "root.other"))
                .unwrap();
        }
    });
}

#[test]
fn without_mutation_a_template_that_loses_its_gate_is_refused() {
    let s = VALIDATING.shared();
    let set = s.create(labelled(job_set("set", gated(template()))));
    let ungated = json!({"spec": job_set("set", template())["spec"]});
    assert_mentions(
        s.try_out_patch(&set, ungated).unwrap_err(),
        &["must keep its scheduling gate"],
    );
    let server = s.create(labelled(deployment("server", 0, gated(template()))));
    assert_mentions(
        s.try_out_patch(&server, json!({"spec": {"template": without_gates()}}))
            .unwrap_err(),
        &["schedulingGates"],
    );
}

#[test]
fn a_pod_keeps_its_gate_and_its_labels() {
    in_both_modes(|s| {
        let refusal = |pod: &Value, patch| s.try_out_patch(pod, patch).unwrap_err();
        let of_job = s.create(pod("of-job", gated(template())));
        assert_mentions(
            refusal(&of_job, without_gates()),
            &["only Muster may remove the scheduling gate"],
        );
        assert_mentions(
            refusal(&of_job, label(WRAPPER_UID, "1")),
            &["only Muster may add the label"],
        );
        s.try_out_patch(&of_job, label("team", "a")).unwrap();

        let member = s.create(with_label(
            labelled(pod("member", gated(template()))),
            GROUP_LABEL,
            "a",
        ));
        s.patch_as_muster(&member, with_label(without_gates(), WRAPPER_UID, "1"));
        for key in [QUEUE_LABEL, GROUP_LABEL, WRAPPER_UID] {
            assert_mentions(refusal(&member, label(key, Value::Null)), &[key]);
        }

        let of_wrapper = s.create(with_label(
            pod("of-wrapper", gated(template())),
            WRAPPER_UID,
            "1",
        ));
        s.try_out_patch(&of_wrapper, without_gates()).unwrap();
        s.enforce();
        assert_mentions(
            refusal(&of_wrapper, without_gates()),
            &["only Muster may remove the scheduling gate"],
        );
        assert_mentions(
            refusal(&of_wrapper, label(WRAPPER_UID, "2")),
            &["only Muster may add, change or remove"],
        );
        let elsewhere = yaml("metadata: {annotations: {muster.dev/queue: root.other}}");
        assert_mentions(
            refusal(&of_wrapper, elsewhere),
            &["where this pod is charged"],
        );
    });
}

#[test]
fn what_existed_before_it_was_queued_can_still_be_updated_and_deleted() {
    in_both_modes(|s| {
        let pinned = template().set("spec.nodeName", "node-1");
        let earlier = [
            deployment("earlier", 0, pinned.clone()),
            cron_job("earlier", template()),
            ray_job("earlier", template()).set("spec.shutdownAfterJobFinishes", false),
            pytorch_job("earlier", template()),
            pod("earlier", pinned),
        ];
        let earlier = earlier.map(|work| s.create(work));
        s.enforce();
        for work in &earlier {
            assert_gates(
                &s.try_out_patch(work, yaml("metadata: {annotations: {note: a}}"))
                    .unwrap(),
                &[],
            );
        }
        let new_template = yaml("spec: {template: {spec: {nodeName: null}}}");
        match s.try_out_patch(&earlier[0], new_template) {
            Ok(stored) => assert_gates(&stored, &["muster.dev/admission"]),
            Err(refusal) => assert_mentions(refusal, &["schedulingGates"]),
        }
        s.kubectl(
            &[
                "delete",
                "deployment/earlier",
                "cronjob/earlier",
                "--cascade=foreground",
            ],
            "",
        )
        .unwrap();
    });
}
