//! An answer, for a terminal.

use muster_api::{PODS, Quantity, Reason, ResourceList, Resources, State, Time};

use super::holders::{Ending, Holder, OtherWork};
use super::waiting::{LimitCheck, Waiting};
use super::{Explanation, FailedPod, Holdup, Remedy};
use crate::app::report::text::{Cell, Tone, age, plain, safe, safe_lines, table, when};

fn amounts(list: &ResourceList) -> String {
    Resources::from(list).without(PODS).to_string()
}

fn request(list: &ResourceList) -> String {
    let amounts = Resources::from(list).without(PODS);
    match list.get(PODS) {
        None => amounts.to_string(),
        Some(pods) if !amounts.is_empty() => format!("{amounts}, pods {pods}"),
        Some(&Quantity::ONE) => "1 pod, with no resource requests".into(),
        Some(pods) => format!("{pods} pods, with no resource requests"),
    }
}

fn section(title: &str, body: &str) -> String {
    let lines = body.lines().map(|line| format!("\n  {line}"));
    if body.is_empty() {
        String::new()
    } else {
        Tone::Strong.paint(title) + &String::from_iter(lines)
    }
}

fn lines(all: impl Iterator<Item = String>) -> String {
    Vec::from_iter(all).join("\n")
}

/// With a last line for those that are left out.
fn listing(heads: &[&str], rows: impl Iterator<Item = Vec<Cell>>, total: usize) -> String {
    let head = heads
        .iter()
        .map(|head| (Tone::Faint, (*head).to_owned()))
        .collect();
    let rows = Vec::from_iter([head].into_iter().chain(rows));
    match (rows.len() - 1, total.saturating_sub(rows.len() - 1)) {
        (0, _) => String::new(),
        (_, 0) => table(&rows),
        (_, more) => format!("{}\nand {more} more", table(&rows)),
    }
}

fn limit_row(check: &LimitCheck) -> Vec<Cell> {
    let number =
        |amount: Option<Quantity>| plain(amount.map_or("-".into(), |amount| amount.to_string()));
    let short = if check.short.is_zero() {
        plain("-")
    } else {
        (Tone::Bad, check.short.to_string())
    };
    // Where usage is above the limit, that much is short beyond all that is asked for.
    let over = check.short.minus(check.asked);
    let free = if over.is_zero() {
        number(check.free)
    } else {
        plain(format!("-{over}"))
    };
    vec![
        plain(check.title()),
        plain(&check.resource),
        plain(check.asked),
        free,
        number(check.limit),
        short,
    ]
}

fn note(check: &LimitCheck) -> String {
    match &check.flavor {
        Some(flavor) => format!("in flavor {flavor}, {}", check.note),
        None => check.note.clone(),
    }
}

fn who(other: &OtherWork, last: String) -> Vec<Cell> {
    vec![
        plain(other.title()),
        plain(if other.queue.is_empty() {
            "-"
        } else {
            &other.queue
        }),
        plain(amounts(&other.resources)),
        plain(last),
    ]
}

fn ending(holder: &Holder, now: Time) -> String {
    match (holder.ends_by, holder.ends) {
        (Some(by), _) => when(by, now),
        (_, Ending::Now) => "it is stopping".into(),
        (_, Ending::Never) => "when it is deleted".into(),
        _ if holder.who.kind.is_empty() => "unknown".into(),
        _ => "unknown: no run timeout".into(),
    }
}

fn of_waiting(waiting: &Waiting, message: &str, now: Time) -> Vec<String> {
    let start = match waiting.estimated_start {
        _ if !waiting.never_fits.is_empty() => "never, as things stand".into(),
        _ if waiting.obstacle.is_some() => "unknown: it is not in line until that changes".into(),
        _ if waiting.fits_now => "now: all that it needs is free".into(),
        Some(start) => format!(
            "{}, if nothing new goes before it; sooner if others end early, later if they run late",
            when(start, now)
        ),
        None => "unknown: Muster can estimate it only from earlier runs or run timeouts of the work that it waits for".into(),
    };
    let place = |place| {
        if waiting.place_is_exact {
            format!("{place}")
        } else {
            crate::app::report::listing::place(place)
        }
    };
    let place = waiting
        .place_in_line
        .map(|number| format!(", place {} in line", place(number)))
        .unwrap_or_default();
    let mut facts = vec![
        vec![plain("Asks for:"), plain(request(&waiting.request))],
        vec![plain("Queue:"), plain(format!("{}{place}", waiting.queue))],
        vec![plain("Starts:"), plain(start)],
    ];
    facts.extend(
        waiting
            .held_back
            .iter()
            .filter(|words| *words != message)
            .map(|words| vec![plain("Held back:"), plain(words)]),
    );
    facts.extend(
        waiting
            .passed_over
            .iter()
            .map(|words| vec![plain("Passed over:"), plain(words)]),
    );
    let limits = listing(
        &["LIMIT", "OF", "ASKED", "FREE", "MAX", "SHORT"],
        waiting
            .limits
            .iter()
            .filter(|check| !check.is_unstated_amount())
            .map(limit_row),
        0,
    );
    let never_fits = waiting
        .never_fits
        .iter()
        .filter(|words| !message.contains(*words));
    let is_told = |note: &str| {
        message.contains(note) || waiting.never_fits.iter().any(|words| words.contains(note))
    };
    let notes = waiting
        .limits
        .iter()
        .filter(|check| !check.note.is_empty() && !is_told(&check.note));
    let ahead = waiting
        .ahead
        .iter()
        .map(|one| who(&one.who, one.reason.to_string()));
    let holders = waiting
        .holders
        .iter()
        .map(|one| who(&one.who, ending(one, now)));
    vec![
        table(&facts),
        section(
            "It can never fit",
            &lines(never_fits.map(|words| safe(words))),
        ),
        section(
            "Limits",
            &lines(
                [limits]
                    .into_iter()
                    .chain(notes.map(|check| Tone::Faint.paint(&note(check)))),
            ),
        ),
        section(
            "Ahead of it",
            &listing(
                &["NAME", "QUEUE", "ASKS FOR", "REASON"],
                ahead,
                waiting.ahead_count,
            ),
        ),
        section(
            "Holding the room",
            &listing(
                &["NAME", "QUEUE", "HOLDS", "ENDS"],
                holders,
                waiting.holder_count,
            ),
        ),
    ]
}

