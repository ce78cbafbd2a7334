//! Node labels as numbers, with one column for each key. A search compares those many times faster than text.
//!
//! A column is built when a pod first asks for its key, and lasts until the labels of any node change.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, PoisonError};

use muster_api::Labels;

use super::loads::NodeId;

/// Tenants choose the keys, so all columns are dropped once there are this many.
const MAX_COLUMNS: usize = 1024;

/// Stands for one value of a column. Values sort as their texts do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelValue(NonZeroU32);

#[derive(Debug, Default)]
pub struct LabelColumn {
    /// Sorted.
    texts: Vec<String>,
    /// It ends with the last node that has the label.
    by_node: Vec<Option<LabelValue>>,
}

impl LabelColumn {
    fn new<'a>(key: &str, nodes: impl Iterator<Item = (NodeId, &'a Labels)>) -> Self {
        let mut labelled =
            Vec::from_iter(nodes.filter_map(|(id, labels)| Some((labels.get(key)?, id))));
        labelled.sort_unstable();
        let rows = labelled.iter().map(|(_, id)| id.0 + 1).max().unwrap_or(0);
        let mut column = Self {
            texts: Vec::new(),
            by_node: vec![None; rows],
        };
        for alike in labelled.chunk_by(|a, b| a.0 == b.0) {
            let value = Self::value_at(column.texts.len());
            column.texts.push(alike[0].0.clone());
            for (_, id) in alike {
                column.by_node[id.0] = Some(value);
            }
        }
        column
    }

    fn value_at(index: usize) -> LabelValue {
        LabelValue(NonZeroU32::MIN.saturating_add(index as u32))
    }

    /// `None` if the node lacks the label.
    #[inline]
    pub fn of(&self, node: NodeId) -> Option<LabelValue> {
        *self.by_node.get(node.0)?
    }

    /// `None` if no node has this value.
    pub fn value(&self, text: &str) -> Option<LabelValue> {
        let found = self
            .texts
            .binary_search_by(|other| other.as_str().cmp(text));
        found.ok().map(Self::value_at)
    }
}

/// Copies share their columns.
#[derive(Clone, Debug, Default)]
pub struct LabelColumns(Arc<Mutex<HashMap<String, Arc<LabelColumn>>>>);

impl LabelColumns {
    /// `nodes` must be the same in each call.
    pub fn get<'a>(
        &self,
        key: &str,
        nodes: impl Iterator<Item = (NodeId, &'a Labels)>,
    ) -> Arc<LabelColumn> {
        let mut columns = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = columns.get(key) {
            return known.clone();
        }
        if columns.len() >= MAX_COLUMNS {
            columns.clear();
        }
        let column = Arc::new(LabelColumn::new(key, nodes));
        columns.insert(key.to_owned(), column.clone());
        column
    }
}
