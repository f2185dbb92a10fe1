//! The types that each operator takes and gives.

use std::cmp::Ordering;

use cel::{
    IdedExpr,
    common::{
        ast::{Expr, LiteralValue, operators as names},
        value::Val,
    },
};

use super::{Checked, Checker, Refusal, Type, Typed, refuse};
use crate::transform::expression::{
    evaluate::{Node, items},
    operation::{Arithmetic, Operation},
    values::{as_double, as_text},
};

pub const QUOTIENT: &str = "a division of integers drops the remainder: to keep it, multiply one of them by 1.0, or \
                            else put int() around the division";

impl<'a> Checker<'a> {
    pub(super) fn operator(&mut self, name: &str, operands: &'a [IdedExpr]) -> Checked {
        match (name, operands) {
            (names::CONDITIONAL, [test, a, b]) => self.choice(test, a, b),
            (names::LOGICAL_AND | names::LOGICAL_OR, [a, b]) => {
                let sides = [self.condition(a)?, self.condition(b)?].into();
                Ok(Typed::new(Node::Logic { decider: name == names::LOGICAL_OR, sides }, Type::Bool))
            }
            (names::LOGICAL_NOT, [a]) => self.condition(a).map(not),
            (names::NEGATE, [a]) => self.negation(a),
            (names::ADD, [a, b]) => self.arithmetic(Arithmetic::Add, a, b),
            (names::SUBSTRACT, [a, b]) => self.arithmetic(Arithmetic::Subtract, a, b),
            (names::MULTIPLY, [a, b]) => self.arithmetic(Arithmetic::Multiply, a, b),
            (names::DIVIDE, [a, b]) => self.arithmetic(Arithmetic::Divide, a, b),
            (names::MODULO, [a, b]) => self.arithmetic(Arithmetic::Remainder, a, b),
            (names::EQUALS, [a, b]) => self.equality(a, b),
            (names::NOT_EQUALS, [a, b]) => self.equality(a, b).map(|it| not(it.node)),
            (names::LESS, [a, b]) => self.order(Ordering::is_lt, a, b),
            (names::LESS_EQUALS, [a, b]) => self.order(Ordering::is_le, a, b),
            (names::GREATER, [a, b]) => self.order(Ordering::is_gt, a, b),
            (names::GREATER_EQUALS, [a, b]) => self.order(Ordering::is_ge, a, b),
            (names::IN, [a, b]) => self.membership(a, b),
            (names::INDEX | names::OPT_INDEX | names::OPT_SELECT, [container, key]) => match &key.expr {
                Expr::Literal(LiteralValue::String(column)) if self.is_row(container) && name == names::INDEX => {
                    self.column(column.inner())
                }
                Expr::Literal(LiteralValue::String(column)) if self.is_row(container) => {
                    let column = column.inner();
                    refuse(format!("`?` finds even a column that is NULL: write row.{column} == null ? a : b"))
                }
                _ => {
                    let (container, key) = (self.operand(container)?, self.operand(key)?);
                    self.index(container, key, name != names::INDEX)
                }
            },
            _ => refuse(format!("there is no function {name}")),
        }
    }

    fn choice(&mut self, test: &'a IdedExpr, a: &'a IdedExpr, b: &'a IdedExpr) -> Checked {
        let (test, a, b) = (self.condition(test)?, self.check(a)?, self.check(b)?);
        let (of, is_quotient) = (a.of.widest(&b.of), a.is_quotient || b.is_quotient);
        let drift = match (&a.of, &b.of) {
            (Type::Null, _) => b.drift,
            (_, Type::Null) => a.drift,
            _ => a.drift.or(b.drift),
        };
        let (a, b) = if of == Type::Dyn { (self.observed(a), self.observed(b)) } else { (a, b) };
        let parts = [test, self.convert(a, &of)?.node, self.convert(b, &of)?.node].into();
        Ok(Typed { drift, is_quotient, ..Typed::new(Node::Choice(parts), of) })
    }

