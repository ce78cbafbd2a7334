//! What the validating policies refuse of new work.

use crate::harness::*;
use crate::labs::*;
use crate::work::*;

const ADD_THE_GATE: &str = r#"add "schedulingGates: [{name: muster.dev/admission}]" to"#;

#[test]
fn labelled_work_needs_suspend_or_the_gate_and_is_told_where_to_put_them() {
    let s = VALIDATING.shared();
    for (work, flag) in shapes(&template()) {
        let refusal = s.try_out(&work).unwrap_err();
        assert_mentions(
            &refusal,
            &[
                "it has the label muster.dev/queue",
                ADD_THE_GATE,
                "emplate.spec",
            ],
        );
        assert_eq!(refusal.contains("suspend"), flag.is_some(), "{refusal}");
        if let Some(flag) = flag {
            assert_mentions(refusal, &[&format!("or set {flag}: true. Prefer the gate")]);
            s.try_out(&work.set(flag, true)).unwrap();
        }
    }
    for (work, _) in shapes(&gated(template())) {
        s.try_out(&work).unwrap();
    }
    let half = job_set("half", template()).set(
        "spec.replicatedJobs.0.template.spec.template",
        gated(template()),
    );
    assert_mentions(
        s.try_out(&labelled(half)).unwrap_err(),
        &["spec.replicatedJobs[*].template.spec.template.spec"],
    );
    let train = labelled(train_job("train"));
    assert_mentions(
        s.try_out(&train).unwrap_err(),
        &["by themselves: set spec.suspend: true"],
    );
    s.try_out(&train.set("spec.suspend", true)).unwrap();
}

#[test]
fn a_labelled_pod_needs_the_gate_unless_it_is_a_wrappers() {
    let s = VALIDATING.shared();
    for key in [QUEUE_LABEL, GROUP_LABEL] {
        let bare = with_label(pod("bare", template()), key, "a");
        assert_mentions(s.try_out(&bare).unwrap_err(), &[key, ADD_THE_GATE]);
        s.try_out(&gated(bare.clone())).unwrap();
        s.try_out(&with_label(bare, WRAPPER_UID, "1")).unwrap();
    }
}

#[test]
fn a_cron_job_needs_the_label_and_a_hold_in_its_job_template() {
    let s = VALIDATING.shared();
    let nightly = labelled(cron_job("nightly", template()));
    assert_mentions(
        s.try_out(&nightly).unwrap_err(),
        &["add the label muster.dev/queue to spec.jobTemplate.metadata.labels"],
    );
    let nightly = nightly.set("spec.jobTemplate", labelled(json!({})));
    assert_mentions(
        s.try_out(&nightly).unwrap_err(),
        &[ADD_THE_GATE, "or set spec.jobTemplate.spec.suspend: true"],
    );
    let nightly = s.create(nightly.set("spec.jobTemplate.spec.suspend", true));
    s.try_out_patch(&nightly, yaml("spec: {suspend: true}"))
        .unwrap();
    let resumed = yaml("spec: {jobTemplate: {spec: {suspend: false}}}");
    assert_mentions(
        s.try_out_patch(&nightly, resumed).unwrap_err(),
        &[ADD_THE_GATE],
    );
}

#[test]
fn kueues_label_counts_only_with_its_flag() {
    let work = with_label(job("work", 1, template()), KUEUE_LABEL, "team");
    assert_gates(&VALIDATING.shared().try_out(&work).unwrap(), &[]);
    let s = MUTATING.shared();
    assert_eq!(s.try_out(&work).unwrap()["spec"]["suspend"], true);
    assert!(is_gated(
        &s.try_out(&with_label(pod("bare", template()), KUEUE_LABEL, "team"))
            .unwrap()
    ));
}

#[test]
fn unlabelled_work_items_and_children_pass_unchanged() {
    in_both_modes(|s| {
        s.label_namespace("muster.dev/enforce", "false");
        let plain = job("work", 1, template());
        let owned = |kind| owned_by(labelled(plain.clone()), kind);
        let item = with_label(labelled(plain.clone()), WRAPPER_UID, "1");
        for work in [
            plain.clone(),
            pod("bare", template()),
            item,
            owned(JOB_SET),
            owned_by(
                labelled(deployment("workers", 1, template()).set("kind", "StatefulSet")),
                POD,
            ),
            owned(APP_WRAPPER),
        ] {
            let stored = s.try_out(&work).unwrap();
            assert_gates(&stored, &[]);
            assert_ne!(stored["spec"]["suspend"], true);
        }
        for owner in [CRON_JOB, POD, Kind::new("example.com/v1", "JobSet")] {
            match s.try_out(&owned(owner)) {
                Ok(stored) => assert_eq!(stored["spec"]["suspend"], true),
                Err(refusal) => assert_mentions(refusal, &[ADD_THE_GATE]),
            }
        }
    });
}

