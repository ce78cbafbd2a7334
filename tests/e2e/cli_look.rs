//! `muster list`, `describe`, `logs`, `wait`, `suspend`, `resume`, `delete` and `completion`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crate::harness::*;
use crate::scenario;

fn start(user: &Path, line: &str) -> Child {
    start_muster(user, &Vec::from_iter(line.split(' ')))
}

fn run(user: &Path, line: &str) -> Ran {
    Ran::of(start(user, line), "")
}

/// A command that goes on printing.
struct Going(Child, Receiver<String>);

impl Going {
    fn start(user: &Path, line: &str) -> Self {
        let (mut child, (sender, lines)) = (start(user, line), channel());
        let out = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            out.lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self(child, lines)
    }

    #[track_caller]
    fn until(&self, word: &str) -> String {
        let mut lines = std::iter::from_fn(|| self.1.recv_timeout(Duration::from_secs(60)).ok());
        lines
            .find(|line| line.contains(word))
            .unwrap_or_else(|| panic!("it never printed {word}"))
    }
}

impl Drop for Going {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn a_tenant_lists_watches_and_deletes_work_of_several_dialects() {
    let t = scenario();
    let user = &t.tenant();
    t.submit(gang("small", 2, endless("1"))).reaches("Running");
    t.patch(WRAPPER, "small", yaml("metadata: {labels: {team: ml}}"));
    let big = t.submit(app_wrapper(
        "big",
        [tracked(job("big", 70, endless("1")), "Complete")],
    ));
    big.reaches("Pending");
    assert_mentions(
        run(user, "list").ok(),
        &[
            "NAME",
            "small",
            "Running",
            "AppWrapper",
            "Pending",
            &t.queue,
        ],
    );
    assert_mentions(run(user, "list -o wide").ok(), &["MESSAGE", "cpu 2"]);
    assert_eq!(
        run(user, "list -o name -l team=ml").ok(),
        "wrapper.muster.dev/small\n"
    );
    assert_eq!(
        run(user, "list -o name --state pending,failed").ok(),
        "appwrapper.mcad.ibm.com/big\n"
    );
    assert_mentions(
        run(user, "list --queue other").err,
        &["No work found in namespace"],
    );
    for format in ["json", "yaml"] {
        assert_eq!(
            yaml(&run(user, &format!("list -o {format}")).ok())
                .list("items")
                .len(),
            2
        );
    }
    let refused = run(user, "list -A");
    assert!(
        refused.code == 1 && refused.err.contains("without -A"),
        "{refused:?}"
    );
    assert_mentions(
        t.muster(&["list", "-A", "--queue", &t.queue], "").ok(),
        &["NAMESPACE", "small"],
    );

