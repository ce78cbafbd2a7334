//! Devices that pods claim through dynamic resource allocation.

mod attributes;
mod selector;

pub use attributes::{AttributeValue, Attributes};
pub use selector::{Selector, SelectorError};
