//! The nodes' free room as one column for each resource, so that a search can pass over thousands in microseconds.
//!
//! Amounts are floats here. Rounding keeps their order, so a node that has room never seems to lack it, and the few that
//! seem to have it are then checked exactly.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{Quantity, Resources};
use muster_workload::view::Node;
use smol_str::SmolStr;

use super::nodes::Host;

pub fn float(amount: Quantity) -> f64 {
    amount.milli() as f64
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub total: f64,
    pub free: f64,
    /// What is free and not fenced.
    pub open: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Sorted by name.
    pub rows: Vec<(SmolStr, Arc<Node>)>,
    pub columns: BTreeMap<SmolStr, Vec<Cell>>,
}

impl Table {
    pub fn row(&self, name: &str) -> Result<usize, usize> {
        self.rows.binary_search_by(|(known, _)| known.as_str().cmp(name))
    }

    /// After a host's node has come, changed or gone.
    pub fn set(&mut self, name: &SmolStr, host: &Host) {
        let found = self.row(name);
        let (Ok(row) | Err(row)) = found;
        let old = row..row + usize::from(found.is_ok());
        self.rows.splice(old.clone(), host.node.iter().map(|node| (name.clone(), node.clone())));
        for cells in self.columns.values_mut() {
            cells.splice(old.clone(), host.node.iter().map(|_| Cell::default()));
        }
        let Some(node) = &host.node else { return };
        for (resource, _) in node.allocatable.iter() {
            self.columns.entry(resource.into()).or_insert_with(|| vec![Cell::default(); self.rows.len()]);
        }
        self.update(name, host, &node.allocatable);
    }

    /// After the use of these resources has changed on a host.
    pub fn update(&mut self, name: &str, host: &Host, changed: &Resources) {
        let (Ok(row), Some(node)) = (self.row(name), &host.node) else { return };
        for (resource, _) in changed.iter() {
            let Some(cells) = self.columns.get_mut(resource) else { continue };
            let total = node.allocatable.get(resource);
            let free = total.minus(host.used.get(resource));
            let open = free.minus(host.fenced.get(resource));
            cells[row] = Cell { total: float(total), free: float(free), open: float(open) };
        }
    }
}
