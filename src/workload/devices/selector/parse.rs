//! Turns an expression into a tree of bounded depth that uses only what Muster can evaluate.

use std::collections::BTreeMap;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue};
use cel::parser::Parser;
use regex::bytes::{Regex, RegexBuilder};

use super::error::{SelectorError, invalid, unsupported};
use super::functions;

/// The API server's limit.
const MAX_BYTES: usize = 10 * 1024;
const MAX_BRACKETS: usize = 16;
/// Operators in a row, other than `&&` and `||`, of which the parser makes a balanced tree.
const MAX_CHAIN: usize = 32;
const MAX_DEPTH: usize = 48;
const MAX_PATTERNS: usize = 16;
const MAX_PATTERN_BYTES: usize = 1 << 20;
/// The parser recurses with large frames. Only the pages that it touches take memory.
const PARSER_STACK_BYTES: usize = 64 << 20;
const TYPE_NAMES: [&str; 11] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
];

#[derive(Debug)]
pub struct Parsed {
    pub tree: IdedExpr,
    /// The regular expressions, by their text.
    pub patterns: BTreeMap<String, Regex>,
}

pub fn parse(expression: &str) -> Result<Parsed, SelectorError> {
    if expression.len() > MAX_BYTES {
        return Err(invalid(format!(
            "the expression has {} bytes, and the limit is {MAX_BYTES}",
            expression.len()
        )));
    }
    check_text(expression)?;
    // A thread gives the parser a stack of known size, and contains its panics.
    let parsed = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        thread
            .spawn_scoped(scope, || parse_checked(expression))
            .ok()?
            .join()
            .ok()
    });
    parsed.unwrap_or_else(|| Err(unsupported("Muster's parser failed on the expression")))
}

fn parse_checked(expression: &str) -> Result<Parsed, SelectorError> {
    let parser = Parser::new().enable_optional_syntax(true);
    let mut tree = parser
        .parse(expression)
        .map_err(|all| match all.errors.first() {
            Some(first) if first.msg.contains("literal") => unsupported(&first.msg),
            Some(first) => invalid(format!(
                "line {}, column {}: {}",
                first.pos.0, first.pos.1, first.msg
            )),
            None => invalid("syntax error"),
        })?;
    let mut checker = Checker::default();
    checker.check(&mut tree, 0)?;
    Ok(Parsed {
        tree,
        patterns: checker.patterns,
    })
}

fn too_deep() -> SelectorError {
    unsupported("the expression is nested too deeply for Muster")
}

/// Bounds the parser's recursion, before it starts.
fn check_text(expression: &str) -> Result<(), SelectorError> {
    let text = expression.as_bytes();
    let (mut chain, mut outer_chains, mut conditionals) = (0, Vec::new(), 0);
    let (mut at, mut previous) = (0, b' ');
    while let Some(&byte) = text.get(at) {
        let rest = &text[at..];
        at += match byte {
            b'"' | b'\'' => string_length(rest, matches!(text[..at].last(), Some(b'r' | b'R')))?,
            b'/' if rest.starts_with(b"//") => {
                at += rest.iter().take_while(|&&it| it != b'\n').count();
                continue;
            }
            _ => 1,
        };
        match byte {
            b'`' => return Err(unsupported("Muster cannot evaluate a name in backticks")),
            // The parser takes any run of these for a single one.
            b'!' | b'-' if previous == byte => {
                return Err(unsupported("Muster cannot evaluate a double negation"));
            }
            b'(' | b'[' | b'{' => {
                outer_chains.push(std::mem::take(&mut chain) + usize::from(byte == b'['))
            }
            b')' | b']' | b'}' => chain = outer_chains.pop().unwrap_or(chain),
            b',' | b'&' | b'|' | b':' => chain = 0,
            b'?' if !matches!(previous, b'.' | b'[') => conditionals += 1,
            b'.' | b'+' | b'-' | b'*' | b'/' | b'%' | b'<' | b'>' | b'=' => chain += 1,
            b'i' if is_in_operator(rest) => chain += 1,
            _ => {}
        }
        if chain.max(conditionals) > MAX_CHAIN || outer_chains.len() > MAX_BRACKETS {
            return Err(too_deep());
        }
        if !byte.is_ascii_whitespace() {
            previous = byte;
        }
    }
    Ok(())
}

/// Also true at the end of a name such as `domain`, which only counts one operator too many.
fn is_in_operator(text: &[u8]) -> bool {
    text.starts_with(b"in") && !text.get(2).is_some_and(u8::is_ascii_alphanumeric)
}

