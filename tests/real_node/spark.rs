//! What any test with real Spark needs, whichever API it uses.

use crate::LAB;
use crate::harness::*;

pub const PI_JAR: &str = "local:///opt/spark/examples/jars/spark-examples.jar";
/// Its arguments are the number of tasks, and the seconds that each sleeps.
pub const PI_CLASS: &str = "org.apache.spark.examples.SparkPi";
/// Its argument is the number of tasks.
pub const PI_PYTHON: &str = "local:///opt/spark/examples/src/main/python/pi.py";
const ACCOUNT: &str = "spark";

/// A scenario whose namespace has a service account with the rights that a driver needs.
pub fn scenario() -> Scenario {
    let t = LAB.shared();
    t.kubectl(
        &["apply", "-f", "-"],
        include_str!("../../samples/spark/00-account.yaml"),
    )
    .unwrap();
    t
}

/// Spark's settings for the image of this version, that account, and a driver and one executor of 300m each.
pub fn conf(version: &str) -> Value {
    json!({
        "spark.kubernetes.container.image": format!("lab.local/spark:{version}"),
        "spark.kubernetes.authenticate.driver.serviceAccountName": ACCOUNT,
        "spark.kubernetes.driver.request.cores": "300m",
        "spark.kubernetes.executor.request.cores": "300m",
        "spark.driver.memory": "512m",
        "spark.executor.memory": "512m",
        "spark.executor.instances": "1",
    })
}

/// Waits for a driver pod to succeed, and returns its log. The application must retain the pod.
/// Each of the JVMs' slow starts gets a wait of its own.
#[track_caller]
pub fn log_of_a_run(t: &Scenario, driver: &str) -> String {
    let log = || {
        t.kubectl(&["logs", driver], "")
            .unwrap_or_else(|error| error)
    };
    t.until(POD, driver, |pod| pod.text("status.phase") != "Pending");
    for sign in [
        "Registered executor",
        "Finished task",
        "Successfully stopped SparkContext",
    ] {
        t.lab.wait(&format!("{sign:?} in the log of {driver}"), || {
            let (has_ended, log) = (!is_live(&t.get(POD, driver)), log());
            if has_ended || log.contains(sign) {
                Ok(())
            } else {
                Err(log)
            }
        });
    }
    let ended = t.until(POD, driver, |pod| !is_live(pod));
    assert_eq!(ended.text("status.phase"), "Succeeded", "{}", log());
    log()
}

#[track_caller]
pub fn assert_pi(log: &str) {
    let line = log
        .lines()
        .find_map(|line| line.strip_prefix("Pi is roughly "));
    let value = line.and_then(|value| value.trim().parse::<f64>().ok());
    assert!(
        value.is_some_and(|value| (value - std::f64::consts::PI).abs() < 0.05),
        "{log}"
    );
}
