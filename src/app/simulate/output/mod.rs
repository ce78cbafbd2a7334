//! Reports as text, as JSON and as a picture.

mod chart;
mod series;
mod table;
mod timeline;

use serde_json::json;
pub use table::table;
pub use timeline::timeline;

use super::report::Report;
use super::scenario::Scenario;

pub fn json(scenario: &Scenario, reports: &[Report]) -> String {
    let whole = json!({
        "nodes": scenario.nodes.len(),
        "capacity": scenario.capacity().to_list(),
        "skipped": scenario.skipped,
        "warnings": scenario.warnings,
        "replays": reports,
    });
    format!("{whole:#}\n")
}

/// In its two largest units, rounded down.
fn brief(seconds: f64) -> String {
    let seconds = seconds as u64;
    let units = [(86_400, "d"), (3600, "h"), (60, "m"), (1, "s")];
    let Some(first) = units.iter().position(|(size, _)| seconds >= *size) else {
        return "0s".into();
    };
    let (size, unit) = units[first];
    match units
        .get(first + 1)
        .map(|(small, unit)| (seconds % size / small, unit))
    {
        Some((rest, small_unit)) if rest > 0 => {
            format!("{}{unit}{rest}{small_unit}", seconds / size)
        }
        _ => format!("{}{unit}", seconds / size),
    }
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Names come from files, and neither a terminal nor XML can take every character.
fn printable(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'),
        "\u{fffd}",
    )
}
