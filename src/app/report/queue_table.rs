//! The tree of queues, for a terminal.

use std::collections::BTreeMap;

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

/// Which of the optional columns a table has.
#[derive(Clone, Copy)]
struct Columns {
    wide: bool,
    flavor: bool,
    lending_limit: bool,
}

impl Columns {
    fn heads(self) -> Vec<Cell> {
        let heads = [
            (true, "QUEUE STATE RUNNING PENDING"),
            (self.wide, "POLICY WEIGHT BACKEND"),
            (self.flavor, "FLAVOR"),
            (true, "RESOURCE USED GUARANTEED MAX"),
            (self.lending_limit, "LENDING-LIMIT"),
            (self.wide, "BORROWED FAIR-SHARE"),
            (true, "USAGE"),
        ];
        let shown = heads.into_iter().filter(|(is_shown, _)| *is_shown);
        shown
            .flat_map(|(_, heads)| heads.split(' '))
            .map(plain)
            .collect()
    }

    fn of_gauge(self, gauge: &ResourceUsage, least: &str) -> Vec<Cell> {
        let cells = [
            (true, plain(&gauge.resource)),
            (true, plain(format!("{least}{}", gauge.used))),
            (true, or_dash(gauge.guaranteed)),
            (true, or_dash(gauge.max)),
            (self.lending_limit, or_dash(gauge.lending_limit)),
            (self.wide, or_dash(gauge.borrowed)),
            (self.wide, or_dash(gauge.fair_share)),
            (true, bar(gauge)),
        ];
        let shown = cells.into_iter().filter(|(is_shown, _)| *is_shown);
        shown.map(|(_, cell)| cell).collect()
    }

    /// The ends of a queue's rows, from the flavor on.
    fn of_amounts(self, branch: &QueueNode, least: &str) -> Vec<Vec<Cell>> {
        let all_flavors = Vec::from_iter(self.flavor.then(|| plain("-")));
        let own = branch.resources.iter();
        let mut rows = Vec::from_iter(
            own.map(|gauge| [all_flavors.clone(), self.of_gauge(gauge, least)].concat()),
        );
        for flavor in branch.notable_flavors() {
            let tone = flavor
                .out_of_stock_until
                .map_or(Tone::Plain, |_| Tone::Warning);
            let name = vec![(tone, flavor.name.clone())];
            let gauges = flavor.resources.iter();
            rows.extend(gauges.map(|gauge| [name.clone(), self.of_gauge(gauge, least)].concat()));
            rows.extend(flavor.resources.is_empty().then_some(name));
        }
        rows
    }
}

/// `own` is the tree's prefix for this queue's row, and `below` the prefix for all rows under it.
fn add(rows: &mut Vec<Vec<Cell>>, branch: &QueueNode, own: &str, below: &str, columns: Columns) {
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
        .filter(|_| columns.wide),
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
    let amounts = columns.of_amounts(branch, least);
    rows.extend(amounts.is_empty().then(|| row.clone()));
    for cells in amounts {
        row.extend(cells);
        rows.push(std::mem::replace(&mut row, blank.clone()));
    }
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
            columns,
        );
    }
}

impl QueueTree {
    /// Text for a terminal: coloured, with control characters escaped.
    pub fn text(&self, wide: bool) -> String {
        let all = self.all();
        let gauges = || all.iter().flat_map(|branch| branch.gauges());
        let flavors = || all.iter().flat_map(|branch| &branch.flavors);
        let columns = Columns {
            wide,
            flavor: flavors().next().is_some(),
            lending_limit: gauges().any(|gauge| gauge.lending_limit.is_some()),
        };
        let mut rows = vec![columns.heads()];
        self.queues
            .iter()
            .for_each(|root| add(&mut rows, root, "", "", columns));
        let mut lines = vec![table(&rows)];
        if gauges().any(|gauge| gauge.guaranteed.is_some()) {
            lines.push(Tone::Faint.paint(
                "█ used   ▓ used beyond the guarantee   ░ guaranteed and idle   · free up to max",
            ));
        }
        if all.iter().any(|branch| branch.partial) {
            lines.push(Tone::Faint.paint("≥ partial: only the work that could be read is counted"));
        }
        let out_of_stock = flavors().filter_map(|it| Some((&it.name, it.out_of_stock_until?)));
        for (flavor, until) in BTreeMap::from_iter(out_of_stock) {
            let words = format!(
                "flavor {flavor} is out of stock, and is tried last until {}",
                until.whole_seconds()
            );
            lines.push(Tone::Warning.paint(&words));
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

    const FLAVORED: [&str; 2] = [
        "{metadata: {name: root.ml}, \
          spec: {flavors: [{name: h100, guaranteed: {gpu: 4}, max: {gpu: 8}, lendingLimit: {gpu: 1}}, {name: spot}]}, \
          status: {usage: {cpu: 2, gpu: 6}, running: 1, pending: 1, flavors: [\
            {name: h100, usage: {cpu: 2, gpu: 6}, borrowed: {gpu: 2}}, {name: spot, outOfStockUntil: '2026-01-01T00:10:00Z'}]}}",
        "{metadata: {name: root.ml.a}, \
          status: {usage: {cpu: 2, gpu: 6}, running: 1, pending: 1, flavors: [{name: h100, usage: {cpu: 2, gpu: 6}}, {name: spot}]}}",
    ];

    #[test]
    fn flavors_have_rows_of_their_own_and_are_no_resources() {
        let tree = tree(&FLAVORED, false);
        let expected = [
            "QUEUE STATE RUNNING PENDING FLAVOR RESOURCE USED GUARANTEED MAX LENDING-LIMIT USAGE",
            "root (implicit) Open 2 1 - cpu 5 - - -",
            "│ - gpu 6 - - -",
            "└─ root.ml Open 1 1 - cpu 2 - - -",
            "│ - gpu 6 - - -",
            "│ h100 gpu 6 4 8 1 ██████████▓▓▓▓▓·····",
            "│ spot",
            "└─ root.ml.a Open 1 1 - cpu 2 - - -",
            "- gpu 6 - - -",
            "h100 gpu 6 - - -",
            "█ used ▓ used beyond the guarantee ░ guaranteed and idle · free up to max",
            "flavor spot is out of stock, and is tried last until 2026-01-01T00:10:00Z",
            "root.ml.a: root.ml allows gpu 8 in h100",
        ];
        assert_eq!(lines(&tree), expected);
        let expected = "[
            {name: h100, resources: [{resource: gpu, used: '6', guaranteed: '4', max: '8', borrowed: '2', lendingLimit: '1'}]},
            {name: spot, outOfStockUntil: '2026-01-01T00:10:00Z', resources: []}]";
        assert_eq!(
            serde_json::json!(tree)["queues"][0]["children"][0]["flavors"],
            muster_api::testing::yaml::<serde_json::Value>(expected)
        );
    }

    #[test]
    fn limits_are_bypassed_only_through_an_open_and_unlimited_default_queue() {
        assert_eq!(tree(&[VISION], true).bypassed(), ["root.ml.vision"]);
        assert_eq!(tree(&FLAVORED, true).bypassed(), ["root.ml"]);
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