    fn negation(&mut self, operand: &'a IdedExpr) -> Checked {
        let operand = self.check(operand)?;
        let Typed { drift, is_quotient, .. } = operand;
        match operand.of.clone() {
            of @ (Type::Int | Type::Decimal | Type::Double | Type::Duration | Type::Dyn) => {
                Ok(Typed { drift, is_quotient, ..self.apply(Operation::Negate, vec![operand], of)? })
            }
            of => refuse(format!("it negates {of}: convert it with int() or double()")),
        }
    }

    fn arithmetic(&mut self, arithmetic: Arithmetic, a: &'a IdedExpr, b: &'a IdedExpr) -> Checked {
        use Arithmetic::{Add, Divide, Subtract};
        let (a, b) = (self.check(a)?, self.check(b)?);
        let of = match (arithmetic, &a.of, &b.of) {
            (_, a, b) if a.is_number() && b.is_number() => a.widest(b),
            (_, Type::Dyn, _) | (_, _, Type::Dyn) => Type::Dyn,
            (Add, Type::String, Type::String)
            | (Add, Type::Bytes, Type::Bytes)
            | (Add, Type::List(_), Type::List(_)) => a.of.covering(&b.of),
            (Add | Subtract, Type::Timestamp, Type::Duration) | (Add, Type::Duration, Type::Timestamp) => {
                Type::Timestamp
            }
            (Add | Subtract, Type::Duration, Type::Duration) | (Subtract, Type::Timestamp, Type::Timestamp) => {
                Type::Duration
            }
            (_, a, b) => return refuse(format!("it calculates with {a} and {b}: {}", a.advice(b))),
        };
        if arithmetic.divides() && b.constant().and_then(as_double) == Some(0.0) {
            return refuse("it divides by zero: correct the divisor");
        }
        if of.is_fractional() && (a.is_quotient || b.is_quotient) {
            return refuse(QUOTIENT);
        }
        self.differs_from_doubles |= of == Type::Dyn && self.is_exact;
        let is_quotient = of.is_integer() && (arithmetic == Divide || a.is_quotient || b.is_quotient);
        let drift = a.drift.after(arithmetic, b.drift);
        let operands = if of == Type::Double { self.unify(vec![a, b])?.0 } else { vec![a, b] };
        let result = self.apply(Operation::Arithmetic(arithmetic), operands, of)?;
        let drift = if result.of == Type::Decimal { drift } else { result.drift };
        Ok(Typed { drift, is_quotient, ..result })
    }

    fn equality(&mut self, a: &'a IdedExpr, b: &'a IdedExpr) -> Checked {
        let (a, b) = (self.check(a)?, self.check(b)?);
        if a.of == Type::Null && a.constant().is_some() || b.of == Type::Null && b.constant().is_some() {
            let tested = if b.of == Type::Null && b.constant().is_some() { a } else { b };
            // The first release gave NULL for the whole test when a NULL kept this from being worked out.
            self.differs_from_doubles |= !matches!(tested.node, Node::Column(_) | Node::Variable(_));
            return Ok(Typed::new(Node::IsNull(tested.node.into()), Type::Bool));
        }
        let operands = self.compared(a, b)?;
        for (side, other) in [(&operands[0], &operands[1]), (&operands[1], &operands[0])] {
            other.constant().map_or(Ok(()), |value| ensure_can_be(side, value))?;
        }
        self.apply(Operation::Equal, operands, Type::Bool)
    }

    fn order(&mut self, accepts: fn(Ordering) -> bool, a: &'a IdedExpr, b: &'a IdedExpr) -> Checked {
        let (a, b) = (self.check(a)?, self.check(b)?);
        let has_order =
            |it: &&Type| !matches!(it, Type::Null | Type::Name | Type::List(_) | Type::Map(..) | Type::Optional(_));
        if let Some(of) = [&a.of, &b.of].into_iter().find(|it| !has_order(it)) {
            return refuse(format!("{of} is neither less nor greater than anything: compare it with == or !="));
        }
        let left = b.constant().and_then(|value| a.domain.never_orders(value, accepts));
        if let Some(why) = left.or_else(|| b.domain.never_orders(a.constant()?, |it| accepts(it.reverse()))) {
            return refuse(format!("the comparison can't do what it says, since {why}: correct the value"));
        }
        let operands = self.compared(a, b)?;
        self.apply(Operation::Order(accepts), operands, Type::Bool)
    }