#[test]
fn system_and_exempt_namespaces_and_those_out_of_scope_are_never_held() {
    for name in ["kube-extra", "openshift-extra", EXEMPT, "elsewhere"] {
        let s = MUTATING.named(name);
        s.label_namespace("muster.dev/enforce", "true");
        if name == "elsewhere" {
            s.label_namespace(OUT_OF_SCOPE, "true");
        }
        for work in [job("work", 1, template()), pod("bare", template())] {
            let stored = s.lab.wait("the namespace's label", || {
                match s.try_out(&labelled(work.clone()))? {
                    stored if gates(&stored["spec"]) == [[""; 0]] => Ok(stored),
                    stored => Err(stored.to_string()),
                }
            });
            assert_ne!(stored["spec"]["suspend"], true);
        }
    }
}

#[test]
fn work_that_cannot_wait_is_refused_with_a_remedy() {
    in_both_modes(|s| {
        let pinned = template().set("spec.nodeName", "node-1");
        let work = shapes(&gated(pinned.clone())).map(|(work, _)| work);
        for work in work.into_iter().chain([labelled(pod("bare", pinned))]) {
            assert_mentions(
                s.try_out(&work).unwrap_err(),
                &["nodeName", "node affinity"],
            );
        }
        let ray = labelled(ray_job("ray", gated(template())));
        let keeps_cluster = ray.clone().set("spec.shutdownAfterJobFinishes", false);
        assert_mentions(
            s.try_out(&keeps_cluster).unwrap_err(),
            &["set spec.shutdownAfterJobFinishes: true"],
        );
        let borrows_cluster = ray.with("spec.clusterSelector", "{ray.io/cluster: shared}");
        assert_mentions(
            s.try_out(&borrows_cluster).unwrap_err(),
            &["spec.rayClusterSpec instead"],
        );

        let set = deployment("set", 0, template()).set("kind", "ReplicaSet");
        for work in [set.clone(), set.clone().set("kind", "DaemonSet")].map(labelled) {
            assert_mentions(
                s.try_out(&work).unwrap_err(),
                &["each of its pods alone", "spec.template.metadata.labels"],
            );
            s.try_out(&work.set("spec.template", labelled(json!({}))))
                .unwrap();
        }
        s.try_out(&owned_by(labelled(set), DEPLOYMENT)).unwrap();
    });
}

#[test]
fn in_an_enforced_namespace_no_label_owner_or_annotation_lets_a_pod_start() {
    in_both_modes(|s| {
        s.enforce();
        let bare = pod("bare", template());
        for pod in [
            bare.clone(),
            with_label(bare.clone(), WRAPPER_UID, "1"),
            owned_by(bare.clone(), WRAPPER),
        ] {
            match s.try_out(&pod) {
                Ok(stored) => assert!(is_gated(&stored)),
                Err(refusal) => assert_mentions(
                    refusal,
                    &[
                        "its namespace has the label muster.dev/enforce",
                        ADD_THE_GATE,
                    ],
                ),
            }
        }
        match s.try_out(&job("work", 1, template())) {
            Ok(stored) => assert_eq!(stored["spec"]["suspend"], true),
            Err(refusal) => assert_mentions(refusal, &["muster.dev/enforce", ADD_THE_GATE]),
        }
        let mirror = bare
            .clone()
            .set("spec.nodeName", "node-1")
            .with("metadata.annotations", "{kubernetes.io/config.mirror: a}");
        assert_mentions(s.try_out(&mirror).unwrap_err(), &["node affinity"]);

        let create = |flags: &[&str], pod: &Value| {
            s.kubectl(
                &[
                    &[
                        "create",
                        "--dry-run=server",
                        "--output=yaml",
                        "--filename=-",
                    ],
                    flags,
                ]
                .concat(),
                &pod.to_string(),
            )
        };
        create(
            &[
                "--as=system:node:node-1",
                "--as-group=system:nodes",
                "--as-group=system:masters",
            ],
            &mirror,
        )
        .unwrap();
        assert!(!is_gated(&yaml(
            &create(&["--field-manager=muster"], &bare).unwrap()
        )));
    });
}
