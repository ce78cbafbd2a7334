//! The work that Muster runs: the objects it reads, the items of a wrapper, and the life of one wrapper. It does no I/O.

pub mod devices;
pub mod item;
pub mod lifecycle;
pub mod plain;
pub mod resources;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod view;