/// The length of the string literal that `text` starts with.
fn string_length(text: &[u8], is_raw: bool) -> Result<usize, SelectorError> {
    let is_triple = text.starts_with(b"'''") || text.starts_with(b"\"\"\"");
    let quotes = &text[..if is_triple { 3 } else { 1 }];
    let mut at = quotes.len();
    while let Some(&byte) = text.get(at) {
        match byte {
            _ if text[at..].starts_with(quotes) => return Ok(at + quotes.len()),
            b'\n' | b'\r' if !is_triple => break,
            b'\\' if !is_raw => {
                if !text
                    .get(at + 1)
                    .is_some_and(|it| b"abfnrtv\"'\\?`xXuU0123".contains(it))
                {
                    return Err(invalid("a string has an unknown escape sequence"));
                }
                at += 2;
            }
            _ => at += 1,
        }
    }
    Err(invalid("a string has no closing quote"))
}

#[derive(Default)]
struct Checker {
    variables: Vec<String>,
    patterns: BTreeMap<String, Regex>,
}

impl Checker {
    fn check(&mut self, tree: &mut IdedExpr, depth: usize) -> Result<(), SelectorError> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let depth = depth + 1;
        match &mut tree.expr {
            Expr::Literal(_) => Ok(()),
            Expr::Ident(name) if name == "device" || self.variables.contains(name) => Ok(()),
            Expr::Ident(name) if TYPE_NAMES.contains(&name.as_str()) => Err(unsupported(format!(
                "Muster cannot evaluate the type name {name}"
            ))),
            Expr::Ident(name) => Err(invalid(format!("undeclared reference to {name}"))),
            Expr::Select(select) => self.check(&mut select.operand, depth),
            Expr::Call(call) => self.check_call(call, depth),
            Expr::List(list) if list.optional_indices.is_empty() => list
                .elements
                .iter_mut()
                .try_for_each(|it| self.check(it, depth)),
            Expr::Map(map) => map
                .entries
                .iter_mut()
                .try_for_each(|entry| match &mut entry.expr {
                    EntryExpr::MapEntry(entry) if !entry.optional => {
                        self.check(&mut entry.key, depth)?;
                        self.check(&mut entry.value, depth)
                    }
                    _ => Err(unsupported(
                        "Muster cannot evaluate an optional entry of a map",
                    )),
                }),
            Expr::Comprehension(it) => {
                self.check(&mut it.iter_range, depth)?;
                self.check(&mut it.accu_init, depth)?;
                let outer = self.variables.len();
                self.variables
                    .extend([it.accu_var.clone(), it.iter_var.clone()]);
                for part in [&mut it.loop_cond, &mut it.loop_step, &mut it.result] {
                    self.check(part, depth)?;
                }
                self.variables.truncate(outer);
                Ok(())
            }
            Expr::List(_) => Err(unsupported(
                "Muster cannot evaluate an optional element of a list",
            )),
            Expr::Struct(_) | Expr::Unspecified => {
                Err(unsupported("Muster cannot evaluate a message literal"))
            }
        }
    }

    fn check_call(&mut self, call: &mut CallExpr, depth: usize) -> Result<(), SelectorError> {
        // The parser takes the `cel` of `cel.bind` for a variable.
        if let Some(Expr::Ident(prefix)) = call.target.as_ref().map(|it| &it.expr) {
            let qualified = format!("{prefix}.{}", call.func_name);
            if functions::is_known(&qualified) {
                (call.func_name, call.target) = (qualified, None);
            }
        }
        if !functions::is_known(&call.func_name) {
            return Err(unsupported(format!(
                "Muster cannot evaluate the function {}",
                call.func_name
            )));
        }
        match (call.func_name.as_str(), call.args.as_mut_slice()) {
            (
                "cel.bind",
                [
                    IdedExpr {
                        expr: Expr::Ident(name),
                        ..
                    },
                    value,
                    body,
                ],
            ) => {
                self.check(value, depth)?;
                self.variables.push(name.clone());
                self.check(body, depth)?;
                self.variables.pop();
                return Ok(());
            }
            ("cel.bind", _) => {
                return Err(invalid("cel.bind takes a name, a value and an expression"));
            }
            ("matches" | "find", [.., pattern]) => self.compile_pattern(pattern)?,
            _ => {}
        }
        let mut parts = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        parts.try_for_each(|it| self.check(it, depth))
    }

    fn compile_pattern(&mut self, pattern: &IdedExpr) -> Result<(), SelectorError> {
        let Expr::Literal(LiteralValue::String(text)) = &pattern.expr else {
            return Err(unsupported(
                "Muster can evaluate a regular expression only if it is a literal",
            ));
        };
        let text = text.inner();
        if self.patterns.len() == MAX_PATTERNS {
            return Err(unsupported(format!(
                "Muster evaluates at most {MAX_PATTERNS} regular expressions in a selector"
            )));
        }
        // Without Unicode, `\w` and `\d` mean what they mean in Go, and compile to far less. Text is then held to ASCII.
        let compiled = RegexBuilder::new(text)
            .unicode(false)
            .size_limit(MAX_PATTERN_BYTES)
            .build();
        let compiled = compiled.map_err(|_| {
            unsupported(format!(
                "Muster cannot compile the regular expression {text}"
            ))
        })?;
        self.patterns.insert(text.to_owned(), compiled);
        Ok(())
    }
}
