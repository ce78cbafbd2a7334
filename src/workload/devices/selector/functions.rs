//! The operators and functions that need the values of all their arguments.

use std::cmp::Ordering;
use std::sync::LazyLock;

use cel::common::ast::{CallExpr, Expr, IdedExpr, operators as op};
use cel::{Context, Value};
use kube_cel::KubeCelExt;
use muster_api::Quantity;

use super::error::{SelectorError, invalid, unsupported};
use super::value::{Budget, Outcome, Val, entry};

/// Those that are evaluated in this file, or where the tree is walked.
const OWN: [&str; 23] = [
    "add",
    "asApproximateFloat",
    "asInteger",
    "cel.bind",
    "contains",
    "dyn",
    "endsWith",
    "find",
    "hasValue",
    "isInteger",
    "isQuantity",
    "matches",
    "optional.none",
    "optional.of",
    "or",
    "orValue",
    "quantity",
    "sets.contains",
    "sets.intersects",
    "size",
    "startsWith",
    "sub",
    "value",
];
/// Those that the libraries evaluate. Their results are at most the product of their arguments in size.
const FROM_LIBRARIES: [&str; 23] = [
    "charAt",
    "compareTo",
    "double",
    "indexOf",
    "int",
    "isGreaterThan",
    "isLessThan",
    "isSemver",
    "join",
    "lastIndexOf",
    "lowerAscii",
    "major",
    "minor",
    "patch",
    "replace",
    "semver",
    "sign",
    "split",
    "string",
    "substring",
    "trim",
    "uint",
    "upperAscii",
];
const STEPS_FOR_A_LIBRARY_CALL: usize = 20;

static LIBRARIES: LazyLock<Context<'static>> = LazyLock::new(|| Context::default().with_all());

pub fn is_known(name: &str) -> bool {
    let is_operator =
        name.starts_with('@') || name.contains(|it: char| "!%&*+-/<=>?[|".contains(it));
    is_operator || OWN.contains(&name) || FROM_LIBRARIES.contains(&name)
}

