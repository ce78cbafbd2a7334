//! Walks a selector's tree for one device.

use cel::Value;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, operators as op};

use super::device::Device;
use super::error::{SelectorError, invalid, unsupported};
use super::functions::{self, no_overload};
use super::parse::Parsed;
use super::value::{Budget, Outcome, Val, entry};

const STEPS_FOR_A_PATTERN: usize = 10;

pub fn evaluate(
    parsed: &Parsed,
    device: &mut Device,
    budget: &mut Budget,
) -> Result<bool, SelectorError> {
    let mut walk = Walk {
        parsed,
        device,
        budget,
        variables: Vec::new(),
    };
    walk.value(&parsed.tree)?.as_bool()
}

struct Walk<'a, 'd> {
    parsed: &'a Parsed,
    device: &'a mut Device<'d>,
    budget: &'a mut Budget,
    /// A variable may hold an error, which counts only if the variable is used.
    variables: Vec<(&'a str, Outcome)>,
}

impl<'a> Walk<'a, '_> {
    fn value(&mut self, tree: &'a IdedExpr) -> Outcome {
        self.budget.spend(1)?;
        match &tree.expr {
            Expr::Literal(literal) => {
                let value = Value::try_from(literal.to_val().as_ref())
                    .map_err(|error| unsupported(error.to_string()))?;
                self.made(Val::Scalar(value))
            }
            Expr::Ident(name) => {
                let found = self.variables.iter().rfind(|(it, _)| it == name);
                // Parsing has refused every other unknown name.
                found.map_or(Ok(Val::Device), |(_, value)| value.clone())
            }
            Expr::Select(select) => {
                let (operand, key) = (self.value(&select.operand)?, Val::of(select.field.as_str()));
                if select.test {
                    Ok(Val::of(self.look_up(&operand, &key)?.is_some()))
                } else {
                    self.index(&operand, &key, false)
                }
            }
            Expr::Call(call) => self.call(call),
            Expr::List(list) => {
                let elements = list.elements.iter().map(|it| self.plain(it));
                let list = Val::List(elements.collect::<Result<_, _>>()?);
                self.made(list)
            }
            Expr::Map(map) => {
                let mut entries = Vec::new();
                for it in &map.entries {
                    if let EntryExpr::MapEntry(it) = &it.expr {
                        entries.push((self.plain(&it.key)?, self.plain(&it.value)?));
                    }
                }
                // Of two equal keys the last one counts.
                entries.reverse();
                self.made(Val::Map(entries.into()))
            }
            Expr::Comprehension(it) => self.comprehension(it),
            Expr::Struct(_) | Expr::Unspecified => {
                Err(unsupported("Muster cannot evaluate a message literal"))
            }
        }
    }

    fn made(&mut self, value: Val) -> Outcome {
        self.budget.spend(value.size() - 1)?;
        Ok(value)
    }

    /// The value, with a part of the device as a plain map.
    fn plain(&mut self, tree: &'a IdedExpr) -> Outcome {
        let value = self.value(tree)?;
        self.device.spell_out(value, self.budget)
    }

    fn look_up(&mut self, container: &Val, key: &Val) -> Result<Option<Val>, SelectorError> {
        self.budget.spend(key.size() - 1)?;
        match (container, key) {
            (Val::Device, Val::Scalar(Value::String(name))) => self.device.field(name).map(Some),
            // A domain that the device lacks is an empty map.
            (Val::Domains(section), Val::Scalar(Value::String(domain))) => {
                Ok(Some(Val::Domain(*section, domain.clone())))
            }
            (Val::Domain(section, domain), Val::Scalar(Value::String(name))) => {
                self.device.entry(*section, domain, name, self.budget)
            }
            (Val::Map(all), _) => {
                self.budget.spend(container.size())?;
                Ok(entry(all, key).cloned())
            }
            (Val::List(all), Val::Scalar(Value::Int(at))) => Ok(usize::try_from(*at)
                .ok()
                .and_then(|at| all.get(at))
                .cloned()),
            (Val::List(_), _) => Err(unsupported("Muster can index a list only by an int")),
            (Val::Optional(Some(inner)), _) => self.look_up(inner, key),
            (Val::Optional(None), _) => Ok(None),
            _ => Err(invalid(format!("{} has no fields", container.type_name()))),
        }
    }

    fn index(&mut self, container: &Val, key: &Val, is_optional: bool) -> Outcome {
        let found = self.look_up(container, key)?;
        if is_optional || matches!(container, Val::Optional(_)) {
            return Ok(Val::optional(found));
        }
        found.ok_or_else(|| match key {
            Val::Scalar(Value::String(name)) => invalid(format!("no such key: {name}")),
            _ => invalid("no such key or index"),
        })
    }

