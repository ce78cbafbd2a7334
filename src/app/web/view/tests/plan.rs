//! The pages of the plan and of usage.

use muster_engine::Event;
use muster_workload::testing::raw;

use super::pages::{example, now, store};
use super::words;
use crate::app::report::usage::read;
use crate::app::web::filter::Filter;
use crate::app::web::store::WatchState;
use crate::app::web::view::{plan, usage};

#[test]
fn the_plan_has_running_work_by_its_end_and_then_what_is_reserved_and_expected() {
    let all = [
        ("open", "state: Running, admittedAt: '1970-01-01T00:01:00Z'"),
        (
            "late",
            "state: Running, admittedAt: '1970-01-01T00:00:00Z', expectedRun: 80s, user: ana",
        ),
        (
            "next",
            "state: Pending, estimatedStart: '1970-01-01T00:02:00Z'",
        ),
        (
            "big",
            "state: Pending, reservedAt: '1970-01-01T00:00:00Z', estimatedStart: '1970-01-01T00:02:40Z', expectedRun: 1m",
        ),
        ("far", "state: Pending"),
        ("done", "state: Completed"),
    ];
    let all = all.map(|(name, status)| {
        example(
            name,
            "namespace: ns",
            &format!("status: {{queue: root.a, {status}}}"),
        )
    });
    let page = |query| plan(&store(&[], &all), &Filter::read(query), now());
    let rows = "now +60s +2m \
        late root.a · ana Runs, ends in 60s \
        open root.a · namespace:ns Runs, end unknown \
        big root.a · namespace:ns Reserved, starts in 60s \
        next root.a · namespace:ns Waits, starts in 20s Times";
    assert!(words(page("")).contains(rows), "{}", words(page("")));
    assert!(
        page("")
            .0
            .contains(r#"class="waiting ahead" x="50.0%" y="5" width="25.0%""#)
    );
    assert!(words(page("user=ana")).contains("ends in 60s Times"));
    assert!(words(page("queue=root.b")).contains("Nothing is planned"));
}

#[test]
fn usage_is_plotted_for_a_device_first_and_says_when_it_may_not_be_read() {
    let total = |user, hours| {
        format!(
            "{{day: '1970-01-01T00:00:00Z', queue: root.a, user: '{user}', hours: {{cpu: 1, a.b/gpu: {hours}}}, lost: {{a.b/gpu: 1}}}}"
        )
    };
    let record = format!(
        "{{metadata: {{name: current}}, spec: {{totals: [{}, {}]}}}}",
        total("ana", 2),
        total("<b>", 6)
    );
    let mut store = store(&[], &[]);
    store
        .usage
        .apply(Event::Applied(raw(&record)), |object| read(&object).ok());
    let page =
        |store: &_, query, resource| words(usage(store, &Filter::read(query), resource, now()));
    for (query, resource, part) in [
        ("", "", "1970-01-01: 8.0 hours, 2.0 lost"),
        ("", "", "&lt;b&gt; 6.0 75.0% 1.0 ana 2.0 25.0% 1.0"),
        ("user=ana", "cpu", "1970-01-01: 1.0 hours, 0 lost"),
        ("queue=root.b", "", "No usage"),
    ] {
        let text = page(&store, query, resource);
        assert!(text.contains(part), "{text}");
    }
    store.usage = Default::default();
    store.usage.reading = WatchState::Forbidden("no".into());
    assert!(page(&store, "", "").contains("Showing usage needs a cluster-wide read"));
}
