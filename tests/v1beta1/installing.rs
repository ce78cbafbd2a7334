//! Choosing between the two CRDs of one name.

use crate::*;

#[test]
fn an_install_keeps_the_version_that_the_cluster_has_and_refuses_the_other() {
    let t = SECOND.exclusive();
    let w = t.submit(work("kept", [untracked(config_map("kept"))]));
    w.reaches("Running");
    let cluster = Some(&t.lab.cluster);
    let install =
        |more: &[&str]| muster(cluster, &[&["install", "--no-controller"], more].concat());
    let chart = |set: &str| {
        let values = format!("image.repository=own,policy.enabled=false{set}");
        helm(
            cluster,
            &[
                "template",
                "muster",
                CHART,
                "--dry-run=server",
                "--take-ownership",
                "--set",
                &values,
            ],
        )
    };
    let words = ["holds v1beta1 objects", "cannot become v1beta2"];
    assert_mentions(
        install(&["--codeflare-api=v1beta2", "--overwrite-crds"]).unwrap_err(),
        &words,
    );
    assert_mentions(chart(",crds.codeflareApi=v1beta2").unwrap_err(), &words);
    let printed = chart(",crds.overwrite=true").unwrap();
    assert!(printed.contains("MCAD 2:") && !printed.contains("podSetInfos:"));
    // An install without a controller takes away the rights of the one before it.
    t.kill_controller();
    install(&[]).unwrap();
    Controller::grant_rights(&t.lab.cluster, &[]);
    t.restart_controller(&[]);
    let default = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/crds/appwrappers.workload.codeflare.dev.yaml"
    );
    assert_mentions(
        t.kubectl(&["apply", "-f", default], "").unwrap_err(),
        &["storedVersions"],
    );
    w.stays("Running");
    let log = std::fs::read_to_string(t.lab.cluster.state.join("muster.log")).unwrap();
    assert!(
        log.contains("serving appwrappers.workload") && !log.contains("not serving"),
        "{log}"
    );
}
