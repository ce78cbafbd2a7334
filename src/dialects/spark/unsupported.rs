//! Settings that need the submitter's disk or its JVM, and those that concern nobody but the submitter.

use super::conf::Conf;
use super::network::{EXCLUDED_STEPS, POLICY_STEP};
use super::{Application, Problem, Role};

const PREFIX: &str = "spark.kubernetes.";
const MOUNT_IT: &str = "Muster uploads no credentials; use a service account, or mount a Secret and name its file \
                        under spark.kubernetes.authenticate.driver.mounted";

/// Going on without one of these would run something other than what was asked for.
const REFUSED: &[(&str, &str)] = &[
    (
        "spark.kubernetes.driver.pod.featureSteps",
        "these classes run in the submitter's JVM, and Muster has none; put what they add in the driver's pod template",
    ),
    (
        "spark.kubernetes.kerberos.krb5.path",
        "the file is on the submitter's disk; use spark.kubernetes.kerberos.krb5.configMapName",
    ),
    ("spark.kubernetes.authenticate.driver.oauthToken", MOUNT_IT),
    ("spark.kubernetes.authenticate.driver.caCertFile", MOUNT_IT),
    (
        "spark.kubernetes.authenticate.driver.clientKeyFile",
        MOUNT_IT,
    ),
    (
        "spark.kubernetes.authenticate.driver.clientCertFile",
        MOUNT_IT,
    ),
    (
        "spark.driver.bindAddress",
        "the driver binds to its pod's address; remove it",
    ),
];

/// The starts of keys, after `PREFIX`.
const IGNORED: &[(&str, &str)] = &[
    (
        "authenticate.submission.",
        "Muster submits with its own account",
    ),
    ("context", "Muster submits to its own cluster"),
    ("submission.", "only spark-submit reads it"),
    ("report.interval", "only spark-submit reads it"),
    (
        "appKillPodDeletionGracePeriod",
        "only spark-submit reads it; set terminationGracePeriodSeconds on the driver",
    ),
    ("file.upload.path", "Muster uploads nothing to it"),
    (
        "driver.resourceNamePrefix",
        "Muster names the objects after the application",
    ),
    (
        "scheduler.volcano.podGroupTemplateFile",
        "the file is on the submitter's disk",
    ),
];

/// These say how long a submission keeps trying to reach the API server, in milliseconds.
const PATIENCE: [&str; 2] = [
    "spark.kubernetes.submission.connectionTimeout",
    "spark.kubernetes.submission.requestTimeout",
];
/// Muster repeats a request that gets no answer until the start timeout, whose shortest default is this.
const OWN_PATIENCE_MILLIS: u32 = 300_000;

pub fn check(app: &Application, conf: &mut Conf) -> Result<(), Problem> {
    if let Some((key, advice)) = REFUSED.iter().find(|(key, _)| conf.word(key).is_some()) {
        return Err(Problem::of_key(key, *advice));
    }
    let python = "spark.kubernetes.pyspark.pythonVersion";
    if conf.word(python).is_some_and(|version| version != "3") {
        return Err(Problem::of_key(
            python,
            "Spark runs only Python 3; choose a program with spark.pyspark.python",
        ));
    }
    for role in [Role::Driver, Role::Executor] {
        let key = role.key("podTemplateFile");
        if conf.word(&key).is_some() && app.template(role).is_null() {
            return Err(Problem::of_key(
                &key,
                "Muster reads no files; put the pod template in the application itself",
            ));
        }
        if conf.remove(&key) {
            conf.warn(
                &key,
                "it is ignored, as the application's own pod template is used",
            );
        }
    }

    for key in PATIENCE {
        if conf.number(key, 0..=OWN_PATIENCE_MILLIS).is_ok() {
            conf.remove(key);
        }
    }
    let keys: Vec<_> = conf
        .under(PREFIX)
        .into_iter()
        .map(|(rest, _)| rest.to_owned())
        .collect();
    for rest in keys {
        let reason = IGNORED
            .iter()
            .find(|(start, _)| rest.starts_with(start))
            .map(|(_, reason)| *reason);
        // Spark too keeps tokens out of the ConfigMap.
        let token = rest
            .ends_with(".oauthToken")
            .then_some("the driver uses its service account");
        if let Some(reason) = reason.or(token) {
            let key = format!("{PREFIX}{rest}");
            conf.remove(&key);
            conf.warn(&key, format!("it is ignored: {reason}"));
        }
    }
    if conf.list(EXCLUDED_STEPS).any(|step| step != POLICY_STEP) {
        conf.warn(
            EXCLUDED_STEPS,
            "it is ignored for every step but NetworkPolicyFeatureStep",
        );
    }
    for key in ["pod.featureSteps", "pod.excludedFeatureSteps"].map(|rest| Role::Executor.key(rest))
    {
        if conf.word(&key).is_some() {
            conf.warn(
                &key,
                "the driver applies it, so the executors may differ from what is booked",
            );
        }
    }
    Ok(())
}
