//! Standard output and standard error.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use super::error::CommandError;
use crate::app::report::text::{Tone, safe_lines};

fn print(mut out: impl Write, text: &str) -> Result<bool, CommandError> {
    match writeln!(out, "{text}") {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(CommandError::Print(cause)),
        result => Ok(result.is_ok()),
    }
}

/// Prints a line as it is. Returns false once standard output is closed, as by `head`, which is no error.
pub fn say(text: &str) -> Result<bool, CommandError> {
    print(std::io::stdout(), text)
}

/// As `say`, for text from `Tone::paint`. Its colour is kept only on a terminal, and not with NO_COLOR.
pub fn show(painted: &str) -> Result<bool, CommandError> {
    print(anstream::stdout(), painted)
}

/// As `show`, on standard error, for progress. A closed standard error is no reason to stop.
pub fn note(painted: &str) {
    _ = print(anstream::stderr(), painted);
}

/// Control characters in the message are escaped.
pub fn warn(message: impl Display) {
    note(&format!(
        "{} {}",
        Tone::Warning.paint("warning:"),
        safe_lines(&message.to_string())
    ));
}

/// Control characters in the message are escaped.
pub fn error(message: impl Display) {
    note(&format!(
        "{} {}",
        Tone::Bad.paint("error:"),
        safe_lines(&message.to_string())
    ));
}

/// One error that has every failure, a line each.
pub fn all_of(results: Vec<Result<(), CommandError>>) -> Result<(), CommandError> {
    let failures = Vec::from_iter(results.into_iter().filter_map(Result::err));
    if failures.is_empty() {
        Ok(())
    } else {
        Err(CommandError::Several(failures))
    }
}
