//! The dashboard in headless Chromium, on a real control plane. `tests/run` runs these if `chromium` is on the PATH.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a test fails, in its helpers too"
)]

#[path = "../operations/cable.rs"]
mod cable;
mod chromium;
#[path = "../harness/mod.rs"]
mod harness;

use std::sync::LazyLock;

use cable::Cable;
use chromium::Tab;
use harness::*;

static LAB: LazyLock<Lab> = LazyLock::new(|| Lab::new(Cluster::start(Nodes::Simulated, &[]), &[]));

const FOREIGN: &str = "elsewhere.test";

/// What is left of [`markup`] if it was taken for markup.
const PLANTED: &str = "[$('.planted'), window.ran]";

/// What the header says of the page's state.
const LINK: &str = "[...document.querySelectorAll('.link')].filter((e) => e.checkVisibility()).map((e) => e.innerText)";

fn markup(text: &str) -> String {
    format!("</div><img class=planted src=x onerror=window.ran=1>{text}")
}

fn start() -> (Scenario, Dashboard, Tab) {
    let t = LAB.shared();
    t.node("cpu: 4");
    let ui = Dashboard::start(&t.kubeconfig(None), 0, &["-n", &t.namespace]);
    (t, ui, Tab::start(&[FOREIGN]))
}

fn open_wrapper(t: &Scenario, ui: &Dashboard, tab: &Tab, name: &str) {
    tab.open(&ui.url(&format!("/work/{}/wrappers.muster.dev/{name}", t.namespace)));
    tab.until_live(name);
}

