//! The tree of queues, for a terminal.

use muster_api::{Quantity, QueueState};

use super::queues::{Origin, QueueNode, QueueTree, ResourceUsage};
use super::text::{Cell, Tone, plain, table};

const WIDTH: u128 = 20;

/// A usage bar. Its full length is the max, or without one, the larger of the guarantee and the usage.
fn bar(gauge: &ResourceUsage) -> Cell {
    let Some(whole) = gauge
        .max
        .or(gauge.guaranteed.map(|own| own.max(gauge.used)))
    else {
        return plain("");
    };
    // Rounding must neither hide a small usage nor make a queue look full when it is not.
    let cells = |amount: Quantity| match amount {
        _ if amount.is_zero() => 0,
        _ if amount >= whole => WIDTH,
        _ => (amount.milli() * WIDTH / whole.milli()).max(1),
    };
    let (used, guaranteed) = (cells(gauge.used), gauge.guaranteed.map(cells));
    let mark = |cell| match (cell < used, guaranteed.map(|guaranteed| cell < guaranteed)) {
        (true, Some(false)) => '▓',
        (true, _) => '█',
        (false, Some(true)) => '░',
        (false, _) => '·',
    };
    let tone = match gauge.max {
        Some(max) if gauge.used > max => Tone::Bad,
        Some(max) if gauge.used == max => Tone::Warning,
        _ => Tone::Good,
    };
    (tone, (0..WIDTH).map(mark).collect())
}

fn or_dash(value: Option<impl ToString>) -> Cell {
    value.map_or(plain("-"), plain)
}

