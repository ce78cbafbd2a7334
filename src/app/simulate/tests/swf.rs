use muster_api::testing::amounts;

use super::FOUR_CPUS;
use crate::app::simulate::scenario::{Job, Scenario};
use crate::app::simulate::{InputError, QueueColumn, Reader, SwfOptions};

fn read(log: &str) -> Result<Scenario, InputError> {
    let options = SwfOptions {
        processor: amounts("cpu: 2"),
        per_pod: 4.try_into().unwrap(),
        queue: Some(QueueColumn::User),
    };
    let mut reader = Reader::new(None);
    reader.read("nodes.yaml", FOUR_CPUS)?;
    reader.read_swf("log.swf", log, &options)?;
    reader.finish()
}

#[test]
fn each_line_is_a_job_or_is_counted_as_skipped() {
    let log = "; Version: 2.2\r\n\r\n\
        1 0 5 90.5 10 -1 -1 12 600 2048 1 7 1 -1 1 -1 -1 -1\r\n\
        2\t9 5 0 -1 -1 -1 3 -1 -1 0 -1 1 -1 1 -1 -1 -1\n\
        1 0 5 40 10 -1 -1 12 600 -1 2 7 1 -1 1 -1 -1 -1\n\
        3 9 5 -1 4 -1 -1 4 600 -1 5 7 1 -1 1 -1 -1 -1\n\
        4 9 5 -1 4 -1 -1 4 600 -1 1 7 1 -1 1 -1 -1 -1\n\
        5 9 5 10 0 -1 -1 -1 600 -1 1 7 1 -1 1 -1 -1 -1";
    let scenario = read(log).unwrap();
    let describe = |job: &Job| {
        let groups = job
            .validated
            .groups()
            .map(|group| format!("{} x {}", group.min_member, group.min_resource));
        format!(
            "{} {} of {}: {}",
            job.queue,
            job.duration,
            job.timeout.unwrap_or_default(),
            Vec::from_iter(groups).join(", ")
        )
    };
    assert_eq!(
        Vec::from_iter(scenario.jobs.iter().map(describe)),
        [
            "root.user-7 1m30s500ms of 10m: 2 x cpu 8, 1 x cpu 4",
            "root.default 0s of 0s: 1 x cpu 6"
        ]
    );
    assert_eq!(Vec::from_iter(scenario.skipped.into_values()), [1; 4]);
    assert_eq!(
        scenario.warnings,
        ["log.swf:3: memory is ignored: --swf-processor says what a processor asks for"]
    );
}

#[test]
fn a_bad_line_is_refused_with_its_field() {
    assert_eq!(
        read(";\n1 2 3").unwrap_err().to_string(),
        "log.swf:2: an SWF line has 18 fields, but this has 3"
    );
    assert_eq!(
        read("1 0 5 NaN 10 -1 -1 12 600 -1 1 7 1 -1 1 -1 -1 -1")
            .unwrap_err()
            .to_string(),
        "log.swf:1: field 4 (run time): NaN is not a number"
    );
}