    fn compared(&mut self, a: Typed, b: Typed) -> Result<Vec<Typed>, Refusal> {
        if !a.of.can_equal(&b.of) {
            return refuse(format!("it compares {} with {}, which never match: {}", a.of, b.of, a.of.advice(&b.of)));
        }
        let has_fraction = |it: &Typed| it.constant().and_then(as_double).is_some_and(|it| it.fract() != 0.0);
        if (a.is_quotient && has_fraction(&b)) || (b.is_quotient && has_fraction(&a)) {
            return refuse(QUOTIENT);
        }
        // A wide integer was compared with a decimal as a double too.
        let is_wide =
            |it: &Typed, other: &Typed| other.of == Type::Decimal && it.constant().is_some() && !it.drift.is_none();
        self.differs_from_doubles |= is_wide(&a, &b) || is_wide(&b, &a);
        let operands = vec![self.observed(a), self.observed(b)];
        if operands.iter().any(|it| it.of == Type::Double) { Ok(self.unify(operands)?.0) } else { Ok(operands) }
    }

    fn membership(&mut self, item: &'a IdedExpr, container: &'a IdedExpr) -> Checked {
        let (item, listed, container) = (self.operand(item)?, container, self.operand(container)?);
        let Some(of) = container.of.item() else {
            return refuse(format!(
                "`in` needs a list or a map, and not {}: write 'a' in text.split(','), or text.contains('a')",
                container.of
            ));
        };
        let mut types = vec![of];
        // A list of mixed types has lost those of its items.
        if let (Type::Dyn, Expr::List(list), Some(_)) = (&types[0], &listed.expr, container.constant()) {
            types = list.elements.iter().map(|it| self.check(it).map(|it| it.of)).collect::<Result<_, _>>()?;
        }
        if let Some(of) = types.iter().find(|of| !item.of.can_equal(of)) {
            return refuse(format!("it looks for {} among {of}, which never match: {}", item.of, item.of.advice(of)));
        }
        let values = container.constant().and_then(|it| items(it).ok()).unwrap_or_default();
        values.into_iter().try_for_each(|value| ensure_can_be(&item, value))?;
        self.apply(Operation::In, vec![item, container], Type::Bool)
    }

    pub(super) fn index(&mut self, container: Typed, key: Typed, is_optional: bool) -> Checked {
        let (inner, is_wrapped) =
            if let Type::Optional(it) = &container.of { (&**it, true) } else { (&container.of, false) };
        let (wanted, found) = match inner {
            Type::List(item) => (&Type::Int, &**item),
            Type::Map(key, value) => (&**key, &**value),
            Type::Dyn => (&Type::Dyn, &Type::Dyn),
            Type::String => {
                return refuse(
                    "a string has no fields or items, even from a JSON column: use substring(), contains() or matches()",
                );
            }
            other => {
                return refuse(format!("{other} has no fields or items: to call a function, end its name with ()"));
            }
        };
        if !key.of.can_equal(wanted) {
            return refuse(format!("it looks up {} where {wanted} is needed: {}", key.of, key.of.advice(wanted)));
        }
        let of = if is_optional || is_wrapped { Type::Optional(found.clone().into()) } else { found.clone() };
        self.apply(Operation::Index { is_optional }, vec![container, key], of)
    }
}

fn not(node: Node) -> Typed {
    Typed::new(Node::Apply(Operation::Not, vec![node]), Type::Bool)
}

fn ensure_can_be(side: &Typed, value: &(dyn Val + 'static)) -> Result<(), Refusal> {
    side.domain.lacks(value).map_or(Ok(()), |why| {
        refuse(format!("it is never `{:.80}`, since {why}: correct the value", as_text(value).unwrap_or_default()))
    })
}