fn sentence(cause: &FailedPod) -> String {
    let container = cause
        .container
        .as_ref()
        .map_or("it".into(), |name| format!("container {name}"));
    let end = cause.exit_code.map_or("it failed".into(), |code| {
        format!("{container} exited with code {code}")
    });
    let reason = if cause.reason.is_empty() {
        String::new()
    } else {
        format!(" ({})", cause.reason)
    };
    let gone = if cause.gone { "; the pod is gone" } else { "" };
    safe(&format!(
        "pod {} of {}: {end}{reason} at {}{gone}",
        cause.pod, cause.item, cause.at
    ))
}

fn of_failures(failures: &[FailedPod], is_active: bool) -> Vec<String> {
    let [first, later @ ..] = failures else {
        return Vec::new();
    };
    let command = first
        .log_command
        .iter()
        .map(|command| format!("$ {}", safe(command)));
    let log = first
        .log
        .iter()
        .map(|line| format!("| {}", safe_lines(line)));
    vec![
        section(
            if is_active {
                "First failed pod of this attempt, which goes on"
            } else {
                "First cause"
            },
            &format!("{}\n{}", sentence(first), safe_lines(&first.message)),
        ),
        section("Its log", &lines(log.chain(command))),
        section("Failed after it", &lines(later.iter().map(sentence))),
    ]
}

pub fn of_remedies(remedies: &[Remedy]) -> String {
    let entries = remedies.iter().map(|remedy| {
        let command = remedy
            .command
            .as_ref()
            .map(|command| format!("\n  {}", Tone::Busy.paint(&format!("$ {command}"))));
        format!("- {}{}", safe(&remedy.text), command.unwrap_or_default())
    });
    section("What you can do", &lines(entries))
}

impl Explanation {
    /// The controller's message, without the details of a pod's trouble if "Waiting on" quotes them.
    fn short_message(&self) -> &str {
        let without = |one: &Holdup| {
            let rest = self
                .message
                .strip_suffix(&one.message)?
                .strip_suffix(": ")?;
            rest.ends_with(&one.reason).then_some(rest)
        };
        self.holdups
            .iter()
            .find_map(without)
            .unwrap_or(&self.message)
    }

    /// Text for a terminal: coloured, with control characters escaped. `unseen` is left to standard error.
    pub fn text(&self) -> String {
        let title = Tone::Strong.paint(&format!("{} {}/{}", self.kind, self.namespace, self.name));
        let state = self.state.map(|state| {
            if self.deleting {
                return format!(" has been Deleting for {}", age(self.at - self.since));
            }
            let (word, reason) = (format!("{state:?}"), self.reason.to_string());
            let reason = if reason == word {
                String::new()
            } else {
                format!(" ({reason})")
            };
            format!(
                " has been {} for {}{reason}",
                Tone::of(state).paint(&word),
                age(self.at - self.since)
            )
        });
        let mut parts = vec![format!(
            "{title}{}\n{}",
            state.unwrap_or_default(),
            safe_lines(self.short_message())
        )];
        parts.extend(
            self.waiting
                .iter()
                .flat_map(|waiting| of_waiting(waiting, &self.message, self.at)),
        );
        parts.extend(of_failures(
            &self.failures,
            self.state.is_some_and(State::is_active),
        ));
        let holdups = self.holdups.iter().map(|one| {
            if one.is_of_next_attempt() {
                safe(&one.message)
            } else {
                safe(&format!("{}: {}: {}", one.what, one.reason, one.message))
            }
        });
        parts.push(section("Waiting on", &lines(holdups)));
        let is_up =
            self.state == Some(State::Running) && self.reason == Reason::PodsUp && !self.deleting;
        if self.holdups.is_empty() && is_up && self.unseen.is_empty() {
            parts.push("Nothing holds it up.".into());
        }
        let earlier = self.earlier_attempts.iter().map(|one| {
            let (past, of) = (
                &one.attempt,
                one.item
                    .as_ref()
                    .map(|item| format!(" of {item}"))
                    .unwrap_or_default(),
            );
            let (ended, ran) = (
                format!("{} ago", age(self.at - past.ended_at)),
                age(past.ended_at - past.admitted_at),
            );
            vec![
                plain(format!("{}{of}", past.attempt)),
                plain(ended),
                plain(ran),
                plain(past.reason),
                plain(&past.message),
            ]
        });
        parts.push(section(
            "Earlier attempts",
            &listing(
                &["ATTEMPT", "ENDED", "RAN", "REASON", "MESSAGE"],
                earlier,
                0,
            ),
        ));
        parts.push(of_remedies(&self.remedies));
        Vec::from_iter(
            parts
                .iter()
                .map(|part| part.trim_end())
                .filter(|part| !part.is_empty()),
        )
        .join("\n\n")
    }
}
