//! How many executors the driver will ask for, and how it asks.

use super::Problem;
use super::conf::{Conf, MAX_COUNT};
use super::version::Release;

pub const ALLOCATOR: &str = "spark.kubernetes.allocation.pods.allocator";
const INSTANCES: &str = "spark.executor.instances";
const MIN: &str = "spark.dynamicAllocation.minExecutors";
const INITIAL: &str = "spark.dynamicAllocation.initialExecutors";
const MAX: &str = "spark.dynamicAllocation.maxExecutors";
const MAX_PENDING: &str = "spark.kubernetes.allocation.maxPendingPods";
const FEW_PENDING: u32 = 5;
/// Spark adds 10 characters to name the StatefulSet, and Kubernetes 11 more to label its pods.
const MAX_ID_IN_A_STATEFUL_SET: usize = 42;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocator {
    /// The driver creates and owns each pod.
    Direct,
    /// The driver pod owns a set. If the driver crashes, the set replaces pods until that pod is deleted.
    StatefulSet,
    /// As `StatefulSet`.
    Deployment,
    /// A class in the user's image.
    Custom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    pub allocator: Allocator,
    pub is_dynamic: bool,
    /// The executors of the gang.
    pub minimum: u32,
    /// What the driver asks for first.
    pub initial: u32,
    /// Only dynamic allocation has one: without it, the application's code may still ask for more.
    pub maximum: Option<u32>,
}

/// `None` if the application has no executor pods.
pub fn resolve(app_id: &str, conf: &mut Conf) -> Result<Option<Scale>, Problem> {
    let master = conf.text("spark.master").unwrap_or_default();
    if master == "yarn" || master.starts_with("spark://") {
        conf.warn(
            "spark.master",
            "the executors run in another cluster, so only the driver is booked",
        );
        return Ok(None);
    }
    let is_local = |master: &str| master == "local" || master.starts_with("local[");
    if is_local(master)
        || conf
            .text("spark.kubernetes.driver.master")
            .is_some_and(is_local)
    {
        return Ok(None);
    }
    let allocator = match conf.text(ALLOCATOR).unwrap_or("direct") {
        "direct" => Allocator::Direct,
        "statefulset" => Allocator::StatefulSet,
        "deployment" => Allocator::Deployment,
        class if class.contains('.') => Allocator::Custom,
        _ => {
            return Err(Problem::of_key(
                ALLOCATOR,
                "it must be direct, statefulset, deployment or a class name",
            ));
        }
    };
    let scale = if conf.is_on("spark.dynamicAllocation.enabled")? {
        dynamic(allocator, conf)?
    } else {
        let count = conf.number(INSTANCES, 1..=MAX_COUNT)?.unwrap_or(2);
        Scale {
            allocator,
            is_dynamic: false,
            minimum: count,
            initial: count,
            maximum: None,
        }
    };
    match allocator {
        Allocator::Direct | Allocator::Custom => {
            // Gated pods are pending, and count against a ResourceQuota. The whole minimum may be pending at once,
            // since a gang scheduler binds none of it before it sees all.
            conf.default_to(MAX_PENDING, scale.minimum.max(FEW_PENDING));
            conf.number(MAX_PENDING, 1..=MAX_COUNT)?;
        }
        Allocator::StatefulSet | Allocator::Deployment => resolve_set(&scale, app_id, conf)?,
    }
    Ok(Some(scale))
}

fn dynamic(allocator: Allocator, conf: &mut Conf) -> Result<Scale, Problem> {
    // With Spark's default of 0, drivers could fill a queue and leave none of them room for an executor.
    conf.default_to(MIN, 1);
    let maximum = conf.number(MAX, 1..=MAX_COUNT)?;
    let count = |key| match conf.number(key, 0..=MAX_COUNT)?.unwrap_or(0) {
        count if count > maximum.unwrap_or(MAX_COUNT) => {
            Err(Problem::of_key(key, format!("it is more than {MAX}")))
        }
        count => Ok(count),
    };
    let minimum = count(MIN)?;
    let initial = minimum.max(count(INITIAL)?).max(count(INSTANCES)?);
    if minimum == 0 {
        conf.warn(MIN, "with 0, no room is booked for an executor, so in a full queue the driver waits for one");
    }
    Ok(Scale {
        allocator,
        is_dynamic: true,
        minimum,
        initial,
        maximum,
    })
}

fn resolve_set(scale: &Scale, app_id: &str, conf: &mut Conf) -> Result<(), Problem> {
    let refusal = |message: String| Err(Problem::of_key(ALLOCATOR, message));
    let cost = "spark.kubernetes.executor.podDeletionCost";
    match scale.allocator {
        Allocator::Deployment if conf.release < Release::V4_2 => {
            return refusal("deployment needs Spark 4.2".into());
        }
        Allocator::Deployment if scale.is_dynamic && conf.word(cost).is_none() => {
            return refusal(format!(
                "with dynamic allocation, deployment needs {cost} too"
            ));
        }
        Allocator::StatefulSet if app_id.len() > MAX_ID_IN_A_STATEFUL_SET => {
            let most = MAX_ID_IN_A_STATEFUL_SET;
            return refusal(format!(
                "statefulset needs a spark.app.id of at most {most} characters; use a shorter name"
            ));
        }
        _ => {}
    }
    // A set that the driver left behind would restart its executors for ever.
    let delete = "spark.kubernetes.executor.deleteOnTermination";
    if conf.flag(delete)? == Some(false) {
        conf.force(delete, true);
    }
    if scale.is_dynamic && scale.maximum.is_none() {
        conf.warn(
            MAX,
            "set it: this allocator creates every pod at once, however few the queue has room for",
        );
    }
    Ok(())
}