/// `own` is the tree's prefix for this queue's row, and `below` the prefix for all rows under it.
fn add(rows: &mut Vec<Vec<Cell>>, branch: &QueueNode, own: &str, below: &str, wide: bool) {
    let origin = match branch.origin {
        Origin::Default | Origin::Ancestor => " (implicit)",
        Origin::Queue | Origin::QuotaSubtree => "",
    };
    let state = (
        if branch.state == QueueState::Open {
            Tone::Plain
        } else {
            Tone::Warning
        },
        format!("{:?}", branch.state),
    );
    let least = if branch.partial { "≥" } else { "" };
    let most = branch
        .max_running
        .map(|most| format!("/{most}"))
        .unwrap_or_default();
    let (running, pending) = (
        format!("{least}{}{most}", branch.running),
        format!("{least}{}", branch.pending),
    );
    let mut row = vec![
        plain(format!("{own}{}{origin}", branch.name)),
        state,
        plain(running),
        plain(pending),
    ];
    row.extend(
        [
            plain(&branch.policy),
            plain(branch.weight),
            or_dash(branch.backend),
        ]
        .into_iter()
        .filter(|_| wide),
    );
    let mut blank = vec![plain(""); row.len()];
    blank[0] = plain(format!(
        "{below}{}",
        if branch.children.is_empty() {
            ""
        } else {
            "│"
        }
    ));
    for gauge in &branch.resources {
        let used = format!("{least}{}", gauge.used);
        row.extend([
            plain(&gauge.resource),
            plain(used),
            or_dash(gauge.guaranteed),
            or_dash(gauge.max),
        ]);
        row.extend(
            [or_dash(gauge.borrowed), or_dash(gauge.fair_share)]
                .into_iter()
                .filter(|_| wide),
        );
        row.push(bar(gauge));
        rows.push(std::mem::replace(&mut row, blank.clone()));
    }
    rows.extend(branch.resources.is_empty().then_some(row));
    for (index, child) in branch.children.iter().enumerate() {
        let (fork, trunk) = if index + 1 == branch.children.len() {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        add(
            rows,
            child,
            &format!("{below}{fork}"),
            &format!("{below}{trunk}"),
            wide,
        );
    }
}

impl QueueTree {
    /// Text for a terminal: coloured, with control characters escaped.
    pub fn text(&self, wide: bool) -> String {
        let heads = if wide {
            "QUEUE STATE RUNNING PENDING POLICY WEIGHT BACKEND RESOURCE USED GUARANTEED MAX BORROWED FAIR-SHARE USAGE"
        } else {
            "QUEUE STATE RUNNING PENDING RESOURCE USED GUARANTEED MAX USAGE"
        };
        let (mut rows, all) = (vec![heads.split(' ').map(plain).collect()], self.all());
        self.queues
            .iter()
            .for_each(|root| add(&mut rows, root, "", "", wide));
        let mut lines = vec![table(&rows)];
        if all
            .iter()
            .flat_map(|branch| &branch.resources)
            .any(|gauge| gauge.guaranteed.is_some())
        {
            lines.push(Tone::Faint.paint(
                "█ used   ▓ used beyond the guarantee   ░ guaranteed and idle   · free up to max",
            ));
        }
        if all.iter().any(|branch| branch.partial) {
            lines.push(Tone::Faint.paint("≥ partial: only the work that could be read is counted"));
        }
        for branch in all {
            let above = branch.limits_above();
            if branch.pending > 0 && branch.children.is_empty() && !above.is_empty() {
                lines.push(Tone::Faint.paint(&format!("{}: {}", branch.name, above.join("; "))));
            }
            lines.extend(
                branch
                    .warnings
                    .iter()
                    .map(|words| Tone::Warning.paint(&format!("{}: {words}", branch.name))),
            );
        }
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use muster_workload::testing::raw;

    use super::*;
    use crate::app::report::Work;

    fn tree(queues: &[&str], has_default: bool) -> QueueTree {
        let native = &muster_dialects::known()[0];
        let running = raw(
            "{metadata: {name: w}, status: {state: Running, queue: root.default, request: {cpu: 3}}}",
        );
        QueueTree::new(
            &Vec::from_iter(queues.iter().map(|text| raw(text))),
            [],
            [&Work::new(native, running)],
            has_default,
        )
    }

    const VISION: &str = "{metadata: {name: root.ml.vision}, spec: {guaranteed: {cpu: 5}, max: {cpu: 20}}, \
                          status: {usage: {cpu: 8}, running: 2, pending: 1}}";

    fn lines(tree: &QueueTree) -> Vec<String> {
        let text = anstream::adapter::strip_str(&tree.text(false)).to_string();
        text.lines()
            .map(|line| Vec::from_iter(line.split_whitespace()).join(" "))
            .collect()
    }

    #[test]
    fn only_numbers_that_are_summed_from_some_of_the_work_are_marked_as_partial() {
        let expected = [
            "root (implicit) Open ≥3 ≥1 cpu ≥11 - -",
            "├─ root.default (implicit) Open ≥1 ≥0 cpu ≥3 - -",
            "└─ root.ml (implicit) Open 2 1 cpu 8 - -",
        ];
        assert_eq!(lines(&tree(&[VISION], true).marked(false))[1..4], expected);
        let root = "{metadata: {name: root}, status: {running: 7}}";
        assert_eq!(
            lines(&tree(&[root], true).marked(false))[1],
            "root Open 7 0"
        );
    }

    #[test]
    fn a_queue_with_waiting_work_names_the_lower_limits_of_its_ancestors() {
        let parent =
            "{metadata: {name: root.ml}, spec: {max: {cpu: 0, memory: 1Gi}, maxRunning: 2}}";
        let root = "{metadata: {name: root}, spec: {max: {cpu: 9, memory: 512Mi}}}";
        assert_eq!(
            lines(&tree(&[VISION, parent, root], true)).last().unwrap(),
            "root.ml.vision: root.ml allows cpu 0, memory 1Gi, maxRunning 2; root allows memory 512Mi"
        );
    }

    #[test]
    fn queues_without_an_object_add_up_their_children_and_their_work() {
        let lines = lines(&tree(&[VISION], true).marked(true));
        let expected = [
            "root (implicit) Open 3 1 cpu 11 - -",
            "├─ root.default (implicit) Open 1 0 cpu 3 - -",
            "└─ root.ml (implicit) Open 2 1 cpu 8 - -",
            "└─ root.ml.vision Open 2 1 cpu 8 5 20 █████▓▓▓············",
        ];
        assert_eq!(lines[1..5], expected);
    }

    #[test]
    fn limits_are_bypassed_only_through_an_open_and_unlimited_default_queue() {
        assert_eq!(tree(&[VISION], true).bypassed(), ["root.ml.vision"]);
        assert!(
            tree(&[VISION], false).bypassed().is_empty() && tree(&[], true).bypassed().is_empty()
        );
        for closed in [
            "root.default}, spec: {state: Held}",
            "root.default}, spec: {max: {cpu: 1}}",
            "root}, spec: {maxRunning: 9}",
        ] {
            assert!(
                tree(&[VISION, &format!("{{metadata: {{name: {closed}}}")], true)
                    .bypassed()
                    .is_empty(),
                "{closed}"
            );
        }
    }
}
