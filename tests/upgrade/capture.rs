//! Has a released binary bring work of every kind into every state, and saves what it has stored.

use std::env;

use crate::dialects::*;
use crate::harness::*;
use crate::{DEFAULT, FULL, MCAD_1, MCAD_2, Setup, TEAM, WORK, end_pods, fixtures, record};

const KINDS_OF_WORK: [Kind; 10] = [
    WRAPPER,
    APP_WRAPPER,
    CODEFLARE,
    V1BETA1,
    KUBEFLOW_SPARK,
    SPARK_SCHEDULE,
    APACHE_SPARK,
    YUNIKORN,
    QUOTA_SUBTREES[0],
    QUOTA_SUBTREES[1],
];
const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet");
const KINDS_OF_PARTS: [Kind; 8] = [
    SERVICE_ACCOUNT,
    RESOURCE_QUOTA,
    CONFIG_MAP,
    SERVICE,
    JOB,
    DEPLOYMENT,
    REPLICA_SET,
    POD,
];

/// Waits until its record has this state.
#[track_caller]
fn is(submitted: &Submitted, state: &str) {
    submitted.until(|record| record["state"] == state);
}

#[track_caller]
fn running(t: &Scenario, work: Value) -> Submitted<'_> {
    let submitted = t.submit(work);
    is(&submitted, "Running");
    submitted
}

/// Runs it, ends its pod with this code, and waits for this state.
#[track_caller]
fn ended<'a>(t: &'a Scenario, work: Value, code: i32, state: &str) -> Submitted<'a> {
    let submitted = t.submit(work);
    let pods = t.until_pods(1, |pod| {
        pod.label("muster.dev/wrapper-uid") == submitted.created.uid() && is_running(pod)
    });
    end_pods(t, &pods, &submitted.created, code);
    is(&submitted, state);
    submitted
}

fn in_queue(queue: &str, work: Value) -> Value {
    work.set("metadata.labels", json!({"muster.dev/queue": queue}))
}

fn in_each_state(t: &Scenario, dialect: &Dialect) {
    let named =
        |state: &str, template| (dialect.make)(&format!("{}-{state}", dialect.prefix), template);
    let work = |state| named(state, endless("1"));
    ended(t, work("completed"), 0, "Completed");
    ended(t, work("failed").with("", dialect.giving_up), 1, "Failed");
    t.follow(t.create(in_queue(FULL, work("waiting"))))
        .waits("QueueMaxReached", &[]);
    if dialect.can_suspend {
        is(
            &t.submit(work("suspended").set("spec.suspend", true)),
            "Suspended",
        );
    }
    let slow = endless("1").set(
        "spec.initContainers",
        vec![container("fetch", "sleep 86400")],
    );
    let starting = t.submit(named("starting", slow)).created;
    t.until_pods(1, |pod| {
        pod.label("muster.dev/wrapper-uid") == starting.uid()
            && pod.at("status.startTime").is_string()
    });
    let plain = t.submit(work("running"));
    if Kind::of(&plain.created).name == KUBEFLOW_SPARK.name {
        let is_driver = |pod: &Value| {
            pod.label("muster.dev/wrapper-uid") == plain.created.uid() && is_running(pod)
        };
        t.driver(t.until_pods(1, is_driver)[0].name()).start(1);
    }
    is(&plain, "Running");
}

/// It comes last, because MCAD 1 pauses for only 20 s.
fn pausing(t: &Scenario, dialect: &Dialect) {
    let work = (dialect.make)(&format!("{}-requeuing", dialect.prefix), endless("1"))
        .with("", dialect.retrying);
    let submitted = ended(t, work, 1, "Requeuing");
    t.until_pods(0, |pod| {
        pod.label("muster.dev/wrapper-uid") == submitted.created.uid()
    });
}

fn wrappers_of_several_items(t: &Scenario) {
    let task = |name| job(name, 1, endless("1"));
    let items = [
        task("client"),
        service("front", "web"),
        deployment("web", 1, endless("1")),
        config_map("notes"),
    ];
    running(t, wrapper("served", items));
    running(t, wrapper("bare", [pod("bare", endless("1"))]));
    running(
        t,
        wrapper(
            "pipeline",
            [
                item(task("first")),
                item(task("second")).with("after", "[first]"),
            ],
        ),
    );
    is(
        &t.submit(wrapper(
            "holding",
            [job("short", 1, instant("1")), task("long")],
        )),
        "RunningHoldCompletion",
    );
    let tasks =
        [job("mcad-short", 1, instant("1")), task("mcad-long")].map(|job| tracked(job, "Complete"));
    is(
        &t.submit(app_wrapper("mcad-holding", tasks)),
        "RunningHoldCompletion",
    );
    let again = gang("again", 1, endless("1")).with(
        "spec.restart",
        "{policy: OnFailure, backoff: {initial: 0s}}",
    );
    let again = running(t, again);
    t.fail("again");
    again.runs_attempt(2);
    is(&t.submit(gang("invalid", 1, endless("plenty"))), "Failed");
}

