//! The lines of a log that tell why its program failed. A program that shuts down in order writes many more after them.

const LINES: usize = 15;
/// Of an excerpt that is too long, this many lines are from its start and the rest from its end.
const FIRST_LINES: usize = 7;
const LINE_CHARACTERS: usize = 600;
/// How Python, the JVM, Go and Rust begin to tell of what nothing has caught.
const UNCAUGHT: [&str; 4] = [
    "Traceback (most recent call last):",
    "Exception in thread ",
    "panic: ",
    "thread 'main'",
];

/// Whether a logger's level is among the first words of a line, where it follows the time.
fn has_level(line: &str, levels: &[&str]) -> bool {
    let start: String = line.chars().take(60).collect();
    !is_indented(line)
        && start
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| levels.contains(&word))
}

fn is_indented(line: &str) -> bool {
    line.starts_with([' ', '\t'])
}

fn shortened(line: &str) -> String {
    line.char_indices()
        .nth(LINE_CHARACTERS)
        .map_or(line.to_owned(), |(end, _)| format!("{}...", &line[..end]))
}

pub fn end(log: &str) -> Vec<String> {
    let lines = Vec::from_iter(log.lines());
    lines[lines.len().saturating_sub(LINES)..]
        .iter()
        .map(|line| shortened(line))
        .collect()
}

/// From the last uncaught exception on, or else from the last error, without routine lines and outer stack frames.
pub fn cause(log: &str) -> Vec<String> {
    let lines = Vec::from_iter(log.lines());
    let uncaught = lines
        .iter()
        .rposition(|line| UNCAUGHT.iter().any(|start| line.starts_with(start)));
    let Some(start) = uncaught.or_else(|| {
        lines
            .iter()
            .rposition(|line| has_level(line, &["ERROR", "FATAL"]))
    }) else {
        return end(log);
    };
    // The message of an exception can have such a word too.
    let is_routine = |line: &str| {
        let is_timed = line.starts_with(|c: char| c.is_ascii_digit() || "[{".contains(c));
        line.trim().is_empty()
            || (is_timed && has_level(line, &["TRACE", "DEBUG", "INFO", "WARN", "WARNING"]))
    };
    let rest = Vec::from_iter(
        lines[start..]
            .iter()
            .copied()
            .filter(|line| !is_routine(line)),
    );
    let mut kept = Vec::new();
    for run in rest.chunk_by(|a, b| is_indented(a) == is_indented(b)) {
        // The innermost frame is the JVM's first, and Python's last.
        let frame = run
            .iter()
            .rposition(|line| line.trim_start().starts_with("File \""));
        kept.extend_from_slice(match frame {
            _ if run[0].starts_with("\tat ") => &run[..1],
            Some(last) => &run[last..],
            None => run,
        });
    }
    if kept.len() > LINES {
        kept.splice(
            FIRST_LINES..kept.len() - (LINES - FIRST_LINES - 1),
            ["[...]"],
        );
    }
    kept.into_iter().map(shortened).collect()
}

/// What the API server last refused to a Spark driver, which logs that and carries on.
pub fn refusal(log: &str) -> Option<String> {
    let (_, words) = log
        .lines()
        .rev()
        .find_map(|line| line.split_once("KubernetesClientException: "))?;
    // The client goes on to repeat the whole answer.
    Some(shortened(words.split(" Received status: ").next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routine(count: usize) -> String {
        "26/01/02 10:00:00 INFO ShutdownHookManager: Deleting a directory\n".repeat(count)
    }

    #[test]
    fn a_python_exception_is_found_before_the_lines_of_the_shutdown() {
        let trace = "Traceback (most recent call last):\n  File \"a.py\", line 9, in <module>\n    load()\n  \
                     File \"a.py\", line 2, in load\n    raise KeyError(day)\nKeyError: 'INFO monday'\n";
        let log = format!("{}{trace}{}", routine(30), routine(30));
        let lines = [
            "Traceback (most recent call last):",
            "  File \"a.py\", line 2, in load",
            "    raise KeyError(day)",
        ];
        assert_eq!(
            cause(&log),
            [&lines[..], &["KeyError: 'INFO monday'"]].concat()
        );
    }

    #[test]
    fn a_jvm_exception_keeps_every_cause_and_one_frame_of_each() {
        let frames =
            "\tat a.B.inner(B.java:1)\n".to_owned() + &"\tat a.B.outer(B.java:2)\n".repeat(40);
        let (first, second) = (
            "Exception in thread \"main\" a.Stop: cannot start",
            "Caused by: a.Denied: pods is forbidden",
        );
        let log = format!(
            "{first}\n{frames}{}{second}\n{frames}\t... 9 more\n{}",
            routine(1),
            routine(20)
        );
        assert_eq!(
            cause(&log),
            [
                first,
                "\tat a.B.inner(B.java:1)",
                second,
                "\tat a.B.inner(B.java:1)"
            ]
        );
    }

    #[test]
    fn an_exception_that_was_handled_does_not_hide_the_last_lines() {
        let log = format!(
            "Traceback (most recent call last):\nOSError: retrying\n{}disk full\n",
            "step\n".repeat(99)
        );
        let lines = cause(&log);
        assert_eq!(
            (lines.len(), &*lines[1], &*lines[7], &*lines[14]),
            (15, "OSError: retrying", "[...]", "disk full")
        );
    }

    #[test]
    fn without_an_exception_it_is_the_last_error_or_else_the_end() {
        let error = "26/01/02 10:00:00 ERROR Allocator: too many executors have failed";
        assert_eq!(
            cause(&format!("{}{error}\n{}", routine(3), routine(20))),
            [error]
        );
        assert_eq!(cause(&routine(20)).len(), 15);
        assert!(cause("").is_empty());
    }

    #[test]
    fn a_refusal_is_quoted_without_the_repeated_answer() {
        let log = "a.KubernetesClientException: Message: Pod \"e\" is invalid. Received status: Status(code=422)\n\tat a";
        assert_eq!(refusal(log).unwrap(), "Message: Pod \"e\" is invalid.");
        assert_eq!(refusal(&routine(2)), None);
    }
}
