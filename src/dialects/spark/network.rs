//! How executors reach the driver: its ports and headless Service. Also Spark 4.2's NetworkPolicy.

use muster_api::GroupKind;
use muster_workload::item::{AllowedKinds, add_to_map};
use serde_json::{Value, json};

use super::conf::Conf;
use super::role::APP_ID_LABEL;
use super::shared::{self, map_under};
use super::version::Release;
use super::{Application, Problem, Role};

pub const POLICY_STEP: &str = "org.apache.spark.deploy.k8s.features.NetworkPolicyFeatureStep";
pub const EXCLUDED_STEPS: &str = "spark.kubernetes.driver.pod.excludedFeatureSteps";
const BLOCK_MANAGER_PORT: u32 = 7079;
const UI: &str = "spark-ui";
const CONNECT: &str = "spark-connect";

/// The driver's ports by name. One that is 0 is chosen when the driver starts, and so is not among them.
pub struct Ports(Vec<(&'static str, u32)>);

pub fn executor_port(conf: &Conf) -> Result<u32, Problem> {
    let is_allowed = |port: &u32| *port == 0 || (1024..=65535).contains(port);
    let read = |text: &str| text.parse().ok().filter(is_allowed);
    Ok(conf
        .parsed(
            "spark.blockManager.port",
            "0, or a port from 1024 to 65535",
            read,
        )?
        .unwrap_or(BLOCK_MANAGER_PORT))
}

impl Ports {
    pub fn resolve(app: &Application, conf: &mut Conf) -> Result<Self, Problem> {
        conf.force(
            "spark.driver.host",
            format!("{}.{}.svc", app.names.service, app.namespace),
        );
        // Spark's own default for these two is a random port.
        conf.default_to("spark.driver.port", 7078);
        conf.default_to("spark.driver.blockManager.port", BLOCK_MANAGER_PORT);
        let mut wanted = vec![
            ("driver-rpc-port", "spark.driver.port", 0),
            ("blockmanager", "spark.driver.blockManager.port", 0),
            (UI, "spark.ui.port", 4040),
        ];
        if conf.release >= Release::V4_1 {
            wanted.push((CONNECT, "spark.connect.grpc.binding.port", 15002));
        }
        let mut ports = Vec::new();
        for (name, key, default) in wanted {
            let number = conf.number(key, 0..=65535)?.unwrap_or(default);
            if let Some((other, _)) = ports.iter().find(|(_, taken)| *taken == number) {
                return Err(Problem::of_key(
                    key,
                    format!("the driver uses the same port as {other}"),
                ));
            }
            ports.extend((number != 0).then_some((name, number)));
        }
        Ok(Self(ports))
    }

    pub fn ui(&self, conf: &Conf) -> Result<Option<u16>, Problem> {
        let is_on = conf.flag("spark.ui.enabled")?.unwrap_or(true);
        Ok(self
            .0
            .iter()
            .find(|(name, _)| is_on && *name == UI)
            .and_then(|(_, number)| u16::try_from(*number).ok()))
    }

    pub fn of_container(&self) -> impl Iterator<Item = Value> {
        self.0
            .iter()
            .map(|(name, number)| json!({"name": name, "containerPort": number, "protocol": "TCP"}))
    }

    fn of_service(&self, release: Release) -> impl Iterator<Item = Value> {
        self.0.iter().map(move |(name, number)| {
            let mut port = json!({"name": name, "port": number, "targetPort": number});
            if *name == CONNECT && release >= Release::V4_2 {
                port["appProtocol"] = "grpc".into();
            }
            port
        })
    }
}

pub fn service(app: &Application, ports: &Ports, conf: &Conf) -> Result<Value, Problem> {
    let key = |rest| format!("spark.kubernetes.driver.service.{rest}");
    let policy = conf.one_of(
        &key("ipFamilyPolicy"),
        &["SingleStack", "PreferDualStack", "RequireDualStack"],
    )?;
    let families = conf.one_of(
        &key("ipFamilies"),
        &["IPv4", "IPv6", "IPv4,IPv6", "IPv6,IPv4"],
    )?;
    let mut service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": app.names.service, "labels": {APP_ID_LABEL: app.id}},
        "spec": {
            "clusterIP": "None",
            "ipFamilyPolicy": policy.unwrap_or("SingleStack"),
            "ipFamilies": families.unwrap_or("IPv4").split(',').collect::<Vec<_>>(),
            "selector": shared::labels(app, Role::Driver, conf)?,
            "ports": ports.of_service(conf.release).collect::<Vec<_>>(),
        },
    });
    add_to_map(
        &mut service,
        &["metadata", "labels"],
        &map_under(conf, &key("label.")),
    );
    add_to_map(
        &mut service,
        &["metadata", "annotations"],
        &map_under(conf, &key("annotation.")),
    );
    Ok(service)
}

/// Lets only the application's own pods reach its executors.
pub fn policy(app: &Application, conf: &Conf) -> Option<Value> {
    let is_excluded = conf.list(EXCLUDED_STEPS).any(|step| step == POLICY_STEP);
    (app.network_policies && conf.release >= Release::V4_2 && !is_excluded).then(|| {
        json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": {"name": app.names.network_policy, "labels": {APP_ID_LABEL: app.id}},
            "spec": {
                "podSelector": {"matchLabels": Role::Executor.selector(&app.id)},
                "ingress": [{"from": [{"podSelector": {"matchLabels": {APP_ID_LABEL: app.id}}}]}],
            },
        })
    })
}

pub fn may_have_network_policy(allowed: &AllowedKinds) -> bool {
    let kind = GroupKind::fixed("networking.k8s.io", "NetworkPolicy");
    allowed.check(&kind).is_ok()
}
