//! A queue's name is its path in the tree: the parent of `root.a.b` is `root.a`.

use std::ops::Range;

use smol_str::{SmolStr, format_smolstr};

pub const DEFAULT_QUEUE: &str = "root.default";

/// A queue's index in the queue tree. It is reused once nothing refers to the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub(crate) usize);

/// A user's reference to a queue, without the differences that do not count.
pub fn normalized(reference: &str) -> String {
    reference.trim().to_ascii_lowercase().replace('_', "-")
}

/// The full name that a user's reference to a queue means, unless it is an alias.
pub fn queue_name(reference: &str) -> String {
    let name = normalized(reference);
    if is_within(&name, "root") {
        name
    } else {
        format!("root.{name}")
    }
}

/// Whether a queue is `ancestor` or below it.
pub fn is_within(name: &str, ancestor: &str) -> bool {
    name.strip_prefix(ancestor)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// A queue and its ancestors, nearest first.
pub fn lineage(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| parent(name))
}

pub fn parent(name: &str) -> Option<&str> {
    Some(name.rsplit_once('.')?.0)
}

/// The range of names below this queue, for a lookup in a sorted map. `/` is the character after `.`.
pub fn descendants(name: &str) -> Range<SmolStr> {
    format_smolstr!("{name}.")..format_smolstr!("{name}/")
}

/// The queues that a wrapper is charged to.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChargedQueues {
    /// The queue that the wrapper waits in.
    pub queue: SmolStr,
    /// Other queues whose limits and guarantees apply to the wrapper too.
    pub additional: Vec<SmolStr>,
}

impl From<&str> for ChargedQueues {
    fn from(queue: &str) -> Self {
        Self {
            queue: queue.into(),
            additional: Vec::new(),
        }
    }
}

impl ChargedQueues {
    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        [&self.queue]
            .into_iter()
            .chain(&self.additional)
            .map(SmolStr::as_str)
    }

    /// The charged queues and their ancestors, each once.
    pub fn with_ancestors(&self) -> impl Iterator<Item = &str> {
        let is_new = move |index, name| {
            !self
                .iter()
                .take(index)
                .any(|earlier| is_within(earlier, name))
        };
        self.iter()
            .enumerate()
            .flat_map(move |(index, queue)| lineage(queue).filter(move |name| is_new(index, name)))
    }

    pub fn is_within(&self, ancestor: &str) -> bool {
        self.iter().any(|queue| is_within(queue, ancestor))
    }
}
