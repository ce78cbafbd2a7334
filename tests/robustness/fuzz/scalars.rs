//! The parsers of single values.

use muster_api::{Quantity, Span, Time};
use muster_dialects::schedule::Timetable;
use muster_dialects::spark::{Bare, size_in_bytes};
use muster_workload::item::Path;
use serde_json::json;

use super::text::{damaged, word};
use super::{one_of, run};

/// A refusal may quote the input, but not all of a long one.
fn run_on(
    cases: u64,
    sound: impl Fn(&mut fastrand::Rng) -> &'static str + Sync,
    target: impl Fn(&str) -> Result<(), String> + Sync,
) {
    let make = |rng: &mut fastrand::Rng| {
        let sound = sound(rng);
        damaged(rng, sound)
    };
    run(cases, make, |text| {
        target(text).inspect_err(|refusal| assert!(refusal.len() < 1024, "a long refusal"))
    });
}

/// In thousandths, by another way than the parser's.
fn roughly(text: &str) -> f64 {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
        .into_iter()
        .zip(1..)
        .map(|(unit, n)| (unit, 1024f64.powi(n)));
    let decimal = ["n", "u", "m", " ", "k", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip(-3..);
    let mut units = binary.chain(decimal.map(|(unit, n)| (unit, 1000f64.powi(n))));
    let scaled = units.find_map(|(unit, factor)| Some((text.strip_suffix(unit)?, factor)));
    let (number, factor) = scaled.unwrap_or((text, 1.0));
    (number.parse::<f64>().unwrap() * factor).min(i64::MAX as f64) * 1000.0
}

#[test]
fn a_quantity_has_the_value_that_floats_give_and_reads_back() {
    let sound = "1 500m 1.5Gi 12e3 12E-2 +.5 100n 7Ei 9223372036854775807 0.000001M";
    run_on(
        5000,
        |rng| word(rng, sound),
        |text| {
            let quantity = text
                .parse::<Quantity>()
                .map_err(|cause| cause.to_string())?;
            let (exact, rough) = (quantity.milli() as f64, roughly(text.trim()));
            assert!(
                exact >= rough * (1.0 - 1e-12) && exact <= rough * (1.0 + 1e-12) + 1.0,
                "another value"
            );
            assert_eq!(quantity.to_string().parse(), Ok(quantity));
            Ok(())
        },
    );
}

#[test]
fn a_spark_size_is_its_number_times_a_power_of_1024_and_fits_a_long() {
    run_on(
        5000,
        |rng| word(rng, "1g 1536m 2GiB 1024 8191p 7b 512kb 3T"),
        |text| {
            let bytes = size_in_bytes(text, Bare::Mebibytes).ok_or("not a size")?;
            let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
            let power = "bkmgtp"
                .find(unit.chars().next().unwrap_or('m').to_ascii_lowercase())
                .unwrap();
            assert_eq!(
                u128::from(bytes),
                number.parse::<u128>().unwrap() * 1024u128.pow(power as u32)
            );
            assert!(i64::try_from(bytes).is_ok());
            Ok(())
        },
    );
}

#[test]
fn a_path_reads_back_and_finds_the_same_to_read_as_to_write() {
    let object = json!({"a": [{"b": [[1, 2]]}], "spec": {"template": {}}});
    run_on(
        5000,
        |rng| word(rng, ". a[0].b[0][1] .spec.template a[0]"),
        |text| {
            let path = text.parse::<Path>().map_err(|cause| cause.to_string())?;
            assert_eq!(path.to_string().parse().ok().as_ref(), Some(&path));
            assert_eq!(
                *path.get(&object),
                path.get_mut(&mut object.clone())
                    .cloned()
                    .unwrap_or_default()
            );
            Ok(())
        },
    );
}

#[test]
fn a_duration_is_never_negative_and_reads_back() {
    run_on(
        5000,
        |rng| {
            word(
                rng,
                "90s 1h30m 2d 1.5h 500ms 1d2h3m4s5ms PT1H 1w 175307616h 7304484d1h",
            )
        },
        |text| {
            let span = text.parse::<Span>().map_err(|cause| cause.to_string())?;
            assert!(span >= Span::ZERO);
            assert_eq!(span.to_string().parse(), Ok(span));
            Ok(())
        },
    );
}

#[test]
fn a_time_reads_back() {
    let sound = "2026-01-01T00:00:00Z 2026-03-29T02:30:00.123456+02:00 9999-12-30T22:00:00Z -009999-01-02T01:59:59Z";
    run_on(
        5000,
        |rng| word(rng, sound),
        |text| {
            let time = Time::try_from(text.to_owned()).map_err(|cause| cause.to_string())?;
            assert_eq!(Time::try_from(time.to_string()).ok(), Some(time));
            Ok(())
        },
    );
}

#[test]
fn a_timetable_only_moves_forward() {
    let sound = [
        "*/5 * * * *",
        "0 0 29 2 *",
        "15 2,14 1-7 JAN-MAR MON",
        "0 0 L * 5#2",
        "@daily",
        "@every 1h30m",
        "CRON_TZ=Europe/Paris 30 2 * * *",
        "TZ=America/New_York */20 1 * * *",
    ];
    // Just before Paris skips an hour, and within both passes of the hour that New York repeats.
    let starts = [
        "2026-03-29T00:59:59.5Z",
        "2026-11-01T05:30:00Z",
        "2026-11-01T06:10:00Z",
    ];
    run_on(
        1000,
        |rng| one_of(rng, &sound),
        |text| {
            let timetable = Timetable::new(text, "").map_err(|cause| cause.to_string())?;
            for start in starts.map(|start| Time::try_from(start.to_owned()).unwrap()) {
                let next = timetable.after(start).map_err(|cause| cause.to_string())?;
                assert!(next > start && next == next.whole_seconds(), "it goes back");
            }
            Ok(())
        },
    );
}
