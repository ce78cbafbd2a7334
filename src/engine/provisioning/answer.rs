//! Reads a ProvisioningRequest's conditions.

use muster_workload::lifecycle::Answer;
use serde_json::Value;

/// Cluster Autoscaler's reason for BookingExpired once every pod of the request has a node.
const CONSUMED: &str = "CapacityBookingConsumed";

fn words(condition: &Value) -> String {
    let parts = ["reason", "message"].map(|key| condition[key].as_str().unwrap_or_default());
    let parts = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()));
    format!("{:.512}", parts.join(": "))
}

pub fn answer(request: &Value) -> Answer {
    let find = |name: &str| {
        let mut conditions = request["status"]["conditions"].as_array()?.iter();
        conditions.find(|condition| condition["type"] == name)
    };
    let holding = |name| find(name).filter(|condition| condition["status"] == "True");
    let told = |what: &str, condition| {
        let text = format!("{what}: {}", words(condition));
        text.trim_end_matches([':', ' ']).to_owned()
    };
    if let Some(revoked) = holding("CapacityRevoked") {
        Answer::Revoked(told("has lost its capacity", revoked))
    } else if let Some(failed) = holding("Failed") {
        Answer::Failed(told("has failed", failed))
    } else if let Some(expired) = holding("BookingExpired").filter(|it| it["reason"] != CONSUMED) {
        Answer::Expired(told("has expired", expired))
    } else if holding("Provisioned").is_some() {
        Answer::Provisioned
    } else {
        Answer::Waiting(match find("Provisioned").or(find("Accepted")) {
            Some(latest) => told("it is not Provisioned yet", latest),
            None => "no autoscaler has accepted it yet".into(),
        })
    }
}