#[test]
#[ignore = "needs Chromium"]
fn changes_appear_without_a_reload_and_leave_the_reader_in_place() {
    let (t, ui, tab) = start();
    t.set_queue("state: Held");
    let train = t.submit(wrapper(
        "train",
        [job("workers", 2, endless("1")), config_map("settings")],
    ));
    train.waits("QueueClosed", &[]);
    open_wrapper(&t, &ui, &tab, "train");
    tab.until_shown("#why", "Why it waits");
    tab.run("window.mark = 1; getSelection().selectAllChildren($('h1'))");
    t.set_queue("state: Open");
    tab.until_shown(".title .badge", "Running");
    tab.until_shown("#item-workers", "hollow-");
    assert_eq!(
        tab.run("[window.mark, String(getSelection()), $('#why')]"),
        json!([1, "train", null])
    );

    tab.run("$('#item-workers').open = false; $('#events').scrollIntoView(); $('#item-workers summary').focus()");
    train.set_spec("suspend: true");
    tab.until_shown(".title .badge", "Suspended");
    let kept = "[$('#item-workers').open, document.activeElement == $('#item-workers summary')]";
    assert_eq!(tab.run(kept), json!([false, true]));
    train.delete();
    tab.until_shown("#gone", "has been deleted");

    for n in 0..30 {
        t.create(t.queued(gang(&format!("old-{n:02}"), 1, endless("1")).set("spec.suspend", true)));
    }
    tab.open(&ui.url("/work"));
    tab.until_live("/work");
    tab.until_shown(".tabs", "Suspended30");
    let place = "(row => [row.innerText, Math.round(row.getBoundingClientRect().top), scrollY > 0])(document.activeElement)";
    let before = tab.run(&format!("$('tbody tr:nth-child(20) a').focus(); {place}"));
    t.create(t.queued(gang("new", 1, endless("1"))));
    tab.until_shown("tbody tr", "Running");
    assert_eq!((tab.run(place), &before[2]), (before.clone(), &json!(true)));
    assert_eq!(tab.complaints.take(), [] as [Value; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn markup_in_names_messages_and_searches_stays_text() {
    let (t, ui, tab) = start();
    let is_text = || assert_eq!(tab.run(PLANTED), json!([null, null]));
    let talker = t.submit(gang("talker", 1, endless("1")));
    open_wrapper(&t, &ui, &tab, "talker");
    let event = json!({"involvedObject": {"namespace": t.namespace, "name": "talker", "kind": "Wrapper",
        "uid": talker.created.at("metadata.uid")}, "reason": markup("reason"), "message": markup("\r\n\ndata: event")});
    let event = event.set("metadata.name", "planted");
    t.api().must(
        "POST",
        &format!("/api/v1/namespaces/{}/events", t.namespace),
        &event,
    );
    tab.until_shown("#events", &markup("reason"));
    tab.until_shown("#events", "data: event");
    is_text();

    // The API server allows no markup in an object's name, but does in the queue that an annotation names.
    t.create(gang("lost", 1, endless("1")).set(
        "metadata.annotations",
        json!({"muster.dev/queue": markup("queue")}),
    ));
    open_wrapper(&t, &ui, &tab, "lost");
    tab.until_shown("main", &markup("queue"));
    is_text();
    tab.open(&ui.url("/work?q=%3Cimg+class%3Dplanted"));
    tab.until_live("/work");
    tab.until_shown("tbody", &markup("queue"));
    is_text();
    assert_eq!(tab.complaints.take(), [] as [Value; 0]);

    tab.open(&format!("http://{FOREIGN}:{}/work", ui.port));
    tab.until_shown("body", "answers only to localhost");
}

#[test]
#[ignore = "needs Chromium"]
fn the_keys_lead_from_the_overview_through_a_search_to_a_wrapper() {
    let (t, ui, tab) = start();
    for name in ["other", "job-a", "job-b"] {
        t.submit(gang(name, 1, endless("1"))).reaches("Running");
    }
    tab.open(&ui.url("/"));
    tab.until_live("/");
    tab.press("/");
    tab.until_live("/work");
    tab.until_shown(".pager", "of 3");
    ["j", "o", "b", "-"]
        .into_iter()
        .for_each(|key| tab.press(key));
    tab.until_shown(".pager", "of 2");
    assert_eq!(
        tab.run("[document.activeElement.value, location.search]"),
        json!(["job-", "?q=job-"])
    );

    let names = tab.run("Array.from(document.querySelectorAll('a.row'), (row) => row.innerText)");
    for (key, row) in [("ArrowDown", 0), ("j", 1), ("k", 0), ("ArrowDown", 1)] {
        tab.press(key);
        let focus =
            tab.run("[document.activeElement.innerText, getComputedStyle(document.activeElement).outlineStyle]");
        assert_eq!(focus, json!([names[row], "solid"]), "{key}");
    }
    tab.press("Enter");
    tab.until_shown("h1", names[1].as_str().unwrap());
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_says_when_the_dashboard_or_the_cluster_is_gone_and_catches_up() {
    let (t, ui, tab) = start();
    tab.open(&ui.url("/work"));
    tab.until_live("/work");
    let port = ui.port;
    drop(ui);
    tab.until_shown(".stopped", "The dashboard has stopped");

    t.create(t.queued(gang("meanwhile", 1, endless("1"))));
    let (cable, kubeconfig) = (Cable::default(), t.kubeconfig(None).with_extension("cable"));
    let direct = yaml(&std::fs::read_to_string(t.kubeconfig(None)).unwrap());
    std::fs::write(&kubeconfig, cable.plug(direct).to_string()).unwrap();
    let _ui = Dashboard::start(&kubeconfig, port, &["-n", &t.namespace]);
    tab.until_shown("tbody", "meanwhile");
    assert_eq!(tab.run("$('.stopped').checkVisibility()"), false);
    assert_eq!(tab.run(LINK), json!(["Live"]));

    cable.cut();
    tab.until_shown("#unreachable", "The cluster does not answer");
    assert_eq!(tab.run(LINK), json!(["Not live"]));
    tab.until_shown("tbody", "meanwhile");
}

#[test]
#[ignore = "needs Chromium"]
fn markup_in_a_log_stays_text() {
    let (t, ui, tab) = start();
    t.submit(gang(
        "talker",
        1,
        script("1", &format!("echo '{}'; tail -f /dev/null", markup("log"))),
    ));
    open_wrapper(&t, &ui, &tab, "talker");
    tab.until_shown(".log", &markup("log"));
    assert_eq!(tab.run(PLANTED), json!([null, null]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_whose_connection_goes_silent_is_not_live() {
    let (_t, ui, tab) = start();
    tab.open(&ui.url("/work"));
    tab.until_live("/work");
    ui.signal("STOP");
    tab.until_shown(".stopped", "cannot be reached");
    assert_eq!(tab.run(LINK), json!([]));
    ui.signal("CONT");
    tab.until_live("/work");
}

#[test]
#[ignore = "needs Chromium"]
fn a_deleted_wrapper_says_so_above_the_text_that_is_selected() {
    let (t, ui, tab) = start();
    let train = t.submit(gang("train", 1, endless("1")));
    open_wrapper(&t, &ui, &tab, "train");
    tab.until_shown(".title .badge", "Running");
    tab.run("getSelection().selectAllChildren($('#timeline h2'))");
    train.delete();
    tab.until_shown("#gone", "has been deleted");
    assert_eq!(
        tab.run("[$('#title').nextElementSibling.id, String(getSelection())]"),
        json!(["gone", "Timeline"])
    );
    assert_eq!(tab.run(LINK), json!(["Paused"]));
    tab.run("getSelection().removeAllRanges()");
    tab.until("$('#columns') == null");
    assert_eq!(tab.run(LINK), json!(["Live"]));
}

#[test]
#[ignore = "needs Chromium"]
fn long_names_fit_a_phone() {
    let (t, ui, tab) = start();
    let name = "w".repeat(60);
    let pod = pod(&"p".repeat(63), endless("1"));
    t.submit(wrapper(&name, [pod])).reaches("Running");
    tab.set_size(360, 700);
    open_wrapper(&t, &ui, &tab, &name);
    tab.until_shown("#logs select", "ppp");
    // A card clips what is too wide for it, and a table of pods scrolls.
    let too_wide = "[...document.querySelectorAll('html, .top, .card')].filter((e) => e.scrollWidth > e.clientWidth)";
    assert_eq!(
        tab.run(&format!("{too_wide}.map((e) => e.id || e.tagName)")),
        json!([])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn an_update_of_many_rows_costs_few_layouts() {
    const ROWS: u32 = 40;
    let (t, ui, tab) = start();
    for n in 0..ROWS {
        t.create(t.queued(gang(&format!("row-{n}"), 1, endless("1")).set("spec.suspend", true)));
    }
    tab.open(&ui.url("/work"));
    tab.until_live("/work");
    tab.until_shown(".tabs", &format!("Suspended{ROWS}"));
    // Each second changes the age in every row. An observer sees one batch of changes for each update.
    tab.run(
        "getSelection().selectAllChildren($('h1')); window.updates = 0; \
         new MutationObserver(() => updates++).observe($('tbody'), {subtree: true, characterData: true})",
    );
    let before = tab.layouts();
    tab.until("updates >= 3");
    let (layouts, updates) = (tab.layouts() - before, tab.run("updates").as_f64().unwrap());
    assert!(
        layouts <= 3.0 * updates,
        "{layouts} layouts for {updates} updates"
    );
}
