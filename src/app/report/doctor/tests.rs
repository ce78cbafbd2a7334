use muster_api::Time;
use muster_api::testing::yaml;
use muster_workload::testing::raw;
use serde_json::Value;

use super::*;
use crate::app::api_error::{ApiError, FetchError};
use crate::app::install;
use crate::app::options::Options;
use crate::app::report::Right;
use crate::app::report::controller_status::ControllerDeployment;
use crate::app::report::queues::QueueTree;

fn lease(namespace: &str, renewed: &str) -> Value {
    let spec = format!(
        "{{holderIdentity: a, leaseDurationSeconds: 12, renewTime: '1970-01-01T{renewed}.000000Z'}}"
    );
    yaml(&format!(
        "{{metadata: {{namespace: {namespace}}}, spec: {spec}}}"
    ))
}

/// All that is not well, once a sound installation has been changed.
fn troubles(change: impl FnOnce(&mut Facts)) -> String {
    let settings = Options::default().settings().unwrap();
    let definitions = install::parts(&settings)
        .into_iter()
        .flat_map(|part| part.definitions);
    let policies = admission_policy::objects(&settings, false)
        .into_iter()
        .chain(admission_policy::plain::objects(&settings, None))
        .partition(|one| one["kind"] == "ValidatingAdmissionPolicy");
    let [namespace, name, account] = ["system", "muster", "muster"].map(str::to_owned);
    let controller = ControllerDeployment {
        namespace,
        name,
        account,
        replicas: 2,
        ready: 2,
        lease_namespace: None,
        elects: true,
        unread_flags: None,
    };
    let mut facts = Facts {
        now: Time::default() + muster_api::Span::seconds(600),
        namespace: "team".into(),
        controllers: Ok(vec![controller]),
        definitions: definitions
            .map(|one| (one.clone(), Installed::As(one.object)))
            .collect(),
        user_lacks: Ok(Vec::new()),
        controller_lacks: Some(Ok(Vec::new())),
        policies: Ok(policies),
        mutating_policies: Ok(Vec::new()),
        leases: Ok(vec![lease("system", "00:09:58")]),
        deployments: Ok(Vec::new()),
        webhooks: Ok(Default::default()),
        queues: Ok(QueueTree::default()),
        tenants: Ok(Tenants::default()),
        settings,
    };
    change(&mut facts);
    let found = DoctorReport::new(&facts)
        .findings
        .into_iter()
        .filter(|one| one.verdict != Verdict::Ok);
    let found = found.inspect(|one| {
        assert_eq!(
            one.remedy.is_empty(),
            one.verdict == Verdict::Unchecked,
            "{one:?}"
        )
    });
    Vec::from_iter(found.map(|one| format!("{:?}: {}", one.verdict, one.message))).join("\n")
}

#[track_caller]
fn finds(start: &str, change: impl FnOnce(&mut Facts)) {
    let found = troubles(change);
    assert!(found.starts_with(start) && !found.contains('\n'), "{found}");
}

fn schema<'a>(facts: &'a mut Facts, name: &str) -> &'a mut Value {
    let Some((_, Installed::As(live))) = facts
        .definitions
        .iter_mut()
        .find(|(own, _)| own.name == name)
    else {
        panic!()
    };
    &mut live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
}

fn operator(replicas: u32) -> Result<Vec<Value>, FetchError> {
    let pod = "{spec: {containers: [image: 'ghcr.io/kubeflow/spark-operator/controller:2.3.0']}}";
    Ok(vec![yaml(&format!(
        "{{metadata: {{namespace: a, name: b}}, spec: {{replicas: {replicas}, template: {pod}}}}}"
    ))])
}

