//! How an attempt's executors have failed. The driver's exit code does not say, and Spark deletes their pods.

use muster_api::{PodFailure, WrapperStatus};

use super::EXECUTORS_ITEM;

fn end_of(failure: &PodFailure) -> String {
    let code = failure.exit_code.map(|code| format!("ExitCode: {code}"));
    let reason = (!failure.reason.is_empty()).then(|| format!("Reason: {:.128}", failure.reason));
    Vec::from_iter(code.into_iter().chain(reason)).join(", ")
}

/// How many have failed, and each different end among the last few, the latest first.
pub fn executor_failures(record: &WrapperStatus) -> Option<String> {
    let executors = record
        .item(EXECUTORS_ITEM)
        .filter(|item| !item.last_failures.is_empty())?;
    let mut ends = Vec::new();
    for end in executors.last_failures.iter().rev().map(end_of) {
        if !end.is_empty() && !ends.contains(&end) {
            ends.push(end);
        }
    }
    let count = (executors.pods.failed as usize).max(executors.last_failures.len());
    let subject = if count == 1 {
        "1 executor".into()
    } else {
        format!("{count} executors")
    };
    Some(format!(
        "{subject} failed{}{}",
        if ends.is_empty() { "" } else { " with " },
        ends.join(" or ")
    ))
}

/// A cause of failure, followed by the executors' failures if there were any.
pub fn with_executor_failures(cause: &str, record: &WrapperStatus) -> String {
    let parts = [
        Some(cause.to_owned()).filter(|cause| !cause.is_empty()),
        executor_failures(record),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("; ")
}

#[cfg(test)]
mod tests {
    use muster_api::testing::yaml;

    use super::*;

    fn told(failed: u32, ends: &[&str]) -> String {
        let failures = Vec::from_iter(
            ends.iter()
                .map(|end| format!("{{at: '2026-01-01T00:00:00Z', pod: a, {end}}}")),
        );
        let counts = format!(
            "pods: {{failed: {failed}}}, lastFailures: [{}]",
            failures.join(", ")
        );
        let record = format!(
            "{{state: Failed, items: [{{name: executors, role: Task, state: Stopped, {counts}}}]}}"
        );
        with_executor_failures("the driver failed", &yaml(&record))
    }

    #[test]
    fn each_different_end_of_the_executors_is_named_once() {
        let killed = "exitCode: 137, reason: OOMKilled";
        assert_eq!(told(0, &[]), "the driver failed");
        assert_eq!(
            told(1, &[killed]),
            "the driver failed; 1 executor failed with ExitCode: 137, Reason: OOMKilled"
        );
        assert_eq!(
            told(9, &[killed, killed, "reason: Evicted"]),
            "the driver failed; 9 executors failed with Reason: Evicted or ExitCode: 137, Reason: OOMKilled"
        );
    }
}
