//! An image and a command as a Wrapper of one Job.

use muster_api::{ParseError, Quantity, ResourceList, is_extended};
use serde_json::{Value, json};

use super::generate::{generated, literal, wrapper};

#[derive(Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "An image and a command")]
pub struct ImageFlags {
    /// The number of pods. They start together, and each finds its index in `$JOB_COMPLETION_INDEX` [default: 1]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=20_000))]
    pub pods: Option<u32>,
    /// The CPU that each pod requests, such as 2 or 500m
    #[arg(long, value_name = "AMOUNT")]
    pub cpu: Option<Quantity>,
    /// The memory that each pod requests, such as 512Mi or 4Gi
    #[arg(long, value_name = "AMOUNT", value_parser = memory)]
    pub memory: Option<Quantity>,
    /// The number of GPUs (`nvidia.com/gpu`) that each pod requests
    #[arg(long, value_name = "COUNT")]
    pub gpu: Option<u32>,
    /// Any other resource that each pod requests, such as `amd.com/gpu=1`. May be repeated
    #[arg(long, value_name = "NAME=AMOUNT", value_parser = resource)]
    pub resource: Vec<(String, Quantity)>,
    /// An environment variable for each pod. May be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = pair)]
    pub env: Vec<(String, String)>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum FlagError {
    #[error("write NAME=VALUE")]
    NotAPair,
    #[error(transparent)]
    Quantity(#[from] ParseError),
    #[error("that is under a megabyte; write a unit, as in 512Mi or 4Gi")]
    TooLittleMemory,
}

pub(super) fn pair(text: &str) -> Result<(String, String), FlagError> {
    let pair = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or(FlagError::NotAPair)?;
    Ok((pair.0.into(), pair.1.into()))
}

fn resource(text: &str) -> Result<(String, Quantity), FlagError> {
    let (name, amount) = pair(text)?;
    Ok((name, amount.parse::<Quantity>()?))
}

/// Docker and Spark read `512m` as megabytes, and Kubernetes as half a byte.
fn memory(text: &str) -> Result<Quantity, FlagError> {
    let amount = text.parse::<Quantity>()?;
    if amount.milli() < 1000 << 20 {
        Err(FlagError::TooLittleMemory)
    } else {
        Ok(amount)
    }
}

impl ImageFlags {
    pub fn wrapper(&self, image: &str, command: &[String]) -> Value {
        let gpu = self.gpu.map(|count| Quantity::ONE.times(count));
        let named = [
            ("cpu", self.cpu),
            ("memory", self.memory),
            ("nvidia.com/gpu", gpu),
        ];
        let named = named
            .into_iter()
            .filter_map(|(name, amount)| Some((name.to_owned(), amount?)));
        let requests: ResourceList = named.chain(self.resource.clone()).collect();
        // The API server refuses a request for an extended resource or huge pages without a limit.
        let mut limits = requests.clone();
        limits.retain(|name, _| is_extended(name) || name.starts_with("hugepages-"));
        let env = Vec::from_iter(
            self.env
                .iter()
                .map(|(name, value)| json!({"name": name, "value": literal(value)})),
        );
        let command = Vec::from_iter(command.iter().map(|word| literal(word)));
        let mut resources = json!({"requests": requests, "limits": limits});
        let drop_empty = |value: &mut Value| {
            value
                .as_object_mut()
                .into_iter()
                .for_each(|all| all.retain(|_, one| *one != json!({}) && *one != json!([])));
        };
        drop_empty(&mut resources);
        let mut container = json!({"name": "main", "image": image, "command": command, "env": env, "resources": resources});
        drop_empty(&mut container);
        let pods = self.pods.unwrap_or(1);
        let spec = json!({
            "parallelism": pods,
            "completions": pods,
            "completionMode": "Indexed",
            "backoffLimit": 0,
            "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
        });
        let word = image
            .rsplit('/')
            .next()
            .and_then(|last| last.split([':', '@']).next())
            .unwrap_or_default();
        let item = json!({"name": "main", "template": {"apiVersion": "batch/v1", "kind": "Job", "spec": spec}});
        wrapper(generated(word), vec![item])
    }
}