#[test]
fn each_fault_is_found_alone_and_has_a_remedy() {
    assert_eq!(troubles(|_| ()), "");
    finds("Problem: missing: queues.muster.dev", |facts| {
        facts.definitions[0].1 = Installed::No
    });
    finds(
        "Problem: queues.muster.dev is out of date: it lacks .spec.max",
        |facts| {
            schema(facts, "queues.muster.dev")["spec"]["properties"]
                .as_object_mut()
                .unwrap()
                .remove("max");
        },
    );
    finds("Problem: no controller holds the Lease", |facts| {
        facts.leases = Ok(vec![lease("system", "00:05:00")])
    });
    finds(
        "Warning: the policy muster.plain-work is missing",
        |facts| {
            let policies = &mut facts.policies.as_mut().unwrap().0;
            policies.retain(|one| one["metadata"]["name"] != "muster.plain-work");
        },
    );
    finds("Problem: more than one", |facts| {
        facts
            .leases
            .as_mut()
            .unwrap()
            .push(lease("other", "00:09:59"))
    });
    finds(
        "Problem: it is not in force, so a controller of this version starts no new work: ",
        |facts| {
            facts.policies.as_mut().unwrap().1.clear();
        },
    );
    finds(
        "Warning: it is not in force, and with --no-policy",
        |facts| {
            (facts.policies, facts.settings.requires_policy) = (Ok(Default::default()), false);
        },
    );
    finds("Problem: Deployment system/muster has 0 of 2", |facts| {
        facts.controllers.as_mut().unwrap()[0].ready = 0
    });
    finds(
        "Problem: the account system/muster may not patch pods/status",
        |facts| {
            facts.controller_lacks = Some(Ok(vec![Right::new("patch", "", "pods/status", "")]));
        },
    );
    finds("Problem: you may not", |facts| {
        facts.user_lacks = Ok(user_rights(&facts.settings, "team")[1..].to_vec())
    });
    finds(
        "Problem: the mutating webhook spark-operator-webhook",
        |facts| {
            facts.webhooks = Ok((
                vec![yaml("metadata: {name: spark-operator-webhook}")],
                Vec::new(),
            ));
        },
    );
    finds("Problem: root.default has no limits", |facts| {
        facts.queues = Ok(QueueTree::new(
            [&raw("{metadata: {name: root.a}, spec: {maxRunning: 1}}")],
            [],
            [],
            true,
        ));
    });
    finds("Unchecked: forbidden", |facts| {
        facts.leases = Err(ApiError {
            code: Some(403),
            message: "forbidden".into(),
        }
        .into())
    });
}

#[test]
fn an_operator_competes_only_while_it_runs_and_muster_serves_its_api() {
    finds(
        "Problem: Deployment a/b runs Kubeflow's Spark operator",
        |facts| facts.deployments = operator(1),
    );
    assert_eq!(troubles(|facts| facts.deployments = operator(0)), "");
    finds(
        "Warning: sparkapplications.sparkoperator.k8s.io is another operator's",
        |facts| {
            facts.definitions.retain(|(own, _)| {
                !own.name.starts_with("scheduled") && !own.name.starts_with("sparkconnects")
            });
            schema(facts, "sparkapplications.sparkoperator.k8s.io")["status"].take();
            facts.deployments = operator(1);
        },
    );
}

#[test]
fn mcad_2_is_known_by_the_last_part_of_its_image() {
    let running = |image: &str| {
        let mut all = operator(1).unwrap();
        all[0]["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        troubles(|facts| facts.deployments = Ok(all))
    };
    for image in [
        "quay.io/ibm/mcad:v2.1.0",
        "mirror:5000/mcad",
        "mcad",
        "quay.io/ibm/mcad:v2@sha256:ab",
    ] {
        assert!(
            running(image).starts_with("Problem: Deployment a/b runs MCAD"),
            "{image}"
        );
    }
    for image in [
        "example.com/mcad/report:1",
        "example.com/mcad-dashboard",
        "example.com/app:mcad",
    ] {
        assert_eq!(running(image), "");
    }
}

#[test]
fn work_and_namespaces_that_rely_on_a_closed_queue_are_named_whatever_their_status_says() {
    let told = |parent: &str, more: &[&str]| {
        let parent = format!("{{metadata: {{name: root.a}}, spec: {parent}}}");
        let child =
            "{metadata: {name: root.a.b}, spec: {namespaceSelector: {matchLabels: {team: b}}}}";
        let namespaces = [
            "name: lead, annotations: {muster.dev/queue: a}",
            "name: b, labels: {team: b}",
            "name: free",
        ];
        let work = [
            ("lead", "waits", "root.a", "Pending"),
            ("lead", "runs", "root.a", "Running"),
            ("lead", "ended", "root.a", "Completed"),
            ("b", "own", "root.a.b", "Running"),
            ("b", "strays", "root.default", "Running"),
            ("free", "fine", "root.default", "Pending"),
        ];
        let work = work.map(|(namespace, name, queue, state)| {
            let object = format!(
                "{{metadata: {{namespace: {namespace}, name: {name}}}, status: {{state: {state}, queue: {queue}}}}}"
            );
            crate::app::report::Work::example("wrapper", &object)
        });
        let tenants = Tenants {
            queues: [parent.as_str(), child]
                .iter()
                .chain(more)
                .map(|text| raw(text))
                .collect(),
            namespaces: namespaces
                .map(|meta| raw(&format!("metadata: {{{meta}}}")))
                .into(),
            work: work.into(),
        };
        troubles(|facts| facts.tenants = Ok(tenants))
    };
    let running = "running work, which is left alone until it goes back in line";
    let expected = format!(
        "Warning: queue root.a has queues below it, and so takes no work; waiting work that will not start: lead/waits; \
         {running}: lead/runs; namespaces that default to it: lead\n\
         Warning: root.default is closed to namespaces that have a queue of their own; {running}: b/strays"
    );
    assert_eq!(told("{}", &[]), expected);
    assert_eq!(
        told("{acceptsWork: true}", &["metadata: {name: root.default}"]),
        ""
    );
}