    let watch = Going::start(user, "list -w");
    watch.until("big");
    let slips = [
        "delete",
        "delete big absent",
        "delete -l ",
        "delete big --all",
    ]
    .map(|line| run(user, line).code);
    assert_eq!(slips, [2, 1, 1, 2]);
    assert_eq!(
        run(user, "delete big").ok(),
        "appwrapper.mcad.ibm.com/big deleted\n"
    );
    assert_mentions(watch.until("Deleted"), &["big"]);
    t.submit(gang("late", 1, instant("1")));
    assert_mentions(watch.until("Completed"), &["late"]);
    run(user, "delete --all").ok();
    assert_eq!(t.list(WRAPPER).len(), 0);
}

#[test]
fn logs_and_describe_take_in_a_spark_item_and_keep_hostile_text_from_the_terminal() {
    let t = scenario();
    let user = &t.tenant();
    let talker = job(
        "talk",
        2,
        script("1", "echo first; echo '\x1b[2Jsecond'; sleep 600"),
    );
    t.submit(wrapper("etl", [talker, kubeflow_spark("pi")]));
    t.driver("pi-driver");
    t.until_pods(3, is_running);
    t.until(WRAPPER, "etl", |etl| {
        etl["status"].item("pi")["uid"].is_string()
    });
    let all = run(user, "logs etl").ok();
    assert_mentions(
        &all,
        &["[pi-driver]", "[talk-", "] first\n", "] \\u{1b}[2Jsecond\n"],
    );
    assert!(!run(user, "logs etl pi").ok().contains("first"));
    let last = run(user, "logs etl talk -c main --tail 1").ok();
    assert!(
        last.lines().count() == 2 && last.lines().all(|line| line.ends_with("second")),
        "{last}"
    );
    assert_mentions(
        run(user, "logs etl tak").err,
        &["no item \"tak\", only pi, talk"],
    );

    let subject =
        json!({"kind": "Wrapper", "namespace": t.namespace, "uid": t.get(WRAPPER, "etl").uid()});
    let event = object(Kind::new("v1", "Event"), "odd").set("involvedObject", subject);
    t.create(event.set("message", "a\x1b]0;title\x07"));
    let text = run(user, "describe etl").ok();
    assert_mentions(
        &text,
        &[
            "Job talk",
            "├─ talk-",
            "└─ pi-driver",
            "Attempts:",
            "a\\u{1b}]0;title",
        ],
    );
    assert!(!(all + &text).contains('\x1b'));

    for line in [
        "list",
        "list -w",
        "describe etl",
        "logs etl",
        "logs -f etl",
        "completion bash",
    ] {
        let mut child = start(user, line);
        drop(child.stdout.take());
        let ran = Ran::of(child, "");
        assert!(
            ran.code == 0 && !ran.err.contains("error"),
            "{line}: {ran:?}"
        );
    }
}

#[test]
fn following_logs_goes_from_the_line_through_a_second_attempt_to_the_end() {
    let t = scenario();
    let user = &t.tenant();
    let w = t.submit(
        gang("work", 1, script("1", "echo hello; sleep 600; echo bye")).set("spec.suspend", true),
    );
    w.reaches("Suspended");
    let mut logs = Going::start(user, "logs -f work");
    run(user, "resume work").ok();
    let first = logs.until("] hello");
    run(user, "suspend work").ok();
    run(user, "wait work --for suspended --timeout 1m").ok();
    run(user, "resume work").ok();
    assert_ne!(logs.until("] hello"), first);
    w.runs_attempt(2);
    t.finish("work", 1);
    logs.until("] bye");
    assert!(logs.0.wait().unwrap().success());
    assert_mentions(
        run(user, "describe work").ok(),
        &["\n  1 ", "Suspended", "\n  2 ", "Completed"],
    );
    assert_mentions(
        run(user, "suspend work").err,
        &["it has ended as Completed"],
    );
}

#[test]
fn the_exit_code_of_wait_tells_the_result() {
    let t = scenario();
    let user = &t.tenant();
    for (name, template) in [
        ("good", instant("1")),
        ("bad", script("1", "exit 3")),
        ("long", endless("1")),
    ] {
        t.submit(gang(name, 1, template).set("spec.restart.limit", 0));
    }
    let cases = [
        ("good --timeout 1m", 0),
        ("good --for running", 0),
        ("good --for failed", 1),
        ("good bad --timeout 1m", 1),
        ("bad --for failed --timeout 0s", 0),
        ("long --for running --timeout 1m", 0),
        ("long --timeout 1s", 124),
        ("long --timeout 0s", 124),
        ("-l no=such", 1),
    ];
    for (line, code) in cases {
        let ran = run(user, &format!("wait {line}"));
        assert_eq!(ran.code, code, "{line}: {ran:?}");
    }
}

#[test]
fn running_work_is_suspended_and_resumed_whatever_its_dialect() {
    let t = scenario();
    let user = &t.tenant();
    let all = [
        gang("native", 1, endless("1")),
        app_wrapper("mcad", [tracked(job("mcad", 1, endless("1")), "Complete")]),
        codeflare("flare", [pod("flare", endless("1"))]),
        kubeflow_spark("kubeflow"),
        crate::apache::application("apache"),
    ];
    let all = all.map(|manifest| t.submit(manifest));
    t.until_pods(5, is_running);
    assert_eq!(
        run(user, "suspend --all")
            .ok()
            .matches(" suspended\n")
            .count(),
        5
    );
    all.iter()
        .for_each(|w| drop(w.until(|record| record["state"] == "Suspended")));
    t.until_pods(0, is_live);
    assert_eq!(
        all.each_ref().map(|w| w.get()["spec"]["suspend"] == true),
        [true, false, true, true, false]
    );
    assert_mentions(run(user, "suspend mcad").ok(), &["is suspended already"]);
    all[4].set_spec("suspend: true");
    run(user, "resume --all").ok();
    t.until_pods(5, is_running);
    assert_mentions(run(user, "resume apache").ok(), &["is not suspended"]);
}

#[test]
fn it_is_a_kubectl_plugin_and_completes_in_a_shell() {
    let (t, folder) = (scenario(), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(
        env!("CARGO_BIN_EXE_muster"),
        folder.path().join("kubectl-muster"),
    )
    .unwrap();
    let mut kubectl = Command::new(&t.lab.cluster.kubectl);
    let path = format!(
        "{}:{}",
        folder.path().display(),
        std::env::var("PATH").unwrap()
    );
    let help = kubectl
        .args(["muster", "logs", "--help"])
        .env("PATH", path)
        .output()
        .unwrap();
    assert_mentions(
        String::from_utf8_lossy(&help.stdout),
        &["Usage: kubectl muster logs"],
    );

    let ask = "\nCOMP_WORDS=(muster sus); COMP_CWORD=1; _muster muster sus muster; echo $COMPREPLY";
    let script = folder.path().join("complete");
    std::fs::write(&script, t.muster(&["completion", "bash"], "").ok() + ask).unwrap();
    assert_eq!(
        Command::new("bash").arg(script).output().unwrap().stdout,
        b"suspend\n"
    );
}
