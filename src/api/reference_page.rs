//! What the tests that generate the manual's reference pages share: Markdown, and the check of a stored page.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::Path;

const REWRITE: &str = "MUSTER_WRITE_REFERENCE=1 cargo test --workspace --lib reference_page";

/// A page of `docs/reference` while it is being generated.
pub struct Page {
    file: &'static str,
    source: &'static str,
    blocks: Vec<String>,
    undescribed: Vec<String>,
}

impl Page {
    /// `source` tells whoever wants to edit the page where its text comes from.
    pub fn new(file: &'static str, source: &'static str) -> Self {
        Self {
            file,
            source,
            blocks: Vec::new(),
            undescribed: Vec::new(),
        }
    }

    /// Adds Markdown that stands between blank lines.
    pub fn add(&mut self, block: impl AsRef<str>) {
        let block = block.as_ref().trim_end();
        if !block.is_empty() {
            self.blocks.push(block.to_owned());
        }
    }

    /// Adds a list entry with a name, short facts in brackets, and further blocks below them.
    pub fn add_entry(&mut self, name: &str, facts: &[String], blocks: &[String]) {
        self.add(format!("- **{}** ({})", code(name), facts.join("; ")));
        for block in blocks {
            self.add(String::from_iter(
                block.lines().map(|line| format!("  {line}\n")),
            ));
        }
    }

    pub fn add_table<const N: usize>(&mut self, header: [&str; N], rows: &[[String; N]]) {
        let mut table = format!("| {} |\n{}|\n", header.join(" | "), "|---".repeat(N));
        for row in rows {
            // A bar ends a cell even inside a code span.
            let cells = row.each_ref().map(|cell| cell.replace('|', "\\|"));
            table += &format!("| {} |\n", cells.join(" | "));
        }
        self.add(table);
    }

    /// The description of `subject` as Markdown that ends a sentence. If it is empty, `check` will fail.
    pub fn description(&mut self, subject: &str, plain: &str) -> String {
        let plain = plain.trim().trim_end_matches('.');
        if plain.is_empty() {
            self.undescribed.push(subject.to_owned());
        }
        text(plain) + "."
    }

    /// Fails unless the stored page is this one. With `MUSTER_WRITE_REFERENCE` set, it stores this one first.
    pub fn check(self) {
        let Self { file, source, .. } = self;
        assert!(
            self.undescribed.is_empty(),
            "{} must have a description. Write it in {source}, and run `{REWRITE}`",
            self.undescribed.join(", ")
        );
        let page = format!(
            "<!-- This page is generated from {source}. Edit the source, and run:\n{REWRITE} -->\n\n{}\n",
            self.blocks.join("\n\n")
        );
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../../docs/reference")
            .join(file);
        if std::env::var_os("MUSTER_WRITE_REFERENCE").is_some() {
            std::fs::write(&path, &page).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).is_ok_and(|stored| stored == page),
            "docs/reference/{file} is out of date: run `{REWRITE}`"
        );
    }
}

pub fn code(plain: &str) -> String {
    if plain.contains('`') {
        format!("`` {plain} ``")
    } else {
        format!("`{plain}`")
    }
}

/// Each value as code, with commas between them.
pub fn codes(values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(values.into_iter().map(|value| code(value.as_ref()))).join(", ")
}

/// One line of Markdown that reads as `plain` does. Only what stands between a pair of backticks is markup.
pub fn text(plain: &str) -> String {
    let plain = plain.replace('\n', " ");
    let (mut markdown, mut rest) = (String::new(), plain.as_str());
    while let Some((before, after)) = rest.split_once('`')
        && let Some((inside, after)) = after.split_once('`')
    {
        markdown += &(words(before) + &code(inside));
        rest = after;
    }
    markdown + &words(rest)
}

/// A flag becomes code, because mdBook would turn its two hyphens into a dash.
fn words(plain: &str) -> String {
    let word = |word: &str| {
        if word.starts_with("--") {
            let flag = word.trim_end_matches(['.', ',', ';', ':', ')']);
            return code(flag) + &word[flag.len()..];
        }
        String::from_iter(word.chars().flat_map(|c| {
            let is_markup = "\\`*_<>[]{}~&#$".contains(c);
            is_markup.then_some('\\').into_iter().chain([c])
        }))
    };
    Vec::from_iter(plain.split(' ').map(word)).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_and_code_stays_code() {
        for (plain, markdown) in [
            ("<x> *a* {{#b}} [c]", r"\<x\> \*a\* \{\{\#b\}\} \[c\]"),
            ("`<x>_*` or _", r"`<x>_*` or \_"),
            ("one ` alone", r"one \` alone"),
            ("Give --wait=false.", "Give `--wait=false`."),
        ] {
            assert_eq!(text(plain), markdown);
        }
    }

    #[test]
    fn a_bar_does_not_end_a_cell() {
        let mut page = Page::new("", "");
        page.add_table(["a"], &[[text("x|y `x|y`")]]);
        assert_eq!(page.blocks, ["| a |\n|---|\n| x\\|y `x\\|y` |"]);
    }

    #[test]
    #[should_panic(expected = "spec.new must have a description")]
    fn a_missing_description_fails_the_check() {
        let mut page = Page::new("", "");
        page.description("spec.new", " ");
        page.check();
    }
}
