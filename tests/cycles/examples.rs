//! Small projects that show what counts as a cycle.

fn report(files: &[(&str, &str)]) -> String {
    crate::cycles(
        &files
            .iter()
            .map(|(path, text)| (format!("src/{path}").into(), (*text).into()))
            .collect(),
    )
    .concat()
}

/// Whether this text in `b.rs` closes a cycle, when `a.rs` uses `B` and the root re-exports `A`.
fn closes_a_cycle(text: &str) -> bool {
    let root = "mod a; mod b; pub use a::A; pub use b::B;";
    let (a, b) = (
        "use super::B; pub struct A; pub fn f() {}",
        format!("pub struct B; {text}"),
    );
    !report(&[("lib.rs", root), ("a.rs", a), ("b.rs", &b)]).is_empty()
}

#[test]
fn a_cycle_of_files_is_named_with_what_each_uses() {
    let files = [
        ("lib.rs", "mod a; mod b; mod c; pub use c::C;"),
        ("a.rs", "use crate::b::B; pub struct A;"),
        ("b.rs", "use super::C; pub struct B;"),
        ("c.rs", "pub struct C(crate::a::A);"),
    ];
    let expected = "3 entries depend on each other:
  src/a.rs -> src/b.rs -> src/c.rs -> src/a.rs
    src/a.rs uses B of src/b.rs
    src/b.rs uses C of src/c.rs
    src/c.rs uses A of src/a.rs
";
    assert_eq!(report(&files), expected);
}

#[test]
fn every_way_to_name_an_item_counts() {
    for text in [
        "use super::A;",
        "use crate::{a::{A as Other}};",
        "pub use crate::a::A;",
        "use super::*; fn g(_: A) {}",
        "use crate::a::{self}; fn g() { a::f() }",
        "fn g() { use crate::a::f; }",
        "fn g() { println!(\"{:?}\", [crate::a::f()]) }",
        "struct C { #[serde(default = \"crate::a::f\")] field: () }",
        "mod inner { type C = Vec<super::super::A>; }",
        "#[cfg(not(test))] use super::A;",
    ] {
        assert!(closes_a_cycle(text), "{text}");
    }
}

#[test]
fn test_code_and_unrelated_names_do_not_count() {
    for text in [
        "",
        "#[cfg(test)] mod tests { use crate::A; }",
        "#[cfg(any(test, feature = \"testing\"))] pub mod testing;",
        "impl B { #[cfg(test)] fn g(_: crate::A) {} }",
        "use other::A; fn g(_: A) {}",
        "use crate::a::*; fn g(f: u8) -> u8 { f }",
    ] {
        assert!(!closes_a_cycle(text), "{text}");
    }
}

#[test]
fn a_parent_depends_on_a_child_only_if_its_code_uses_it() {
    let with = |code: &str| {
        let root = format!("mod run; pub use run::run; pub struct Shared; {code}");
        report(&[
            ("lib.rs", &root),
            ("run.rs", "pub fn run(_: super::Shared) {}"),
        ])
    };
    assert_eq!(with(""), "");
    assert!(with("fn start() { run(Shared) }").contains("src/lib.rs uses run of src/run.rs"));
}

#[test]
fn folders_and_crates_can_form_a_cycle_though_their_files_do_not() {
    let folders = [
        ("lib.rs", "mod a; mod b;"),
        ("a/mod.rs", "pub mod low; use crate::b::B;"),
        ("a/low.rs", "pub struct Low;"),
        ("b/mod.rs", "pub struct B(crate::a::low::Low);"),
    ];
    assert!(report(&folders).contains("src/a -> src/b -> src/a\n"));
    let crates = [
        ("a/lib.rs", "mod low; pub use low::Low; use muster_b::B;"),
        ("a/low.rs", "pub struct Low;"),
        ("b/lib.rs", "pub struct B(muster_a::Low);"),
    ];
    assert!(report(&crates).contains("src/a -> src/b -> src/a\n"));
}
