//! A CEL expression over `row`. Its errors name a position or a kind of fault, and never a row's value.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use cel::{
    Context, Env, ExecutionError, IdedExpr, Program, RuntimeOptions, Value,
    common::ast::{EntryExpr, Expr, LiteralValue},
    extensions,
    objects::{Key, Map},
};

use super::declared;
use crate::{
    json,
    schema::{Column, ColumnKind},
};

const ROW: &str = "row";
const MAX_DEPTH: usize = 32;
const MAX_ITERATIONS: u64 = 100_000;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(extensions::strings).and_then(|()| env.add_extension(extensions::math)).expect("no name clashes");
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

pub struct Expression {
    program: Program,
    /// The columns that it reads: each one's index, name and kind.
    reads: Vec<(usize, Key, ColumnKind)>,
}

impl Expression {
    pub fn compile(source: &str, columns: &[Column]) -> Result<Self, String> {
        // The parser recurses in large frames, so it gets a stack that the longest expression can't fill.
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(256 << 20);
            let parsing =
                parser.spawn_scoped(scope, || Self::parse(source, columns)).map_err(|error| error.to_string())?;
            parsing.join().unwrap_or_else(|_| Err("it is not CEL".into()))
        })
    }

    fn parse(source: &str, columns: &[Column]) -> Result<Self, String> {
        let program = ENV.compile(source).map_err(|errors| match errors.errors.first() {
            Some(error) => format!("at {}:{}, {:.200}", error.pos.0.max(1), error.pos.1.max(1), error.msg),
            None => "it is not CEL".into(),
        })?;
        let mut walk = Walk { columns, reads: BTreeSet::new(), variables: Vec::new(), depth: 0 };
        walk.visit(program.expression()).map_err(|(id, cause)| format!("at {}, {cause}", position(&program, id)))?;
        let read = |index: usize| (index, Key::from(columns[index].name.clone()), columns[index].kind.clone());
        Ok(Self { reads: walk.reads.into_iter().map(read).collect(), program })
    }

    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.reads.iter().map(|(index, ..)| *index)
    }

    /// CEL has no type checker here, so this tries the expression on a made-up row. `None` stands for a filter.
    pub fn check_types(&self, result: Option<&ColumnKind>) -> Result<(), String> {
        let row = self.reads.iter().map(|(_, name, kind)| (name.clone(), sample(kind))).collect();
        let is_of_kind = |value: &Value| match (value, result) {
            (Value::Null, _) | (Value::Bool(_), None) => true,
            (_, None) => false,
            (Value::String(_), Some(_)) => true,
            (Value::Float(_), Some(ColumnKind::Integer { .. })) => false,
            (Value::Timestamp(_), Some(kind)) => kind.is_date() || matches!(kind, ColumnKind::Text { .. }),
            (value, Some(kind)) => !kind.is_date() && as_text(value).is_some(),
        };
        match self.execute(row) {
            Ok(value) if is_of_kind(&value) => Ok(()),
            Ok(value) if result.is_none() => {
                Err(format!("at 1:1, it gives {}, and not true or false", value.type_of()))
            }
            Ok(value) => Err(format!("at 1:1, it gives {}, which is not its `type`: convert it", value.type_of())),
            Err(error) => mismatch(&error).map_or(Ok(()), |(function, cause)| {
                let call = find_call(self.program.expression(), &function);
                Err(format!("at {}, {cause}", position(&self.program, call.unwrap_or(self.program.expression().id))))
            }),
        }
    }

    pub fn holds(&self, cells: &[impl AsRef<[u8]>]) -> Result<bool, String> {
        match self.evaluate(cells)? {
            Value::Bool(holds) => Ok(holds),
            Value::Null => Ok(false),
            other => Err(format!("it gave {}, and not true or false", other.type_of())),
        }
    }

    /// The result's JSON, as a column of this kind has it.
    pub fn compute(&self, cells: &[impl AsRef<[u8]>], kind: &ColumnKind) -> Result<Vec<u8>, String> {
        match self.evaluate(cells)? {
            Value::Null => Ok(json::NULL.into()),
            value => as_text(&value)
                .and_then(|text| declared::conform(kind, &text))
                .ok_or_else(|| format!("it gave a {} that its `type` can't hold", value.type_of())),
        }
    }

    /// As in SQL, what can't be worked out because a column is NULL is NULL.
    fn evaluate(&self, cells: &[impl AsRef<[u8]>]) -> Result<Value, String> {
        let cell = |(index, name, kind): &(usize, Key, ColumnKind)| {
            (
                name.clone(),
                json::text(cells[*index].as_ref()).and_then(|text| from_text(kind, &text)).unwrap_or(Value::Null),
            )
        };
        let row: HashMap<_, _> = self.reads.iter().map(cell).collect();
        let has_null = row.values().any(|value| matches!(value, Value::Null));
        self.execute(row).or_else(|error| if has_null { Ok(Value::Null) } else { Err(describe(&error)) })
    }

    fn execute(&self, row: HashMap<Key, Value>) -> Result<Value, ExecutionError> {
        let mut context = Context::with_env(ENV.clone());
        context.add_variable_from_value(ROW, Value::Map(Map { map: Arc::new(row) }));
        self.program.execute(&context)
    }
}

fn from_text(kind: &ColumnKind, text: &str) -> Option<Value> {
    use ColumnKind::*;
    let instant = |text: String| chrono::DateTime::parse_from_rfc3339(&text).ok().map(Value::Timestamp);
    match kind {
        Integer { .. } | Bit { .. } | Year => {
            text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::UInt)).ok()
        }
        Decimal { .. } | Float | Double => text.parse().ok().map(Value::Float),
        Binary { .. } => BASE64_STANDARD.decode(text).ok().map(Value::from),
        Date => instant(format!("{text}T00:00:00Z")),
        DateTime { .. } => instant(format!("{text}Z")),
        Timestamp { .. } => instant(text.into()),
        _ => Some(text.into()),
    }
}

