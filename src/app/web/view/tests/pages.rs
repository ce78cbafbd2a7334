//! Whole pages, of a cluster that is stale or only partly seen.

use muster_api::{Span, Time};
use muster_engine::Event;
use muster_workload::testing::raw;

use super::words;
use crate::app::api_error::ApiError;
use crate::app::report::Work;
use crate::app::report::controller_status::ControllerObserver;
use crate::app::web::detail::{Detail, PodRow, Target};
use crate::app::web::filter::Filter;
use crate::app::web::store::{DefaultQueue, Outage, Row, Store, WatchState};
use crate::app::web::view::{overview, work, wrapper};

const RUNNING: &str = "status: {state: Running, queue: root.default, request: {cpu: 1}, \
                       items: [{name: main, role: Task, state: Running, pods: {running: 1}}]}";
const DELETED: &str = "deletionTimestamp: '1970-01-01T00:01:00Z', finalizers: [foregroundDeletion]";

pub fn now() -> Time {
    Time::default() + Span::seconds(100)
}

pub fn example(name: &str, metadata: &str, status: &str) -> Work {
    Work::example(
        "wrapper",
        &format!("{{metadata: {{name: {name}, {metadata}}}, {status}}}"),
    )
}

pub fn store(queues: &[&str], all: &[Work]) -> Store {
    let mut store = Store::new([example("a", "", "spec: {}").names()].into_iter());
    for one in all {
        store.work[0]
            .1
            .apply(Event::Applied(one.object.clone()), |_| Some(Row::of(one)));
    }
    queues
        .iter()
        .for_each(|queue| store.queues.apply(Event::Applied(raw(queue)), Some));
    (store.work[0].1.reading, store.queues.reading) = (WatchState::Current, WatchState::Current);
    Store {
        default_queue: DefaultQueue::On,
        ..store
    }
}

fn detail(work: &Work) -> Detail {
    let target = Target {
        dialect: work.dialect.clone(),
        kind: work.kind(),
        namespace: "n".into(),
        name: "a".into(),
        log: String::new(),
    };
    let mut detail = Detail::new(target);
    detail
        .object
        .apply(Event::Applied(work.object.clone()), |_| Some(work.clone()));
    (detail.object.reading, detail.pods.reading) = (WatchState::Current, WatchState::Current);
    detail
}

fn every_page(store: &Store) -> [String; 3] {
    let one = detail(&example("a", "", RUNNING));
    [
        overview(store, now()),
        work(store, &Filter::default(), now()),
        wrapper(store, &one, now()),
    ]
    .map(words)
}

#[track_caller]
fn assert_has(page: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|part| page.contains(part)),
        "{parts:#?} in {page}"
    );
}

#[test]
fn every_page_begins_with_since_when_no_controller_runs() {
    let spec = "{holderIdentity: a, leaseDurationSeconds: 12, renewTime: '1970-01-01T00:00:10Z'}";
    let lease = raw(&format!(
        "{{metadata: {{namespace: system}}, spec: {spec}}}"
    ));
    let mut store = store(&[], &[example("a", "", RUNNING)]);
    store.controller = Some(ControllerObserver::default().look(Ok(&[lease]), &[], now()));
    for page in every_page(&store) {
        assert!(
            page.starts_with("No controller has run since 1970-01-01T00:00:10Z (90s ago)"),
            "{page}"
        );
    }
    store.controller = Some(ControllerObserver::default().look(
        Err(&ApiError {
            code: Some(403),
            message: "forbidden".into(),
        }),
        &[],
        now(),
    ));
    for page in every_page(&store) {
        assert!(
            !page.contains("No controller")
                && page.ends_with("is not known: its Lease cannot be read: forbidden")
        );
    }
}

#[test]
fn a_page_is_stale_from_an_outage_until_all_is_read_again() {
    let mut store = store(
        &["{metadata: {name: root.a}}"],
        &[example("a", "", RUNNING)],
    );
    for (code, advice) in [
        (Some(401), "Log in again"),
        (Some(503), "administrator"),
        (None, "your network"),
    ] {
        store.outage = Some(Outage {
            since: Time::default(),
            code,
            message: "its words".into(),
        });
        every_page(&store)
            .iter()
            .for_each(|page| assert_has(page, &["is stale", "100s ago", advice, "its words"]));
    }
    store.resume();
    assert_has(
        &every_page(&store)[0],
        &["Work may be stale", "Queues may be stale"],
    );
}

