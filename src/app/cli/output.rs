//! Standard output and standard error.

use std::io::{ErrorKind, Write};

use crate::app::report::text::{Tone, safe_lines};

fn print(mut out: impl Write, text: &str) -> Result<bool, String> {
    match writeln!(out, "{text}") {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(format!("cannot print: {cause}")),
        result => Ok(result.is_ok()),
    }
}

/// Prints a line as it is. Returns false once standard output is closed, as by `head`, which is no error.
pub fn say(text: &str) -> Result<bool, String> {
    print(std::io::stdout(), text)
}

/// As `say`, for text from `Tone::paint`. Its colour is kept only on a terminal, and not with NO_COLOR.
pub fn show(painted: &str) -> Result<bool, String> {
    print(anstream::stdout(), painted)
}

/// As `show`, on standard error, for progress. A closed standard error is no reason to stop.
pub fn note(painted: &str) {
    _ = print(anstream::stderr(), painted);
}

/// Control characters in the message are escaped.
pub fn warn(message: &str) {
    note(&format!("{} {}", Tone::Warning.paint("warning:"), safe_lines(message)));
}

/// Control characters in the message are escaped.
pub fn error(message: &str) {
    note(&format!("{} {}", Tone::Bad.paint("error:"), safe_lines(message)));
}

/// One error that has every failure, a line each.
pub fn all_of(results: Vec<Result<(), String>>) -> Result<(), String> {
    let failures = Vec::from_iter(results.into_iter().filter_map(Result::err));
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}