fn sample(kind: &ColumnKind) -> Value {
    let texts = ["2025-01-31T08:00:00Z", "2025-01-31T08:00:00", "2025-01-31", "1", ""];
    texts.into_iter().find_map(|text| from_text(kind, text)).unwrap_or(Value::Null)
}

fn as_text(value: &Value) -> Option<String> {
    Some(match value {
        Value::Int(number) => number.to_string(),
        Value::UInt(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Bool(holds) => holds.to_string(),
        Value::String(text) => text.to_string(),
        Value::Timestamp(at) => at.to_utc().to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true),
        _ => return None,
    })
}

/// For an error that follows from types alone, the function at fault and the cause.
fn mismatch(error: &ExecutionError) -> Option<(String, String)> {
    const CONVERT: &str = "convert one with int(), double() or string()";
    Some(match error {
        ExecutionError::UndeclaredReference(name) => (name.to_string(), format!("there is no function {name}")),
        ExecutionError::NoSuchOverload(overload) => (overload.function().into(), format!("it {overload}: {CONVERT}")),
        ExecutionError::UnsupportedBinaryOperator(_, a, b) | ExecutionError::ValuesNotComparable(a, b) => {
            (String::new(), format!("it mixes {} and {}: {CONVERT}", a.type_of(), b.type_of()))
        }
        _ => return None,
    })
}

fn describe(error: &ExecutionError) -> String {
    match error {
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "it divided by zero".into(),
        ExecutionError::Overflow(..) => "a number overflowed".into(),
        ExecutionError::FunctionError { function, .. } => format!("{function}() refused a value"),
        ExecutionError::IterationBudgetExceeded { limit } => format!("it looped over {limit} times"),
        other => mismatch(other).map_or_else(|| "it could not be worked out".into(), |(_, cause)| cause),
    }
}

/// `line:column`, from 1.
fn position(program: &Program, id: u64) -> String {
    let info = program.source_info();
    let before: String = info.source.chars().take(info.offset_for(id).map_or(0, |(start, _)| start as usize)).collect();
    format!("{}:{}", before.matches('\n').count() + 1, before.chars().rev().take_while(|it| *it != '\n').count() + 1)
}

fn children(node: &IdedExpr) -> Vec<&IdedExpr> {
    fn entry(entry: &EntryExpr) -> Vec<&IdedExpr> {
        match entry {
            EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
            EntryExpr::StructField(field) => vec![&field.value],
        }
    }
    match &node.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(it) => vec![&it.iter_range, &it.accu_init, &it.loop_cond, &it.loop_step, &it.result],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => map.entries.iter().flat_map(|it| entry(&it.expr)).collect(),
        Expr::Struct(fields) => fields.entries.iter().flat_map(|it| entry(&it.expr)).collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    }
}

fn find_call(node: &IdedExpr, function: &str) -> Option<u64> {
    let is_it = matches!(&node.expr, Expr::Call(call) if call.func_name == function);
    children(node).into_iter().find_map(|child| find_call(child, function)).or(is_it.then_some(node.id))
}

/// Finds the columns that an expression reads, and the names that mean nothing.
struct Walk<'a> {
    columns: &'a [Column],
    reads: BTreeSet<usize>,
    variables: Vec<&'a str>,
    depth: usize,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: &'a IdedExpr) -> Result<(), (u64, String)> {
        if self.depth == MAX_DEPTH {
            return Err((node.id, format!("it is nested over {MAX_DEPTH} deep: move a part into a computed column")));
        }
        self.depth += 1;
        self.visit_within(node).inspect(|()| self.depth -= 1)
    }

    fn visit_within(&mut self, node: &'a IdedExpr) -> Result<(), (u64, String)> {
        const BUILT_IN: [&str; 10] =
            ["math", "strings", "int", "uint", "double", "string", "bytes", "bool", "list", "map"];
        let is_row = |node: &IdedExpr| matches!(&node.expr, Expr::Ident(name) if name == ROW);
        match &node.expr {
            Expr::Select(select) if is_row(&select.operand) => return self.read(node, &select.field),
            Expr::Call(call) if call.func_name == "_[_]" && is_row(&call.args[0]) => {
                if let Expr::Literal(LiteralValue::String(name)) = &call.args[1].expr {
                    return self.read(node, name.inner());
                }
            }
            Expr::Ident(name) if name == ROW => self.reads.extend(0..self.columns.len()),
            Expr::Ident(name) if !self.variables.contains(&name.as_str()) && !BUILT_IN.contains(&name.as_str()) => {
                return Err((
                    node.id,
                    format!("`{name}` means nothing: write a column as row.{name}, and text in quotes"),
                ));
            }
            Expr::Comprehension(it) => {
                self.variables
                    .extend([&it.iter_var, &it.accu_var].into_iter().chain(&it.iter_var2).map(String::as_str));
            }
            _ => {}
        }
        children(node).into_iter().try_for_each(|child| self.visit(child))
    }

    fn read(&mut self, node: &IdedExpr, name: &str) -> Result<(), (u64, String)> {
        let index = self.columns.iter().position(|column| column.name == name);
        self.reads
            .insert(index.ok_or_else(|| (node.id, format!("the row has no column {name}: check its letter case")))?);
        Ok(())
    }
}
