//! The controller's work follows what changes: none at rest, and no backlog from wrappers that are gone.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use super::{scenario, until_pending_reaches};
use crate::harness::*;

/// Longer than the controller puts off any lazy write.
const QUIET: Duration = Duration::from_secs(10);

/// The API server's own count of requests to write, which unlike a watch includes those that changed nothing.
fn writes(t: &Scenario) -> BTreeMap<String, String> {
    let metrics = t.api().text("GET", "/metrics", &Value::Null).unwrap();
    let has = |line: &str, label: &str, values: &[&str]| {
        values
            .iter()
            .any(|v| line.contains(&format!("{label}=\"{v}\"")))
    };
    let counted = metrics.lines().filter(|line| {
        line.starts_with("apiserver_request_total{")
            && has(line, "verb", &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
            // The API server renews a lease of its own.
            && !has(line, "resource", &["leases"])
    });
    counted
        .filter_map(|line| line.rsplit_once(' '))
        .map(|(key, count)| (key.to_owned(), count.to_owned()))
        .collect()
}

#[test]
fn a_settled_cluster_gets_no_writes() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let before = writes(&t);
    t.submit(gang("finished", 1, instant("1")))
        .reaches("Completed");
    t.submit(gang("running", 1, endless("1")).set("spec.timeouts.run", "1h"))
        .reaches("Running");
    t.submit(app_wrapper(
        "mcad",
        [tracked(job("mcad", 1, endless("1")), "Complete")],
    ))
    .reaches("Running");
    t.submit(gang("waiting", 1, endless("1")).set("spec.prioritySlope", 1))
        .waits("QueueMaxReached", &[]);
    t.until_queue(|status| status["running"] == 2 && status["pending"] == 1);

    let (mut last, mut since, mut written) = (writes(&t), Instant::now(), String::new());
    assert_ne!(last, before, "the metric does not show writes");
    t.lab.wait("the writes to stop", || {
        let now = writes(&t);
        if now != last {
            written = format!(
                "{:#?}",
                Vec::from_iter(now.keys().filter(|key| now.get(*key) != last.get(*key)))
            );
            (last, since) = (now, Instant::now());
        }
        if since.elapsed() > QUIET {
            Ok(())
        } else {
            Err(written.clone())
        }
    });
}

#[test]
fn why_answers_among_a_thousand_waiting_wrappers_and_one_starts_after_they_are_deleted() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let (api, path) = (t.api(), WRAPPER.path(&t.namespace));
    let manifests: Vec<_> = (0..1000)
        .map(|index| t.queued(gang(&format!("w{index}"), 2, endless("1"))))
        .collect();
    thread::scope(|scope| {
        for part in manifests.chunks(250) {
            scope.spawn(|| {
                part.iter()
                    .for_each(|manifest| drop(api.must("POST", &path, manifest)))
            });
        }
    });
    until_pending_reaches(&t, 1000);

    // Past a thousand, `why` reads only the work that competes.
    t.submit(gang("holder", 1, endless("1"))).reaches("Running");
    t.submit(gang("last", 1, endless("1")))
        .waits("QueueMaxReached", &[]);
    let answer = t.muster(&["why", "last", "-o", "json"], "");
    let waiting = &serde_json::from_str::<Value>(&answer.ok()).unwrap()["waiting"];
    assert_eq!(waiting["holders"][0]["name"], "holder");
    assert_eq!(waiting["placeInLine"], 1001);

    t.delete_all(WRAPPER).unwrap();
    // Not with `submit`, which would first wait for the controller to see the deletions.
    let fits = t.follow(api.must("POST", &path, &t.queued(gang("fits", 1, endless("1")))));
    until_pending_reaches(&t, 0);
    fits.reaches("Running");
    t.until_queue(|status| status["pending"] == 0 && status["running"] == 1);
}