/// A method's receiver is its first argument.
pub fn call(name: &str, is_method: bool, arguments: &[Val], budget: &mut Budget) -> Outcome {
    use Val::{List, Map, Optional, Scalar};
    use Value::{Bytes, Int, Opaque, String as Text};

    let sizes = arguments.iter().map(Val::size);
    budget.spend(match (name, arguments) {
        ("replace" | "join", _) => sizes.fold(32, usize::saturating_mul),
        ("sets.contains" | "sets.intersects", _) | (_, [Map(_), Map(_)]) => {
            sizes.fold(1, usize::saturating_mul)
        }
        _ => sizes.sum(),
    })?;
    let count = |it: usize| Val::of(it as i64);
    let contains = |all: &[Val], wanted: &Val| all.iter().any(|it| it.equals(wanted));
    Ok(match (name, arguments) {
        // Kubernetes' own types refuse to be compared with another type, but only on the left.
        (op::EQUALS, [a @ (Val::Quantity(_) | Scalar(Opaque(_))), b])
            if a.type_name() != b.type_name() =>
        {
            return Err(no_overload(name, arguments));
        }
        (op::EQUALS, [a, b]) => Val::of(a.equals(b)),
        (op::NOT_EQUALS, [a, b]) => Val::of(!a.equals(b)),
        (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, [Scalar(a), Scalar(b)]) => {
            let order = a
                .partial_cmp(b)
                .ok_or_else(|| no_overload(name, arguments))?;
            Val::of(match name {
                op::LESS => order.is_lt(),
                op::LESS_EQUALS => order.is_le(),
                op::GREATER => order.is_gt(),
                _ => order.is_ge(),
            })
        }
        (op::LOGICAL_NOT, [a]) => Val::of(!a.as_bool()?),
        (op::NEGATE, [Scalar(Int(a))]) => {
            Val::of(a.checked_neg().ok_or_else(|| invalid("integer overflow"))?)
        }
        (op::NEGATE, [Scalar(Value::Float(a))]) => Val::of(-a),
        (op::ADD, [List(a), List(b)]) => List(a.iter().chain(b.iter()).cloned().collect()),
        (
            op::ADD | op::SUBSTRACT | op::MULTIPLY | op::DIVIDE | op::MODULO,
            [Scalar(a), Scalar(b)],
        ) => arithmetic(name, a.clone(), b.clone())?,
        (op::IN, [wanted, List(all)]) => Val::of(contains(all, wanted)),
        (op::IN, [key, Map(all)]) => Val::of(entry(all, key).is_some()),
        ("sets.contains", [List(a), List(b)]) => Val::of(b.iter().all(|it| contains(a, it))),
        ("sets.intersects", [List(a), List(b)]) => Val::of(b.iter().any(|it| contains(a, it))),
        ("size", [Scalar(Text(it))]) => count(it.chars().count()),
        ("size", [Scalar(Bytes(it))]) => count(it.len()),
        ("size", [List(it)]) => count(it.len()),
        ("size", [Map(it)]) => count(it.len()),
        ("contains", [Scalar(Text(a)), Scalar(Text(b))]) => Val::of(a.contains(b.as_str())),
        ("startsWith", [Scalar(Text(a)), Scalar(Text(b))]) => Val::of(a.starts_with(b.as_str())),
        ("endsWith", [Scalar(Text(a)), Scalar(Text(b))]) => Val::of(a.ends_with(b.as_str())),
        ("dyn", [it]) => it.clone(),
        ("optional.none", []) => Optional(None),
        ("optional.of", [it]) => Val::optional(Some(it.clone())),
        ("hasValue", [Optional(it)]) => Val::of(it.is_some()),
        ("value", [Optional(it)]) => it
            .as_deref()
            .cloned()
            .ok_or_else(|| invalid("the optional has no value"))?,
        ("quantity", [Scalar(Text(it))]) => quantity(it)?,
        ("isQuantity", [Scalar(Text(it))]) => match quantity(it) {
            Err(error) if error.is_unsupported() => return Err(error),
            parsed => Val::of(parsed.is_ok()),
        },
        (_, [Val::Quantity(milli), rest @ ..]) => {
            return quantity_method(name, *milli, rest)
                .unwrap_or_else(|| Err(no_overload(name, arguments)));
        }
        ("semver", [Scalar(Text(text)), rest @ ..]) => {
            // Build metadata has no part in the order of versions, but the library would compare it.
            let text = text
                .split_once('+')
                .map_or(text.as_str(), |(version, _)| version);
            let arguments = [&[Val::of(text)], rest].concat();
            from_library(name, false, &arguments, budget).map_err(|error| match rest {
                [] if budget.spend(1).is_ok() => {
                    invalid(format!("{text} is not a semantic version"))
                }
                _ => error,
            })?
        }
        ("compareTo" | "isGreaterThan" | "isLessThan", [Scalar(Opaque(_)), Scalar(Opaque(_))]) => {
            from_library(name, is_method, arguments, budget)?
        }
        ("compareTo" | "isGreaterThan" | "isLessThan", _) => {
            return Err(no_overload(name, arguments));
        }
        _ if FROM_LIBRARIES.contains(&name) => from_library(name, is_method, arguments, budget)?,
        _ => return Err(no_overload(name, arguments)),
    })
}

pub fn no_overload(name: &str, arguments: &[Val]) -> SelectorError {
    let types: Vec<_> = arguments.iter().map(Val::type_name).collect();
    invalid(format!(
        "{} does not apply to {}",
        name.trim_matches(['_', '@']),
        types.join(" and ")
    ))
}

fn arithmetic(name: &str, a: Value, b: Value) -> Outcome {
    let result = match (name, a, b) {
        (op::ADD, Value::Bytes(a), Value::Bytes(b)) => {
            Ok([a.as_slice(), b.as_slice()].concat().into())
        }
        (op::ADD, a, b) => a + b,
        (op::SUBSTRACT, a, b) => a - b,
        (op::MULTIPLY, a, b) => a * b,
        (op::DIVIDE, a, b) => a / b,
        (_, a, b) => a % b,
    };
    result
        .map(Val::Scalar)
        .map_err(|error| invalid(error.to_string()))
}