/// Each has a second pod to come, which must pass the gate after the upgrade.
fn work_that_new_defaults_would_refuse(t: &Scenario, team: &Scenario) {
    let waves = |name| {
        wrapper(
            name,
            [job(name, 1, endless("1")).set("spec.completions", 2)],
        )
    };
    for name in ["root.parent", "root.parent.child"] {
        t.given(object(QUEUE, name).with("spec", "{guaranteed: {cpu: 2}, max: {cpu: 4}}"));
    }
    is(
        &t.follow(t.create(in_queue("root.parent", waves("in-parent")))),
        "Running",
    );
    t.patch(
        NAMESPACE,
        TEAM,
        json!({"metadata": {"annotations": {"muster.dev/queue": team.queue}}}),
    );
    team.create(object(RESOURCE_QUOTA, "cpu").with("spec", "hard: {requests.cpu: 4}"));
    team.until(RESOURCE_QUOTA, "cpu", |quota| {
        quota.at("status.used").is_object()
    });
    is(
        &team.follow(team.create(in_queue("root.default", waves("in-default")))),
        "Running",
    );
}

fn yunikorn_applications(t: &Scenario) {
    let application = |state: &str, parameters: &str| {
        let spec = format!(
            "{{taskGroups: [{{name: workers, minResource: {{cpu: 1}}}}], schedulingPolicy: {parameters}}}"
        );
        object(YUNIKORN, &format!("yunikorn-{state}")).with("spec", &spec)
    };
    let with_pod = |application: Value| {
        let worker = pod(application.name(), endless("1"))
            .set(
                "metadata.labels",
                json!({"yunikorn.apache.org/app-id": format!("{WORK}-{}", application.name())}),
            )
            .with(
                "metadata.annotations",
                "yunikorn.apache.org/task-group-name: workers",
            );
        t.create(worker.with("spec.schedulingGates", "[name: muster.dev/admission]"));
        application
    };
    let shows = |name: &str, state: &str| {
        t.until(YUNIKORN, name, |it| {
            it.text("status.applicationState") == state
        })
    };
    let brief = "{parameters: {idleTimeout: '1'}}";
    running(t, with_pod(application("running", brief)));
    ended(t, with_pod(application("completed", brief)), 0, "Completed");
    ended(
        t,
        with_pod(application("idle", "{parameters: {idleTimeout: 1h}}")),
        0,
        "Running",
    );
    shows("yunikorn-idle", "Waiting");
    t.follow(t.create(with_pod(application("waiting", brief)).set("spec.queue", FULL)))
        .waits("QueueMaxReached", &[]);
    for (name, parameters, state) in [
        (
            "starting",
            "{parameters: {placeholderTimeoutInSeconds: 1h}}",
            "Starting",
        ),
        (
            "killed",
            "{type: TryOnce, parameters: {placeholderTimeoutInSeconds: '1'}}",
            "Killed",
        ),
        ("rejected", "{parameters: {timeout: soon}}", "Rejected"),
    ] {
        shows(
            t.submit(application(name, parameters)).created.name(),
            state,
        );
    }
}

fn schedules(t: &Scenario) {
    let create = |name: &str, spec: &str| {
        let template = kubeflow_spark("run")["spec"].take();
        t.create(
            t.queued(
                object(SPARK_SCHEDULE, name)
                    .with("spec", spec)
                    .set("spec.template", template),
            ),
        );
    };
    let until = |name, test: &dyn Fn(&Value) -> bool| {
        t.until(SPARK_SCHEDULE, name, |it| test(&it["status"]))["status"].take()
    };
    create(
        "often",
        "{schedule: '@every 1s', concurrencyPolicy: Forbid}",
    );
    let first = until("often", &|status| status["lastRunName"].is_string());
    t.driver(&format!("{}-driver", first.text("lastRunName")))
        .exit(0);
    let second = until("often", &|status| {
        status["lastRunName"] != first["lastRunName"]
    });
    t.patch(
        SPARK_SCHEDULE,
        "often",
        yaml("spec: {schedule: '@every 9000h'}"),
    );
    t.driver(&format!("{}-driver", second.text("lastRunName")))
        .start(1);
    until("often", &|status| {
        status
            .time("nextRun")
            .duration_since(jiff::Timestamp::now())
            .as_hours()
            > 1
    });
    create("invalid", "{schedule: '@daily', timeZone: Mars/Olympus}");
    until("invalid", &|status| {
        status["scheduleState"] == "FailedValidation"
    });
}

fn queues_and_trees(t: &Scenario) {
    t.given(object(QUEUE, FULL).with("spec", "max: {pods: 2}"));
    for (name, spec) in [
        ("held", "state: Held"),
        ("draining", "state: Draining"),
        ("odd", "{max: {cpu: 1}, guaranteed: {cpu: 2}}"),
    ] {
        t.create(object(QUEUE, &format!("root.{name}")).with("spec", spec));
    }
    let subtrees = [
        (
            0,
            "root",
            "children: [{name: all, quotas: {requests: {cpu: 60}}}]",
        ),
        (
            1,
            "leaves",
            "{parent: all, children: [{name: default, quotas: {requests: {cpu: 30}}}]}",
        ),
        (1, "lost", "{parent: nobody, children: [{name: stray}]}"),
    ];
    for (group, name, spec) in subtrees {
        t.create(
            object(QUOTA_SUBTREES[group], name)
                .set("metadata.labels.tree", "team")
                .with("spec", spec),
        );
        t.until(QUOTA_SUBTREES[group], name, |subtree| {
            subtree["status"].is_object()
        });
    }
    is(
        &t.follow(t.create(in_queue(FULL, gang("filling", 2, endless("1"))))),
        "Running",
    );
}

