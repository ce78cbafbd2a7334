//! Taking over from the operators that served these APIs before Muster, their *predecessors*.
//!
//! An object with a predecessor's status and no record is *inherited*. Muster creates nothing for it and gives it no
//! record, unless it is still to be run. Its status is edited as a JSON tree, which keeps all that the predecessor wrote.
//!
//! Nothing else in this crate uses this module, so it can be removed in one piece.

mod apache;
mod codeflare;
mod driver;
mod inherited;
mod json;
mod kubeflow;
mod mcad;
mod mcad_v1beta1;
mod spark_servers;

pub use inherited::{InheritedState, LiveRead, Migration, Next, Part, Progress};
use muster_api::crd::Names;

/// `None` for a dialect that had no predecessor, or takes nothing over from it.
pub fn migration_of(dialect: &Names) -> Option<&'static dyn Migration> {
    Some(match *dialect {
        crate::apache::NAMES => &apache::Operator,
        crate::codeflare::NAMES => &codeflare::Operator,
        crate::kubeflow::NAMES => &kubeflow::Operator,
        crate::mcad::NAMES => &mcad::Operator,
        crate::mcad::CODEFLARE => &mcad_v1beta1::Operator,
        crate::spark_cluster::NAMES => &spark_servers::Cluster,
        crate::spark_connect::NAMES => &spark_servers::Connect,
        _ => return None,
    })
}

#[cfg(test)]
mod tests;
