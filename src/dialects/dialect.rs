//! One API that Muster serves.

use crate::installation::Installation;
use crate::translator::Translator;

/// Implement the two parts, and add the type to the list in `registry.rs`. Taking over from an API's earlier operator
/// is optional, and has its own list in `migration`.
pub trait Dialect: Translator + Installation {}

impl<T: Translator + Installation> Dialect for T {}
