//! The rows of `muster list`.

use muster_api::{State, Time, WrapperStatus};

use super::Work;
use super::queues::is_within;
use super::text::{Cell, Tone, age, plain};

/// The controller stores exact places up to this one, as the schema of `placeInLine` says.
pub const EXACT_PLACES: u32 = 10;

#[derive(Clone, Copy)]
pub struct Layout {
    pub namespaces: bool,
    pub wide: bool,
}

/// Such as `cpu 2, pods 2`.
pub fn request(record: &WrapperStatus) -> String {
    let amounts = serde_json::to_value(&record.request).unwrap_or_default();
    let one = |(name, amount): (&String, &serde_json::Value)| {
        format!("{name} {}", amount.to_string().trim_matches('"'))
    };
    Vec::from_iter(amounts.as_object().into_iter().flatten().map(one)).join(", ")
}

/// A record's position in its queue, such as `7` or `≤20`. Beyond the first places, the controller rounds it up.
pub fn place(place: u32) -> String {
    format!("{}{place}", if place > EXACT_PLACES { "≤" } else { "" })
}

impl Layout {
    fn cut(self, mut cells: Vec<Cell>) -> Vec<Cell> {
        cells.truncate(if self.wide { cells.len() } else { 8 });
        cells.split_off(usize::from(!self.namespaces))
    }

    pub fn head(self) -> Vec<Cell> {
        let names = "NAMESPACE NAME KIND STATE REASON QUEUE PODS AGE ATTEMPT PLACE FLAVOR USER REQUEST MESSAGE";
        self.cut(names.split(' ').map(plain).collect())
    }

    pub fn row(self, work: &Work, now: Time, is_gone: bool) -> Vec<Cell> {
        let (meta, summary, record) = (&work.object.meta, work.summary(), work.record.as_ref());
        let or_dash = |text: Option<String>| {
            plain(text.filter(|text| !text.is_empty()).unwrap_or("-".into()))
        };
        let running: u64 = work
            .items()
            .iter()
            .map(|item| u64::from(item.pods.running))
            .sum();
        let (state, current) = (
            summary.word(),
            record.filter(|_| !is_gone && !summary.is_deleting),
        );
        self.cut(vec![
            plain(&meta.namespace),
            plain(work.name()),
            plain(work.kind().name),
            if is_gone {
                (Tone::Faint, "Deleted".into())
            } else {
                (summary.tone(), state.clone())
            },
            or_dash(Some(summary.reason).filter(|reason| *reason != state && !is_gone)),
            or_dash(Some(summary.queue)),
            or_dash(
                current
                    .filter(|record| record.state.is_active())
                    .map(|_| running.to_string()),
            ),
            or_dash(work.created().map(|created| age(now - created))),
            or_dash(record.map(|record| record.attempt.to_string())),
            or_dash(current.and_then(|record| record.place_in_line).map(place)),
            or_dash(work.flavor().map(Into::into)),
            or_dash(work.submitter().map(Into::into)),
            or_dash(record.map(request)),
            plain(summary.message),
        ])
    }
}

impl Work {
    /// An empty `states` matches all work, and nothing else matches work that is being deleted. `queue` includes the
    /// queues below it, and may leave out `root.`.
    pub fn matches(&self, states: &[State], queue: Option<&str>) -> bool {
        let summary = self.summary();
        (states.is_empty() || !summary.is_deleting && states.contains(&summary.state))
            && queue.is_none_or(|name| is_within(&summary.queue, name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(work: &Work) -> String {
        let cells = Layout {
            namespaces: false,
            wide: true,
        }
        .row(work, Time::default(), false);
        Vec::from_iter(cells.into_iter().map(|(_, text)| text)).join("|")
    }

    #[test]
    fn work_that_is_being_deleted_is_not_listed_as_running() {
        let metadata = "{name: a, deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [foregroundDeletion, a.b/c]}";
        let work = Work::example(
            "wrapper",
            &format!("{{metadata: {metadata}, status: {{state: Running}}}}"),
        );
        assert_eq!(
            row(&work),
            "a|Wrapper|Deleting|-|-|-|-|0|-|-|-|-|\
             it is being deleted, and waits for its objects and pods to go and the finalizer a.b/c"
        );
        assert!(work.matches(&[], None) && !work.matches(&[State::Running], None));
    }

    #[test]
    fn the_flavor_of_an_earlier_attempt_is_not_listed_for_work_that_waits() {
        for (state, is_listed) in [("Running", true), ("Completed", true), ("Pending", false)] {
            let text = format!("{{metadata: {{}}, status: {{state: {state}, flavor: h100}}}}");
            assert_eq!(
                row(&Work::example("wrapper", &text)).contains("|h100|"),
                is_listed,
                "{state}"
            );
        }
    }

    #[test]
    fn a_rounded_place_in_line_is_marked() {
        for (place, text) in [(10, "|10|"), (20, "|≤20|")] {
            let work = Work::example(
                "wrapper",
                &format!("{{metadata: {{}}, status: {{state: Pending, placeInLine: {place}}}}}"),
            );
            assert!(row(&work).contains(text), "{}", row(&work));
        }
    }

    #[test]
    fn a_queue_takes_in_those_below_it_and_not_those_that_begin_alike() {
        let work = Work::example(
            "wrapper",
            "{metadata: {name: a}, status: {state: Running, queue: root.ml.gpu}}",
        );
        let found =
            ["root", "ml", "root.ml.gpu", "m", "gpu"].map(|queue| work.matches(&[], Some(queue)));
        assert_eq!(found, [true, true, true, false, false]);
        assert!(!work.matches(&[State::Pending], None));
    }
}
