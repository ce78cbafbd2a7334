//! Text for a terminal. Whatever comes from the cluster passes through `safe` or `safe_lines` on its way there.

use anstyle::{AnsiColor, Style};
use muster_api::{Span, State, Time};

/// Controls, and the marks that make a terminal show text in another order.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// With lines and tabs kept, and all other controls spelt out, such as `\u{1b}`.
pub fn safe_lines(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_unsafe(c) && c != '\n' && c != '\t' {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Like `safe_lines`, on one line.
pub fn safe(text: &str) -> String {
    safe_lines(text).replace(['\n', '\t'], " ")
}

/// In at most two units, as kubectl's AGE: `45s`, `3m20s`, `25m`, `4h10m`, `30h`, `3d2h`.
pub fn age(span: Span) -> String {
    let seconds = span.as_millis() / 1000;
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86400);
    let two = |big, unit, small, small_unit| match small {
        0 => format!("{big}{unit}"),
        _ => format!("{big}{unit}{small}{small_unit}"),
    };
    match () {
        () if seconds < 120 => format!("{seconds}s"),
        () if minutes < 10 => two(minutes, 'm', seconds % 60, 's'),
        () if minutes < 180 => format!("{minutes}m"),
        () if hours < 8 => two(hours, 'h', minutes % 60, 'm'),
        () if hours < 48 => format!("{hours}h"),
        () if days < 8 => two(days, 'd', hours % 24, 'h'),
        () => format!("{days}d"),
    }
}

/// Whether a resource is counted in bytes.
pub fn is_bytes(resource: &str) -> bool {
    ["memory", "storage", "hugepages"]
        .iter()
        .any(|word| resource.contains(word))
}

/// A time ahead, such as `in 3m (2026-01-01T00:03:00Z)`.
pub fn when(time: Time, now: Time) -> String {
    if time <= now {
        return "any moment now".into();
    }
    // In whole hours, a timeout of 12h that has just begun would end "in 11h".
    let minutes = (time - now).as_millis() / 60_000;
    let wait = match (minutes / 60, minutes % 60) {
        (hours @ 8..48, minutes @ 1..) => format!("{hours}h{minutes}m"),
        _ => age(time - now),
    };
    format!("in {wait} ({})", time.whole_seconds())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Warning,
    Bad,
}

impl Tone {
    pub fn of(state: State) -> Self {
        match state {
            State::Pending | State::Requeuing => Self::Warning,
            State::Starting | State::Running | State::RunningHoldCompletion => Self::Busy,
            State::Suspended => Self::Faint,
            State::Completed => Self::Good,
            State::Failed => Self::Bad,
        }
    }

    /// The text made `safe`, in colour. `cli::output::show` drops the colour where it is not wanted.
    pub fn paint(self, text: &str) -> String {
        let style = match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Busy => AnsiColor::Cyan.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        };
        format!("{style}{}{style:#}", safe(text))
    }
}

pub type Cell = (Tone, String);

pub fn plain(text: impl ToString) -> Cell {
    (Tone::Plain, text.to_string())
}

/// Columns as kubectl sets them. They only grow, so rows that are printed later line up with earlier ones.
#[derive(Default)]
pub struct Columns(Vec<usize>);

impl Columns {
    /// One line for each row. Cells are made `safe`.
    pub fn lines(&mut self, rows: &[Vec<Cell>]) -> Vec<String> {
        let width = |text: &str| safe(text).chars().count();
        for row in rows {
            self.0.resize(self.0.len().max(row.len()), 0);
            self.0
                .iter_mut()
                .zip(row)
                .for_each(|(widest, (_, text))| *widest = width(text).max(*widest));
        }
        let line = |row: &Vec<Cell>| {
            let used = row
                .iter()
                .rposition(|(_, text)| !text.is_empty())
                .map_or(0, |last| last + 1);
            let cells = row[..used].iter().zip(&self.0).enumerate().map(
                |(index, ((tone, text), widest))| {
                    tone.paint(text)
                        + &" ".repeat(if index + 1 < used {
                            widest - width(text) + 3
                        } else {
                            0
                        })
                },
            );
            cells.collect()
        };
        rows.iter().map(line).collect()
    }
}

pub fn table(rows: &[Vec<Cell>]) -> String {
    Columns::default().lines(rows).join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn controls_are_spelt_out() {
        assert_eq!(
            safe_lines("a\x1b[2Jb\r\n\tç\r\u{9b}\u{202e}"),
            "a\\u{1b}[2Jb\n\tç\\r\\u{9b}\\u{202e}"
        );
        assert_eq!(safe("a\nb"), "a b");
    }

    #[test]
    fn ages_get_coarser_as_they_grow() {
        let ages = [0, 119, 200, 300, 1510, 15_000, 108_000, 266_400, 900_000]
            .map(|s| age(Span::seconds(s)));
        assert_eq!(
            ages,
            [
                "0s", "119s", "3m20s", "5m", "25m", "4h10m", "30h", "3d2h", "10d"
            ]
        );
    }

    #[test]
    fn a_wait_of_many_hours_keeps_its_minutes() {
        let now = Time::default();
        let wait = |seconds| when(now + Span::seconds(seconds), now);
        assert!(wait(43_199).starts_with("in 11h59m ("), "{}", wait(43_199));
        assert!(wait(43_200).starts_with("in 12h ("), "{}", wait(43_200));
    }

    #[test]
    fn later_rows_line_up_with_earlier_ones() {
        let mut columns = Columns::default();
        assert_eq!(
            columns.lines(&[vec![plain("long"), plain("a"), plain("")]]),
            ["long   a"]
        );
        assert_eq!(columns.lines(&[vec![plain("é"), plain("b")]]), ["é      b"]);
    }

    proptest! {
        #![proptest_config(muster_api::testing::seeded(256))]

        #[test]
        fn no_control_survives(text in "[\\x00-\\xa0]{0,40}") {
            prop_assert!(!safe(&text).contains(char::is_control));
        }
    }
}
