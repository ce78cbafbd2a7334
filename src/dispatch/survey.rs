//! One pod against every node of an outlook: which have room for it, best first, and what the others lack.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use muster_api::{PODS, TaintEffect, is_extended};

use super::order::Real;
use super::placement::{Outlook, Site};
use super::shape::Shape;
use super::table::{Cell, float};

#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub resource: &'a str,
    pub asked: f64,
    /// Empty if no node offers the resource.
    cells: &'a [Cell],
}

impl Column<'_> {
    fn at(&self, row: usize) -> Cell {
        self.cells.get(row).copied().unwrap_or_default()
    }
}

/// A node, and its site if the outlook takes pods off it or puts any on.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub index: usize,
    altered: Option<&'a Site<'a>>,
}

pub struct Survey<'a> {
    outlook: &'a Outlook<'a>,
    shape: &'a Shape,
    /// What the pod asks for, in the order of its request.
    pub asked: Vec<Column<'a>>,
    /// Sorted by row.
    altered: Vec<(usize, Site<'a>)>,
}

impl<'a> Survey<'a> {
    pub fn new(outlook: &'a Outlook<'a>, shape: &'a Shape) -> Self {
        let loads = [outlook.leaving, outlook.kept, Some(&outlook.taken)];
        let names = BTreeSet::from_iter(loads.into_iter().flatten().flat_map(|loads| loads.0.keys()));
        let altered = names.into_iter().filter_map(|name| outlook.nodes.table.row(name).ok().zip(outlook.site(name)));
        let mut survey = Self { outlook, shape, asked: Vec::new(), altered: altered.collect() };
        survey.asked = shape.info.requests().iter().map(|(resource, _)| survey.column(resource)).collect();
        survey
    }

    fn column(&self, resource: &'a str) -> Column<'a> {
        let cells = self.outlook.nodes.table.columns.get(resource).map_or(&[][..], Vec::as_slice);
        Column { resource, asked: float(self.shape.info.requests().get(resource)), cells }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let mut altered = self.altered.iter().peekable();
        (0..self.outlook.nodes.table.rows.len())
            .map(move |index| Row { index, altered: altered.next_if(|(row, _)| *row == index).map(|(_, site)| site) })
    }

    pub fn free(&self, row: Row, column: &Column) -> f64 {
        match row.altered {
            Some(site) => float(site.free(column.resource)),
            None if self.outlook.fences => column.at(row.index).open,
            None => column.at(row.index).free,
        }
    }

    /// Whether a node surely could not hold the pod even if it were empty.
    pub fn is_too_small(&self, row: Row) -> bool {
        self.asked.iter().any(|column| column.at(row.index).total < column.asked)
    }

    pub fn site(&self, row: usize) -> Option<Site<'a>> {
        self.outlook.site(&self.outlook.nodes.table.rows[row].0)
    }

    /// The nodes that can take the pod, best first, and how many of it each can take.
    pub fn open(&self) -> impl Iterator<Item = (Site<'a>, usize)> {
        let (shape, table) = (self.shape, &self.outlook.nodes.table);
        let mut scarcest_first = self.asked.clone();
        scarcest_first.sort_by_key(|column| !is_extended(column.resource));
        let extended = table.columns.keys().filter(|name| is_extended(name)).map(|name| self.column(name));
        let unasked = Vec::from_iter(extended.filter(|column| column.asked == 0.0));
        let sized = Vec::from_iter(self.asked.iter().filter(|column| column.resource != PODS));
        let (cpu, pods) = (self.column("cpu"), self.column(PODS));
        // Smaller is better.
        let rank = |row: Row| {
            let (name, node) = &table.rows[row.index];
            let has_soft_taints = node.taints.iter().any(|taint| taint.effect == TaintEffect::PreferNoSchedule);
            let has_say = has_soft_taints || !shape.preferred.is_empty();
            let millionths = |column: &&Column| (self.free(row, column) * 1e6 / column.at(row.index).total) as u64;
            // Pods that ask for nothing are spread, since packing them would gain nothing and crowd one node.
            let crowd = if sized.is_empty() { pods.at(row.index).total - pods.at(row.index).free } else { 0.0 };
            (
                // A plan for later takes room that will be vacated before room that others could use now.
                row.altered.is_none_or(|site| !site.is_vacated()),
                if has_say { shape.reluctance(name, node) } else { (0, 0) },
                unasked.iter().any(|column| self.free(row, column) > 0.0),
                (sized.iter().map(millionths).sum::<u64>(), Real(self.free(row, &cpu)), Real(crowd)),
                row.index,
            )
        };
        // One tight pass over one column rules out nearly all of a full cluster.
        let scarcest = scarcest_first.first().unwrap_or(&pods);
        let plain = scarcest.cells.iter().enumerate().filter(|(_, cell)| cell.free >= scarcest.asked);
        let plain = plain.filter(|(index, _)| self.altered.binary_search_by_key(index, |(row, _)| *row).is_err());
        let altered = self.altered.iter().map(|(index, site)| Row { index: *index, altered: Some(site) });
        let rows = plain.map(|(index, _)| Row { index, altered: None }).chain(altered);
        let roomy = rows.filter(|row| scarcest_first.iter().all(|column| self.free(*row, column) >= column.asked));
        let mut ranked = BinaryHeap::from_iter(roomy.map(|row| Reverse(rank(row))));
        std::iter::from_fn(move || ranked.pop())
            .filter_map(move |Reverse((.., row))| self.site(row).map(|site| (site.room(shape), site)))
            .filter_map(|(room, site)| (room > 0).then_some((site, room)))
    }
}
