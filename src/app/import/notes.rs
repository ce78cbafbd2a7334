//! What the import tells the user beside the Queues.

use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    /// Such as `LocalQueue team/main`.
    pub object: String,
    /// Empty if the note is about the whole object.
    pub field: String,
    pub message: String,
}

impl fmt::Display for Note {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.field.is_empty() { "" } else { ": " };
        write!(
            out,
            "{}: {}{separator}{}",
            self.object, self.field, self.message
        )
    }
}

/// Sorted by object and field, with each note once.
#[derive(Clone, Default)]
pub struct Notes(pub BTreeSet<Note>);

impl Notes {
    pub fn add(&mut self, object: &str, field: &str, message: impl Into<String>) {
        self.0.insert(Note {
            object: object.into(),
            field: field.into(),
            message: message.into(),
        });
    }
}
