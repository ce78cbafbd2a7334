//! Work that is Kueue's alone.

use super::*;

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn kueue_admits_and_preempts_plain_jobs_beside_muster() {
    let s = scenario("2");
    let first = s.create(in_local_queue(job("first", 1, endless("2"))));
    s.until_pods(1, is_running);
    s.until_kueue_usage("2");

    let urgent = s.urgent_job("urgent", "1");
    s.until_workload(&first, |workload| workload["status"].holds("Evicted"));
    s.until_workload(&urgent, |workload| workload["status"].holds("Admitted"));
    s.until_kueue_usage("1");
}
