//! No crates, folders or files of `src/` may depend on each other in a cycle.
//!
//! A file depends on the file that defines each item that it names, in a `use` or in an inline path. Re-exports are
//! followed to the definition. A parent's `mod` and `pub use` lines are no dependency, and test code is left out.
//! Types are not inferred, so a method call adds no dependency on the file that has the `impl`.
#![cfg(test)]

mod examples;
mod graph;
mod modules;
mod resolve;

use std::path::Path;

use crate::modules::Sources;

fn read_sources(folder: &Path, sources: &mut Sources) {
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            read_sources(&path, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(path.clone(), std::fs::read_to_string(path).unwrap());
        }
    }
}

/// A description of each cycle.
fn cycles(sources: &Sources) -> Vec<String> {
    graph::cycles(&resolve::dependencies(&modules::parse(sources)))
}

#[test]
fn the_source_has_no_cycles() {
    let mut sources = Sources::new();
    read_sources(Path::new("src"), &mut sources);
    assert!(
        sources.contains_key(Path::new("src/main.rs")),
        "this is not the project's folder"
    );
    let cycles = cycles(&sources);
    assert!(
        cycles.is_empty(),
        "cycles found: {}\n\n{}",
        cycles.len(),
        cycles.join("\n")
    );
}