#[test]
fn a_pod_that_ended_long_ago_and_still_counts_as_running_shows_the_status_to_be_stale() {
    let page = |status: &str, ended: &str| {
        let mut detail = detail(&example("a", "", status));
        let state =
            format!("{{terminated: {{exitCode: 7, finishedAt: '1970-01-01T00:{ended}Z'}}}}");
        let status =
            format!("{{phase: Failed, containerStatuses: [{{name: main, state: {state}}}]}}");
        let pod = raw(&format!(
            "{{metadata: {{name: p}}, spec: {{containers: [{{name: main}}]}}, status: {status}}}"
        ));
        detail.pods.apply(Event::Applied(pod), PodRow::read);
        words(wrapper(&store(&[], &[]), &detail, now()))
    };
    assert_has(
        &page(RUNNING, "01:00"),
        &["Its status is stale. Pod p ended 40s ago"],
    );
    assert!(!page(RUNNING, "01:35").contains("stale"));
    assert!(
        !page(
            &RUNNING.replace("running: 1", "running: 1, failed: 1"),
            "01:00"
        )
        .contains("stale")
    );
}

#[test]
fn totals_from_one_namespace_are_marked_and_never_called_idle() {
    let mut store = store(&["{metadata: {name: root.a}, status: {running: 2}}"], &[]);
    assert_has(
        &every_page(&store)[0],
        &["root 2 0", "default 0 0 Idle, with no max"],
    );
    store.work[0].1.namespace = "n".into();
    let page = &every_page(&store)[0];
    assert_has(
        page,
        &[
            "root Partial ≥2 ≥0",
            " a 2 0",
            "default Partial ≥0 ≥0",
            "a partial total",
        ],
    );
    assert!(!page.contains("Idle"), "{page}");
}

#[test]
fn a_queue_without_limits_of_its_own_says_what_limits_it() {
    let queues = [
        "{metadata: {name: root.a}, spec: {max: {cpu: 0}}}",
        "{metadata: {name: root.a.b}, status: {pending: 1}}",
        "{metadata: {name: root.c}, spec: {state: Held}}",
        "{metadata: {name: root.c.d}}",
    ];
    let parts = [
        "b 0 1 root.a allows cpu 0",
        "c Held 0 0 Admits nothing: root.c is Held d Held 0 0 Admits nothing: root.c",
    ];
    assert_has(&every_page(&store(&queues, &[]))[0], &parts);
}

#[test]
fn the_tiles_and_the_queues_count_the_same_work() {
    let all = [
        example("a", "", "status: {state: Pending, queue: root.default}"),
        example("b", "", "status: {state: Pending, queue: root.missing}"),
        example("c", "", "status: {state: Requeuing, queue: root.default}"),
        example("d", "", RUNNING),
        example("e", DELETED, RUNNING),
    ];
    assert_has(
        &every_page(&store(&[], &all))[0],
        &["Waiting 2 Running 1 Requeuing 1", "Deleting 1", "root 1 2"],
    );
}

#[test]
fn a_wrapper_that_is_being_deleted_is_not_shown_as_running() {
    let one = example("a", DELETED, RUNNING);
    let store = store(&[], std::slice::from_ref(&one));
    assert_has(
        &every_page(&store)[1],
        &["Running 0", "Deleting root.default", "it is being deleted"],
    );
    let page = words(wrapper(&store, &detail(&one), now()));
    assert_has(&page, &["a Deleting for 40s it is being deleted"]);
    assert!(
        !page.contains("1 running") && !page.contains("main Running"),
        "{page}"
    );
}

#[test]
fn one_who_may_not_list_pods_is_not_told_that_there_are_no_logs() {
    let mut detail = detail(&example("a", "", RUNNING));
    assert_has(
        &words(wrapper(&store(&[], &[]), &detail, now())),
        &["No logs"],
    );
    detail.pods.reading = WatchState::Forbidden("forbidden".into());
    let page = words(wrapper(&store(&[], &[]), &detail, now()));
    assert!(
        page.contains("You may not list its pods") && !page.contains("No logs"),
        "{page}"
    );
}

#[test]
fn every_page_shows_flavors() {
    let queue = "{metadata: {name: root.ml}, \
        spec: {flavors: [{name: h100, guaranteed: {gpu: 4}, max: {gpu: 8}, lendingLimit: {gpu: 1}}, {name: spot}]}, \
        status: {usage: {gpu: 2}, flavors: [{name: h100, usage: {gpu: 2}}, {name: spot, outOfStockUntil: '1970-01-01T00:02:10Z'}]}}";
    let running = example(
        "a",
        "",
        "status: {state: Running, queue: root.ml, flavor: h100}",
    );
    let store = store(&[queue], std::slice::from_ref(&running));
    assert_has(
        &words(overview(&store, now())),
        &[
            "Flavor h100 gpu 2 of 8 (4 guaranteed ) lends at most 1",
            "Flavor spot Out of stock: tried last for 30s",
        ],
    );
    let later = words(overview(&store, now() + Span::seconds(30)));
    assert!(!later.contains("Out of stock"), "{later}");
    let search = Filter {
        search: "h100".into(),
        ..Filter::default()
    };
    for page in [
        work(&store, &search, now()),
        wrapper(&store, &detail(&running), now()),
    ] {
        assert_has(&words(page), &["root.ml Flavor h100"]);
    }
}
