mod pages;
mod plan;

use maud::Markup;
use muster_api::Quantity;
use proptest::prelude::*;

use super::amounts::{Caveats, amount, exact, meter};
use super::parts::count;
use super::why::{place_in_line, shortfall};
use super::wrapper::link;
use crate::app::report::queues::ResourceUsage;

/// Its text, with one space for each run of tags and spaces.
fn words(markup: Markup) -> String {
    let parts = markup
        .0
        .split('<')
        .map(|part| part.split_once('>').map_or(part, |(_, text)| text));
    Vec::from_iter(parts.flat_map(str::split_whitespace)).join(" ")
}

fn gauge(resource: &str, used: &str, guaranteed: Option<&str>, max: Option<&str>) -> Markup {
    let (used, guaranteed, max) = (quantity(used), guaranteed.map(quantity), max.map(quantity));
    let borrowed = guaranteed
        .map(|own| used.minus(own))
        .filter(|more| !more.is_zero());
    meter(
        &ResourceUsage {
            resource: resource.into(),
            used,
            guaranteed,
            max,
            borrowed,
            ..ResourceUsage::default()
        },
        Caveats::default(),
    )
}

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn only_http_and_https_become_links() {
    for address in ["http://spark.example.com/pi", "HTTPS://spark.example.com"] {
        assert!(link(address).0.contains(&format!("href=\"{address}\"")));
    }
    for address in [
        "javascript:alert(1)//http://",
        " http://a",
        "data:text/html,a",
        "//a.example",
        "10.0.0.1:4040",
    ] {
        assert_eq!(link(address).0, address);
    }
    assert!(
        link("http://a/\" onclick=\"b")
            .0
            .contains("href=\"http://a/&quot; onclick=&quot;b\"")
    );
}

#[test]
fn numbers_are_written_for_reading() {
    let written = [
        ("cpu", "1500m"),
        ("cpu", "2048"),
        ("memory", "16331236Ki"),
        ("requests.memory", "512Mi"),
    ];
    assert_eq!(
        written.map(|(name, text)| amount(name, quantity(text))),
        ["1.5", "2048", "≈15.6Gi", "512Mi"]
    );
    assert_eq!(
        [999, 20_005, 1_000_000].map(count),
        ["999", "20,005", "1,000,000"]
    );
}

#[test]
fn a_bar_shows_what_is_borrowed_and_stays_within_its_track() {
    let bars = |used, guaranteed: Option<&str>, max: Option<&str>| {
        let html = gauge("cpu", used, guaranteed, max).0;
        let bar = |rect: &str| {
            Vec::from_iter([1, 5].map(|index| rect.split('"').nth(index).unwrap())).join(" ")
        };
        Vec::from_iter(html.split("<rect").skip(2).map(bar))
    };
    assert_eq!(
        bars("6", Some("4"), Some("8")),
        ["waiting 75.0%", "running 50.0%"]
    );
    assert_eq!(bars("9", None, Some("8")), ["failed 100.0%"]);
    assert_eq!(bars("0", None, Some("0")), ["running 0.0%"]);
    assert_eq!(bars("3", None, None), [""; 0]);
}

#[test]
fn what_is_asked_free_and_short_adds_up() {
    let row = |name, asked, free, short| {
        words(shortfall(
            name,
            quantity(asked),
            Some(quantity(free)),
            quantity(short),
        ))
    };
    assert_eq!(row("memory", "5130Mi", "5Gi", "10Mi"), "5130Mi 5120Mi 10Mi");
    assert_eq!(row("memory", "8G", "5G", "3G"), "8G 5G 3G");
    assert_eq!(row("cpu", "1001m", "1", "1m"), "1.001 1 0.001");
    assert_eq!(row("cpu", "2", "0", "5"), "2 −3 over its limit 5");
    assert_eq!(amount("memory", quantity("5130Mi")), "5130Mi");
}

#[test]
fn a_meter_gives_what_is_borrowed_and_rounds_no_difference_away() {
    assert_eq!(
        words(gauge("cpu", "6", Some("4"), Some("8"))),
        "cpu 6 of 8 (4 guaranteed ) 2 borrowed"
    );
    assert_eq!(
        words(gauge("memory", "204790Mi", None, Some("200Gi"))),
        "memory 204790Mi of 204800Mi"
    );
    assert_eq!(
        words(gauge("memory", "104790Mi", None, Some("200Gi"))),
        "memory ≈102.3Gi of 200Gi"
    );
    assert_eq!(
        words(gauge("memory", "104790Mi", Some("100Gi"), None)),
        "memory 104790Mi , no max (102400Mi guaranteed ) 2390Mi borrowed"
    );
}

#[test]
fn a_place_in_line_that_may_be_rounded_says_so() {
    assert_eq!(
        words(place_in_line(20, false)),
        "It is number 20 or earlier in its queue."
    );
    assert_eq!(
        words(place_in_line(20, true)),
        "It is number 20 in its queue."
    );
    assert_eq!(
        words(place_in_line(10, false)),
        "It is number 10 in its queue."
    );
}

proptest! {
    #![proptest_config(muster_api::testing::seeded(512))]

    #[test]
    fn an_amount_reads_back_as_itself_unless_it_is_marked(units in 0u128..1 << 22, shift in 0u32..32, more in 0u128..9) {
        let all = [units << shift, more << shift].map(|bytes| Quantity::from_milli(bytes * 1000));
        prop_assert_eq!(all.map(exact("memory", &all)).map(|text| quantity(&text)), all);
        let short = amount("memory", all[0]);
        prop_assert!(short.starts_with('≈') || quantity(&short) == all[0], "{}", short);
    }
}
