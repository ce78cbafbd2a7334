//! The limits of `docs/reference/limits.md`, on the real program under a cap on memory and CPU time. It needs no cluster.
#![cfg(test)]

mod files;
mod traces;
mod wrappers;

use std::path::Path;
use std::process::Command;

const CHECK: &[&str] = &["check", "--offline", "--filename"];
const SIMULATE: &[&str] = &["simulate"];

/// Its output, or its errors. A cap ends it by a signal, which fails the test. Load adds nothing to CPU time, and the
/// cap is several times what the slowest case needs in a debug build.
fn run_on(command: &[&str], file: &Path) -> Result<String, String> {
    let mut capped = Command::new("prlimit");
    capped
        .args([
            "--as=2147483648",
            "--cpu=60",
            "--core=0",
            env!("CARGO_BIN_EXE_muster"),
        ])
        .args(command);
    let output = capped
        .current_dir(file.parent().unwrap())
        .arg(file.file_name().unwrap())
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    match output.status.code() {
        Some(0) => Ok(text(output.stdout)),
        Some(1) => Err(text(output.stderr)),
        _ => panic!("{}: {:.2000}", output.status, text(output.stderr)),
    }
}

fn run(command: &[&str], text: impl ToString) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("in.yaml");
    std::fs::write(&file, text.to_string()).unwrap();
    run_on(command, &file)
}

#[track_caller]
fn assert_refused(answer: Result<String, String>, words: &str) {
    let Err(errors) = answer else {
        panic!("it is accepted, and not refused with {words:?}")
    };
    assert!(
        errors.contains(words),
        "{words:?} is not in: {errors:.2000}"
    );
}

#[track_caller]
fn assert_accepted(answer: Result<String, String>, words: &str) {
    let output = answer.unwrap_or_else(|errors| panic!("{errors:.2000}"));
    assert!(
        output.contains(words),
        "{words:?} is not in: {output:.2000}"
    );
}

/// `make` gives an input of a size. It is accepted at the limit, and refused with these words just past it and at `far`.
#[track_caller]
fn assert_limit<T: ToString>(
    command: &[&str],
    [limit, far]: [usize; 2],
    words: &str,
    make: impl Fn(usize) -> T,
) {
    if let Err(errors) = run(command, make(limit)) {
        panic!("it is refused at the limit: {errors:.2000}");
    }
    assert_refused(run(command, make(limit + 1)), words);
    assert_refused(run(command, make(far)), words);
}
