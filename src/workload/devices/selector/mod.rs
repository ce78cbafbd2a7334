//! The CEL expressions with which claims and DeviceClasses select devices.
//!
//! Tenants write them, and Muster may see one before the API server has checked it. So length, nesting and cost are
//! bounded. The `cel` crate parses them, and it and `kube-cel` supply the functions on strings and versions. The tree
//! is walked here, because the crate's own walk has no limit on cost and treats missing keys unlike Kubernetes.

mod compiled;
mod device;
mod error;
mod evaluate;
mod functions;
mod parse;
#[cfg(test)]
mod tests;
mod value;

pub use compiled::Selector;
pub use error::SelectorError;