/// The library's quantities overflow when their exponents are far apart, so Muster's own are used.
fn quantity(text: &str) -> Outcome {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let parsed: Quantity = digits
        .parse()
        .map_err(|_| invalid(format!("{text} is not a quantity")))?;
    let decimals = digits.split_once('.').map_or(0, |(_, rest)| {
        rest.bytes().take_while(u8::is_ascii_digit).count()
    });
    let may_be_rounded =
        decimals > 3 || digits.contains(['n', 'u', '-']) || (decimals > 0 && digits.ends_with('m'));
    if may_be_rounded || parsed >= Quantity::MAX {
        return Err(unsupported(format!(
            "the quantity {text} is too fine or too large for Muster"
        )));
    }
    Ok(Val::Quantity(sign * parsed.milli().cast_signed()))
}

fn quantity_method(name: &str, milli: i128, arguments: &[Val]) -> Option<Outcome> {
    let whole = i64::try_from(milli / 1000)
        .ok()
        .filter(|_| milli % 1000 == 0);
    let sum = |other: i128| {
        let sum = if name == "add" {
            milli.checked_add(other)
        } else {
            milli.checked_sub(other)
        };
        sum.map(Val::Quantity)
            .ok_or_else(|| unsupported("a quantity is too large for Muster"))
    };
    Some(Ok(match (name, arguments) {
        ("compareTo", [Val::Quantity(other)]) => Val::of(milli.cmp(other) as i64),
        ("isGreaterThan", [Val::Quantity(other)]) => Val::of(milli.cmp(other) == Ordering::Greater),
        ("isLessThan", [Val::Quantity(other)]) => Val::of(milli.cmp(other) == Ordering::Less),
        ("add" | "sub", [Val::Quantity(other)]) => return Some(sum(*other)),
        ("add" | "sub", [Val::Scalar(Value::Int(other))]) => {
            return Some(sum(i128::from(*other) * 1000));
        }
        ("sign", []) => Val::of(milli.signum() as i64),
        ("isInteger", []) => Val::of(whole.is_some()),
        ("asInteger", []) => {
            return Some(
                whole
                    .map(Val::of)
                    .ok_or_else(|| invalid("the quantity is not an integer")),
            );
        }
        ("asApproximateFloat", []) => Val::of(milli as f64 / 1000.0),
        _ => return None,
    }))
}

/// A library may lack an overload that Kubernetes has, so its errors prove nothing about the selector.
fn from_library(name: &str, is_method: bool, arguments: &[Val], budget: &mut Budget) -> Outcome {
    budget.spend(STEPS_FOR_A_LIBRARY_CALL)?;
    let cannot = || {
        unsupported(format!(
            "Muster cannot evaluate {name} with these arguments"
        ))
    };
    let node = |expr| IdedExpr { id: 0, expr };
    let mut scope = LIBRARIES.new_inner_scope();
    let mut variables = Vec::new();
    let names = ["a", "b", "c", "d"]
        .get(..arguments.len())
        .filter(|it| !it.is_empty())
        .ok_or_else(cannot)?;
    for (&variable, argument) in names.iter().zip(arguments) {
        scope.add_variable_from_value(variable, to_library(argument).ok_or_else(cannot)?);
        variables.push(node(Expr::Ident(variable.to_owned())));
    }
    let target = is_method.then(|| Box::new(variables.remove(0)));
    let call = CallExpr {
        func_name: name.to_owned(),
        target,
        args: variables,
    };
    let result = match scope
        .resolve(&node(Expr::Call(call)))
        .map_err(|_| cannot())?
    {
        Value::List(all) => Val::List(all.iter().cloned().map(Val::Scalar).collect()),
        scalar => Val::Scalar(scalar),
    };
    budget.spend(result.size())?;
    Ok(result)
}

fn to_library(value: &Val) -> Option<Value> {
    match value {
        // The library counts positions in bytes in some places.
        Val::Scalar(Value::String(text)) if !text.is_ascii() => None,
        Val::Scalar(it) => Some(it.clone()),
        Val::List(all) => all
            .iter()
            .map(to_library)
            .collect::<Option<Vec<_>>>()
            .map(Value::from),
        _ => None,
    }
}
