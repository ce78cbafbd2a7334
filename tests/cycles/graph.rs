//! Finds cycles among the entries of each folder.
//!
//! A dependency between two files counts in the deepest folder that has both, as one between the two entries that hold
//! them. Every cycle of files, of folders or of crates is then a cycle among the entries of some folder.

use std::collections::BTreeMap;
use std::path::Path;

use petgraph::algo::{astar, tarjan_scc};
use petgraph::graph::DiGraph;

use crate::resolve::Dependencies;

/// The largest file or folder that holds `file` but not `other`.
fn entry<'a>(file: &'a Path, other: &Path) -> &'a Path {
    file.ancestors()
        .take_while(|folder| !other.starts_with(folder))
        .last()
        .unwrap()
}

/// For each set of entries that all depend on each other: its size, and its shortest cycles that share no dependency.
pub fn cycles(dependencies: &Dependencies) -> Vec<String> {
    let (mut graph, mut nodes) = (DiGraph::new(), BTreeMap::new());
    for ((from, to), name) in dependencies {
        let [source, target] = [entry(from, to), entry(to, from)].map(|entry| {
            *nodes
                .entry(entry)
                .or_insert_with(|| graph.add_node(entry.display().to_string()))
        });
        graph.update_edge(
            source,
            target,
            format!("    {} uses {name} of {}\n", from.display(), to.display()),
        );
    }
    let mut reports = Vec::new();
    for members in tarjan_scc(&graph)
        .into_iter()
        .filter(|members| members.len() > 1)
    {
        let edges = graph
            .raw_edges()
            .iter()
            .map(|edge| (edge.source(), edge.target()));
        let mut cycles =
            Vec::from_iter(edges.filter(|(from, _)| members.contains(from)).filter_map(
                |(from, to)| {
                    let (_, way_back) = astar(&graph, to, |node| node == from, |_| 1, |_| 0)?;
                    Some([vec![from], way_back].concat())
                },
            ));
        cycles.sort_by_key(Vec::len);
        let (mut report, mut shown) = (
            format!("{} entries depend on each other:\n", members.len()),
            Vec::new(),
        );
        for cycle in cycles {
            let edges = Vec::from_iter(
                cycle
                    .windows(2)
                    .filter_map(|pair| graph.find_edge(pair[0], pair[1])),
            );
            if edges.iter().all(|edge| !shown.contains(edge)) {
                report += &format!(
                    "  {}\n",
                    Vec::from_iter(cycle.iter().map(|&node| &*graph[node])).join(" -> ")
                );
                report.extend(edges.iter().map(|&edge| &*graph[edge]));
                shown.extend(edges);
            }
        }
        reports.push(report);
    }
    reports.sort();
    reports
}
