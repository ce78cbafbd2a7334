//! Why a node takes no pod. Waiting messages count nodes by these.

use muster_api::Taint;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FitError<'a> {
    /// The pod does not ask for this node, so messages leave the node out.
    NotSelected,
    TooSmall,
    Tainted(&'a Taint),
    /// One bit for each resource of the pod's request that the node has too little of.
    Insufficient(u64),
    /// Another pod's anti-affinity matches this pod's labels. A pod with the same signature and other labels may fit.
    OthersAntiAffinity,
    /// Words that follow a number of nodes, and the label that ends them, as in "3 barred by anti-affinity on rack".
    ByLabel(&'static str, &'a str),
    /// Any other cause, in words that follow a number of nodes, as in "3 cordoned".
    Other(&'static str),
}

/// The room of a node that a filter has nothing against.
pub const UNLIMITED: usize = usize::MAX;

pub const ANTI_AFFINITY: &str = "barred by anti-affinity";

pub fn require(condition: bool, error: FitError) -> Result<usize, FitError> {
    if condition { Ok(UNLIMITED) } else { Err(error) }
}
