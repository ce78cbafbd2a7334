//! The command line shows and changes plain work under its own kind and name.

use super::*;

fn run(t: &Scenario, line: &str) -> Ran {
    t.muster(&Vec::from_iter(line.split(' ')), "")
}

#[track_caller]
fn refuses(t: &Scenario, line: &str, words: &[&str]) {
    let ran = run(t, line);
    assert_eq!(ran.code, 1, "{ran:?}");
    assert_mentions(ran.err, words);
}

fn sorted_lines(text: String) -> Vec<String> {
    let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
    lines.sort();
    lines
}

#[test]
fn plain_work_is_listed_once_and_found_by_each_of_its_names() {
    let t = limited(1);
    let ours = t.queued(suspended(job("train", 1, endless("1"))));
    let train = t.follow_plain(t.create(ours.set("metadata.labels.team", "ml")));
    // As after kubectl apply, the Wrapper may not exist yet.
    assert_mentions(
        run(&t, "wait job/train --for running").err,
        &["job/train Running"],
    );
    let web = t.queue_plain(deployment("train", 1, gated(endless("1"))));
    let gang = [0, 1].map(|index| t.queue_plain(gang_pod("mpi", index, "2", endless("1"))));
    web.wrapper();
    gang[1].says("False", "QueueMaxReached", &[]);

    let all = ["deployment.apps/train", "gang/mpi", "job.batch/train"];
    assert_eq!(sorted_lines(run(&t, "list -o name").ok()), all);
    assert_eq!(run(&t, "list -o name -l team=ml").ok(), "job.batch/train\n");
    assert_eq!(
        sorted_lines(run(&t, "list -o name -l team!=ml").ok()),
        all[..2]
    );
    let list = yaml(&run(&t, "list -o json --state running").ok());
    assert_eq!(
        (list.text("items.0.kind"), list.list("items")[0].uid()),
        ("Job", train.created.uid())
    );

    let running = &t.running_pods("job", 1)[0];
    let waiting = t.until_pods(3, is_gated);
    let replica = waiting
        .iter()
        .find(|pod| pod.name().starts_with("train"))
        .unwrap()
        .name();
    for (name, shown) in [
        ("jobs.batch/train", all[2]),
        (running.label("muster.dev/wrapper"), all[2]),
        (running.name(), all[2]),
        ("deploy/train", all[0]),
        (&format!("po/{replica}"), all[0]),
        ("mpi", all[1]),
        ("pods/mpi", all[1]),
        ("pod/mpi-1", all[1]),
    ] {
        let text = run(&t, &format!("describe {name}")).ok();
        assert!(
            text.lines().next().unwrap().ends_with(shown),
            "{name}: {text}"
        );
    }
    assert_mentions(
        run(&t, "describe gang/mpi").ok(),
        &["mpi-0", "mpi-1", "Gated"],
    );
    assert_mentions(run(&t, "describe deploy/train").ok(), &[replica]);
    refuses(&t, "why train", &[all[0], all[2], "say which"]);
    refuses(&t, "why job/none", &["there is no job/none"]);
    t.create(suspended(job("free", 1, endless("1"))));
    refuses(
        &t,
        "logs free",
        &["job.batch/free is not queued", "muster.dev/queue"],
    );
}

#[test]
fn why_agrees_with_the_controller_and_its_remedies_edit_the_users_object() {
    let t = limited(2);
    t.quota("team", "hard: {cpu: 4}");
    let first = t.queue_plain(suspended(job("first", 1, endless("1"))));
    first.wrapper().reaches("Running");
    let web = t.queue_plain(deployment("web", 1, gated(endless("2"))));
    web.says("False", "QueueMaxReached", &[]);
    t.until_counted("team", |used| used["cpu"] == "3");
    // An installation lets every user read the queues.
    let user = format!("tenant-{}", t.namespace);
    let kubectl = |line: String| t.kubectl(&Vec::from_iter(line.split(' ')), "");
    kubectl(format!(
        "create clusterrole {user} --verb=list --resource=queues.muster.dev"
    ))
    .unwrap();
    kubectl(format!(
        "create clusterrolebinding {user} --clusterrole={user} --user={user}"
    ))
    .unwrap();
    LAB.wait("the right to list queues", || {
        kubectl(format!("auth can-i list queues.muster.dev -A --as {user}"))
    });
    for config in [t.kubeconfig(None), t.tenant()] {
        let why = Ran::of(
            start_muster(&config, &["why", "deploy/web", "-o", "json"]),
            "",
        );
        let why = yaml(&why.ok());
        assert_eq!([why.text("kind"), why.text("name")], ["Deployment", "web"]);
        // Its gated pod would exceed the quota if it were counted twice.
        let limits = why.list("waiting.limits").iter();
        let short = limits.filter(|limit| limit["short"] != "0");
        assert_eq!(
            Vec::from_iter(short.map(|limit| limit.text("source"))),
            ["Queue"],
            "{why:#}"
        );
        let holder = &why.list("waiting.holders")[0];
        assert_eq!([holder.text("kind"), holder.text("name")], ["Job", "first"]);
        assert_mentions(
            why.text("remedies.0.text"),
            &[&format!("{}/job/first", t.namespace)],
        );
    }

    let step = t.queue_plain(pod("step", gated(endless("1"))));
    step.says(
        "False",
        "RoomReserved",
        &[&format!("{}/deployment/web", t.namespace)],
    );
    let why = yaml(&run(&t, "why step -o json").ok());
    let raise = why
        .list("remedies")
        .iter()
        .find(|remedy| remedy["kind"] == "Priority");
    let command = Vec::from_iter(raise.unwrap().text("command").split(' ').skip(1));
    t.kubectl(&command, "").unwrap();
    step.until(is_running);
}