    fn call(&mut self, call: &'a CallExpr) -> Outcome {
        let name = call.func_name.as_str();
        let parts: Vec<_> = call
            .target
            .as_deref()
            .into_iter()
            .chain(&call.args)
            .collect();
        match (name, parts.as_slice()) {
            (op::LOGICAL_AND, [a, b]) => self.logical(false, a, b),
            (op::LOGICAL_OR, [a, b]) => self.logical(true, a, b),
            (op::CONDITIONAL, [condition, a, b]) => {
                let chosen = if self.value(condition)?.as_bool()? {
                    a
                } else {
                    b
                };
                self.value(chosen)
            }
            (op::NOT_STRICTLY_FALSE, [it]) => Ok(Val::of(
                self.value(it).and_then(|it| it.as_bool()) != Ok(false),
            )),
            (op::INDEX | op::OPT_INDEX | op::OPT_SELECT, [container, key]) => {
                let (container, key) = (self.value(container)?, self.value(key)?);
                self.index(&container, &key, name != op::INDEX)
            }
            (op::IN, [key, container]) => match (self.plain(key)?, self.value(container)?) {
                (key @ Val::Scalar(Value::String(_)), domain @ Val::Domain(..)) => {
                    Ok(Val::of(self.look_up(&domain, &key)?.is_some()))
                }
                (key, container) => {
                    let container = self.device.spell_out(container, self.budget)?;
                    functions::call(name, false, &[key, container], self.budget)
                }
            },
            (
                "cel.bind",
                [
                    IdedExpr {
                        expr: Expr::Ident(variable),
                        ..
                    },
                    value,
                    body,
                ],
            ) => {
                let value = self.value(value);
                self.variables.push((variable, value));
                let result = self.value(body);
                self.variables.pop();
                result
            }
            ("or" | "orValue", [optional, otherwise]) => match self.value(optional)? {
                Val::Optional(Some(it)) if name == "orValue" => Ok(Val::clone(&it)),
                Val::Optional(None) => self.value(otherwise),
                it @ Val::Optional(_) => Ok(it),
                other => Err(no_overload(name, &[other])),
            },
            ("matches" | "find", [text, pattern]) => {
                let arguments = [self.value(text)?, self.value(pattern)?];
                self.search(name, &arguments)
            }
            _ => {
                let arguments = parts
                    .iter()
                    .map(|it| self.plain(it))
                    .collect::<Result<Vec<_>, _>>()?;
                functions::call(name, call.target.is_some(), &arguments, self.budget)
            }
        }
    }

    /// A side that has the `deciding` value gives the result, even if the other side fails.
    fn logical(&mut self, deciding: bool, a: &'a IdedExpr, b: &'a IdedExpr) -> Outcome {
        let a = self.value(a).and_then(|it| it.as_bool());
        if a == Ok(deciding) {
            return Ok(Val::of(deciding));
        }
        match (a, self.value(b).and_then(|it| it.as_bool())) {
            (_, Ok(b)) if b == deciding => Ok(Val::of(deciding)),
            // What Muster could not evaluate might have decided.
            (_, Err(error)) if error.is_unsupported() => Err(error),
            (a, b) => a.and(b).map(Val::of),
        }
    }

    fn search(&mut self, name: &str, arguments: &[Val; 2]) -> Outcome {
        let [
            Val::Scalar(Value::String(text)),
            Val::Scalar(Value::String(pattern)),
        ] = arguments
        else {
            return Err(no_overload(name, arguments));
        };
        self.budget
            .spend(STEPS_FOR_A_PATTERN + arguments[0].size() * arguments[1].size())?;
        let pattern = self
            .parsed
            .patterns
            .get(pattern.as_str())
            .filter(|_| text.is_ascii());
        let pattern = pattern.ok_or_else(|| {
            unsupported("Muster matches regular expressions only against ASCII text")
        })?;
        Ok(match name {
            "matches" => Val::of(pattern.is_match(text.as_bytes())),
            _ => Val::of(
                pattern
                    .find(text.as_bytes())
                    .map_or("", |it| &text[it.range()]),
            ),
        })
    }

    /// What the parser makes of `all`, `exists`, `exists_one`, `map` and `filter`.
    fn comprehension(&mut self, it: &'a ComprehensionExpr) -> Outcome {
        let elements = match self.plain(&it.iter_range)? {
            Val::List(all) => all,
            Val::Map(all) => all.iter().map(|(key, _)| key.clone()).collect(),
            other => return Err(invalid(format!("{} has no elements", other.type_name()))),
        };
        self.budget.spend(elements.len())?;
        let mut accumulated = self.value(&it.accu_init);
        let outer = self.variables.len();
        for element in elements.iter() {
            self.variables.push((&it.accu_var, accumulated.clone()));
            self.variables.push((&it.iter_var, Ok(element.clone())));
            let goes_on = self.value(&it.loop_cond).and_then(|it| it.as_bool());
            if goes_on == Ok(true) {
                accumulated = self.value(&it.loop_step);
            }
            self.variables.truncate(outer);
            if !goes_on? {
                break;
            }
        }
        self.variables.push((&it.accu_var, accumulated));
        let result = self.value(&it.result);
        self.variables.pop();
        result
    }
}