/// Without what only says who wrote it, and when.
fn compact(kind: Kind, object: Value) -> Value {
    let mut object = object
        .set("apiVersion", kind.api_version)
        .set("kind", kind.name);
    object["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key != "managedFields" && key != "resourceVersion");
    object
}

fn stored(t: &Scenario, team: &Scenario) -> Vec<Value> {
    let list = |t: &Scenario, kind: Kind| match t.api().call(
        "GET",
        &kind.path(&t.namespace),
        &Value::Null,
    ) {
        Err(Refusal { code: 404, .. }) => Vec::new(),
        list => list
            .unwrap()
            .list("items")
            .iter()
            .map(|object| compact(kind, object.clone()))
            .collect(),
    };
    let mut objects =
        Vec::from([WORK, TEAM].map(|name| compact(NAMESPACE, t.get(NAMESPACE, name))));
    objects.extend([NODE, QUEUE].into_iter().flat_map(|kind| list(t, kind)));
    for t in [t, team] {
        objects.extend(
            KINDS_OF_WORK
                .into_iter()
                .chain(KINDS_OF_PARTS)
                .flat_map(|kind| list(t, kind)),
        );
    }
    objects
}

/// Waits until nothing has changed for longer than the controller puts off a status.
fn settled(t: &Scenario, team: &Scenario) -> Vec<Value> {
    let mut earlier = Vec::new();
    t.lab.wait("the objects to stop changing", || {
        t.until_seconds_after(jiff::Timestamp::now(), 3);
        let objects = stored(t, team);
        let changed = Vec::from_iter(
            objects
                .iter()
                .filter(|it| !earlier.contains(*it))
                .map(|it| it.name().to_owned()),
        );
        earlier = objects.clone();
        if changed.is_empty() {
            Ok(objects)
        } else {
            Err(format!("{changed:?} have changed"))
        }
    })
}

fn capture(setup: &Setup, dialects: &[Dialect], more: impl FnOnce(&Scenario, &Scenario)) {
    let variable = |name| {
        env::var(name)
            .unwrap_or_else(|_| panic!("{name} is not set: see docs/development/testing.md"))
    };
    let (release, binary) = (
        variable("MUSTER_RELEASE"),
        variable("MUSTER_RELEASED_BINARY"),
    );
    let cluster = Cluster::empty(Nodes::Simulated);
    setup.install(&binary, &cluster, &[]);
    let log = cluster.state.join("muster.log");
    let _controller =
        Controller::start_binary(&binary, &cluster.kubeconfig, &log, setup.controller_flags);
    let lab: &Lab = Box::leak(Box::new(Lab::without_controller(cluster)));
    let [t, team] = [WORK, TEAM].map(|name| lab.named(name));
    for t in [&t, &team] {
        // A token's volume would be a fifth of each pod.
        t.patch(
            SERVICE_ACCOUNT,
            "default",
            yaml("automountServiceAccountToken: false"),
        );
    }
    t.node("{cpu: 128, memory: 256Gi}");

    queues_and_trees(&t);
    dialects
        .iter()
        .for_each(|dialect| in_each_state(&t, dialect));
    more(&t, &team);
    dialects.iter().for_each(|dialect| pausing(&t, dialect));
    let mut objects = settled(&t, &team);
    let pausing = objects
        .iter()
        .filter(|object| record(object)["state"] == "Requeuing");
    assert_eq!(
        pausing.count(),
        dialects.len(),
        "a pause has ended too soon; try again on a quieter machine"
    );
    objects.push(compact(
        CONFIG_MAP,
        t.create(object(CONFIG_MAP, fixtures::SAVED)),
    ));
    fixtures::save(&release, setup, &objects);
}

#[test]
#[ignore = "writes the fixtures of a release"]
fn capture_the_default_setup() {
    capture(
        &DEFAULT,
        &[NATIVE, CODEFLARE_V1BETA2, KUBEFLOW, APACHE, MCAD],
        |t, team| {
            wrappers_of_several_items(t);
            work_that_new_defaults_would_refuse(t, team);
            yunikorn_applications(t);
            schedules(t);
        },
    );
}

#[test]
#[ignore = "writes the fixtures of a release"]
fn capture_v1beta1_as_mcad_1() {
    capture(&MCAD_1, &[CODEFLARE_MCAD_1], |_, _| {});
}

#[test]
#[ignore = "writes the fixtures of a release"]
fn capture_v1beta1_as_mcad_2() {
    capture(&MCAD_2, &[CODEFLARE_MCAD_2], |_, _| {});
}
