//! ProvisioningRequests, by which Muster asks an autoscaler for a gang's nodes: which to make, the objects that stand for
//! them, and what their status says. `lifecycle::provisioning` decides what follows from the answers.

mod answer;
mod objects;
mod requests;
#[cfg(test)]
mod tests;

pub use answer::answer;
pub use objects::{
    CONSUMER_ANNOTATIONS, POD_TEMPLATE, REQUEST, is_own_object, pod_template, request_object,
    template_name,
};
pub use requests::{Planner, may_need_request};
