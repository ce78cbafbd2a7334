//! The Service that clients connect to.

use muster_api::Labels;
use serde_json::{Value, json};

use super::names::{NAME_LABEL, server_name};
use crate::error::SpecError;
use crate::servers;

pub const ITEM: &str = "server-service";
pub const CLIENT_PORT: u16 = 15002;
/// The names that the original gives the driver's ports, their numbers, and Spark's own names for them.
const DRIVER_PORTS: [(&str, u16, &str); 3] = [
    ("driver-rpc", 7078, "driver-rpc-port"),
    ("blockmanager", 7079, "blockmanager"),
    ("web-ui", 4040, "spark-ui"),
];

/// `port` is the one that the server listens on for clients, and `headless` is the driver's own Service.
pub fn build(
    given: &Value,
    name: &str,
    selector: &Labels,
    port: u16,
    headless: &Value,
) -> Result<Value, SpecError> {
    servers::check_maps(given, &["/metadata", "/metadata/labels", "/spec"])?;
    let of_driver = DRIVER_PORTS
        .into_iter()
        .filter_map(|(name, number, theirs)| {
            let real = headless["spec"]["ports"]
                .as_array()?
                .iter()
                .find(|one| one["name"] == theirs)?;
            Some(json!({"name": name, "port": number, "targetPort": real["port"]}))
        });
    let of_clients = json!({"name": "spark-connect-server", "port": CLIENT_PORT, "targetPort": port, "appProtocol": "grpc"});

    let own_name = given["metadata"]["name"]
        .as_str()
        .filter(|own| !own.is_empty());
    let own_name = own_name.map_or_else(|| server_name(name), str::to_owned);
    let labels = Labels::from([(NAME_LABEL.into(), name.into())]);
    let mut service = servers::object(
        ("v1", "Service"),
        &own_name,
        &labels,
        &given["metadata"],
        &given["spec"],
    );
    service["spec"]["selector"] = json!(selector);
    servers::add_ports(&mut service, of_driver.chain([of_clients]));
    Ok(service)
}
