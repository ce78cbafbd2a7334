//! Limits on a file, whatever it holds.

use std::path::Path;

use super::{CHECK, assert_accepted, assert_limit, assert_refused, run, run_on};

const HEAD: &str = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: a}\n";

#[test]
fn a_file_has_at_most_256_mebibytes_and_an_endless_one_is_not_read_to_its_end() {
    let folder = tempfile::tempdir().unwrap();
    let (log, command) = (folder.path().join("log.swf"), ["simulate", "cluster.yaml"]);
    std::fs::write(
        folder.path().join("cluster.yaml"),
        "nodes: [{allocatable: {cpu: 1}}]",
    )
    .unwrap();
    std::fs::write(
        &log,
        "1 0 -1 60 1 -1 -1 1 60 -1 1 1 1 -1 1 -1 -1 -1 ; the rest is a comment",
    )
    .unwrap();
    let grown = |bytes| {
        std::fs::File::options()
            .write(true)
            .open(&log)
            .unwrap()
            .set_len(bytes)
            .unwrap();
        run_on(&command, &log)
    };
    assert_accepted(grown(256 << 20), "1 job on 1 node");
    assert_refused(grown((256 << 20) + 1), "limit of 256 MiB");
    assert_refused(run_on(CHECK, Path::new("/dev/zero")), "limit of 256 MiB");
}

#[test]
fn a_document_has_at_most_80_levels() {
    let block = |levels: usize| format!("{HEAD}spec:\n{}1", "- ".repeat(levels - 1));
    assert_limit(CHECK, [80, 1_000_000], "nested more than 80 levels", block);
    let flow = |levels: usize| {
        format!(
            "{HEAD}spec: {}{}",
            "[".repeat(levels - 1),
            "]".repeat(levels - 1)
        )
    };
    assert_limit(CHECK, [80, 1_000_000], "nested more than 80 levels", flow);
}

#[test]
fn aliases_stand_for_at_most_a_million_values_in_a_whole_file() {
    let document = |aliases| {
        format!(
            "{HEAD}a: &a [{}]\nb: [{}]\n---\n",
            "1,".repeat(998),
            "*a,".repeat(aliases)
        )
    };
    assert_accepted(run(CHECK, document(1000)), "serviceaccount/a");
    assert_refused(run(CHECK, document(1001)), "limit of 1000000 values");
    assert_refused(
        run(CHECK, document(900).repeat(100)),
        "limit of 1000000 values",
    );
    let doubling = String::from_iter(
        (1..60).map(|level| format!("l{level}: &l{level} [*l{0}, *l{0}]\n", level - 1)),
    );
    assert_refused(
        run(CHECK, format!("{HEAD}l0: &l0 1\n{doubling}")),
        "limit of 1000000 values",
    );
}

#[test]
fn aliases_stand_for_at_most_64_mebibytes_of_text() {
    let make = |aliases| {
        format!(
            "{HEAD}a: &a {}\nb: [{}]",
            "a".repeat(1 << 20),
            "*a,".repeat(aliases)
        )
    };
    assert_limit(CHECK, [64, 100_000], "limit of 64 MiB", make);
}

#[test]
fn many_fields_or_a_long_name_above_many_values_are_not_squared() {
    let fields = String::from_iter((0..100_000).map(|index| format!("k{index}: 1\n")));
    assert_accepted(run(CHECK, format!("{HEAD}{fields}")), "serviceaccount/a");
    let (name, values) = ("k".repeat(500_000), "1,".repeat(100_000));
    let item = format!(
        "{{name: a, template: {{apiVersion: example.com/v1, kind: Any, ? {name} : [{values}]}}}}"
    );
    let wrapper = format!(
        "apiVersion: muster.dev/v1alpha1\nkind: Wrapper\nmetadata: {{name: a}}\nspec: {{items: [{item}]}}"
    );
    assert_accepted(run(CHECK, wrapper), "the gang: 0 pods");
}