#[test]
fn why_says_what_a_gang_lacks_and_where_a_job_names_its_queue() {
    let t = scenario();
    let pod = t.queue_plain(gang_pod("mpi", 0, "2", endless("1")));
    let labels = json!({"muster.dev/queue": format!("{}.typo", t.queue)});
    let train = t.follow_plain(
        t.create(suspended(job("train", 1, endless("1"))).set("metadata.labels", labels)),
    );
    pod.says("False", "GangIncomplete", &[]);
    let text = run(&t, "why gang/mpi").ok();
    assert_mentions(
        &text,
        &[
            "GangIncomplete",
            "1 of the gang's 2",
            "muster.dev/group=mpi",
        ],
    );
    assert!(!text.contains("Asks for"), "{text}");
    train.says("False", "QueueNotFound", &[]);
    assert_mentions(
        run(&t, "why train").ok(),
        &["QueueNotFound", "label muster.dev/queue of job/train"],
    );
}

#[test]
fn suspend_and_delete_act_on_the_users_object_and_lose_no_running_pod() {
    let t = limited(2);
    let train = t.queue_plain(annotated(
        suspended(job("train", 1, endless("1"))),
        "suspend",
        "true",
    ));
    let step = t.queue_plain(pod("step", gated(endless("1"))));
    let w = train.wrapper();
    w.reaches("Suspended");
    assert_eq!(
        run(&t, "resume job/train").ok(),
        "job.batch/train resumed\n"
    );
    let running = t.running_pods("job", 1);
    step.wrapper().reaches("Running");
    let gang = [0, 1].map(|index| t.queue_plain(gang_pod("mpi", index, "2", endless("1"))));

    refuses(&t, "suspend pod/step", &["pod/step", "muster delete"]);
    refuses(
        &t,
        &format!("delete {}", running[0].name()),
        &["only a part of job.batch/train"],
    );
    refuses(
        &t,
        &format!("delete {}", w.created.name()),
        &["name job.batch/train"],
    );
    gang[1].says("False", "QueueMaxReached", &[]);
    run(&t, "suspend gang/mpi train").ok();
    gang[0].wrapper().reaches("Suspended");
    train.until(|job| job["spec"]["suspend"] == true);
    assert!(is_running(&step.get()));

    assert_eq!(
        run(&t, "delete job/train gang/mpi").ok(),
        "job.batch/train deleted\ngang/mpi deleted\n"
    );
    assert!(t.find(JOB, "train").is_none() && t.find(POD, "mpi-0").is_none());
    assert_eq!(run(&t, "list -o name").ok(), "pod/step\n");
}

#[test]
fn a_labelled_job_is_checked_and_submitted_as_it_is() {
    let t = limited(1);
    let manifest = |pods| t.queued(job("train", pods, instant("1"))).to_string();
    let checked = t.muster(&["check", "-f", "-"], &manifest(2));
    assert_mentions(
        checked.out,
        &["job.batch/train", "2 pods", "it can never start"],
    );
    assert_mentions(
        t.muster(&["check", "-f", "-"], &manifest(1)).ok(),
        &["it can fit"],
    );

    let submitted = t.muster(&["submit", "--wait", "-f", "-"], &manifest(1));
    let _train = t.follow_plain(t.get(JOB, "train"));
    assert_mentions(&submitted.err, &["job/train Completed"]);
    assert_eq!(submitted.ok(), "job.batch/train created\n");
    assert_eq!(run(&t, "list -o name").ok(), "job.batch/train\n");
}
