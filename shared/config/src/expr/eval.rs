//! Computes an expression. What is only read stays borrowed, and so keeps every digit.

use std::borrow::Cow;

use serde_json::Value;

use super::budget::Budget;
use super::operators::Operator;
use super::tree::Expr;
use super::{Result, Scope, number, value};

impl Expr {
    pub(super) fn eval<'a>(&'a self, scope: &Scope<'a>, budget: &mut Budget) -> Result<Cow<'a, Value>> {
        budget.step(1)?;
        let computed = match self {
            Self::Literal(value) => return Ok(Cow::Borrowed(value)),
            Self::Name(name) => return scope.get(name).map(Cow::Borrowed),
            Self::Path(base, steps) => return follow(base, steps, scope, budget),
            Self::Chain(first, rest) => return chain(first, rest, scope, budget),
            Self::If(branches, otherwise) => return choose(branches, otherwise, scope, budget),
            Self::List(items) => items.iter().map(|item| item.owned(scope, budget)).collect::<Result<_>>()?,
            Self::Object(fields) => {
                let field = |(name, value): &(String, Self)| {
                    budget.allocate(name.len())?;
                    Ok((name.clone(), value.owned(scope, budget)?))
                };
                fields.iter().map(field).collect::<Result<_>>()?
            }
            Self::Not(operand) => Value::Bool(!value::boolean(&*operand.eval(scope, budget)?)?),
            Self::Negate(operand) => match &*operand.eval(scope, budget)? {
                Value::Null => Value::Null,
                operand => number::to_value(-number::read(operand)?)?,
            },
            Self::Call(function, arguments) => {
                let values = arguments.iter().map(|argument| argument.eval(scope, budget));
                function.call(&values.collect::<Result<Vec<_>>>()?, scope.related, budget)?
            }
        };
        Ok(Cow::Owned(computed))
    }

    fn owned(&self, scope: &Scope, budget: &mut Budget) -> Result<Value> {
        let value = self.eval(scope, budget)?;
        budget.own(value)
    }
}

fn follow<'a>(base: &'a Expr, steps: &'a [Expr], scope: &Scope<'a>, budget: &mut Budget) -> Result<Cow<'a, Value>> {
    let mut current = base.eval(scope, budget)?;
    for step in steps {
        if let Expr::Literal(Value::String(name)) = step {
            scope.check_spelling(&current, name)?;
        }
        let step = step.eval(scope, budget)?;
        budget.scan(&step)?;
        current = match current {
            Cow::Borrowed(container) => Cow::Borrowed(value::member(container, &step)?),
            Cow::Owned(container) => Cow::Owned(budget.copy(value::member(&container, &step)?)?),
        };
    }
    Ok(current)
}

fn chain<'a>(
    first: &'a Expr,
    rest: &'a [(Operator, Expr)],
    scope: &Scope<'a>,
    budget: &mut Budget,
) -> Result<Cow<'a, Value>> {
    // What stands before `??` may be missing, also because some rows spell it another way.
    let operand = |expr: &'a Expr, next: usize, budget: &mut Budget| match expr.eval(scope, budget) {
        Err(error) if error.is_misspelling() && matches!(rest.get(next), Some((Operator::Fallback, _))) => {
            Ok(Cow::Owned(Value::Null))
        }
        other => other,
    };
    let mut left = operand(first, 0, budget)?;
    for (index, (operator, right)) in rest.iter().enumerate() {
        if operator.is_decided_by(&left)? {
            // Only `&&` is decided by a null, which it takes for false.
            return Ok(if left.is_null() { Cow::Owned(false.into()) } else { left });
        }
        let right = operand(right, index + 1, budget)?;
        left = Cow::Owned(operator.apply(&left, &right, budget)?);
    }
    Ok(left)
}

fn choose<'a>(
    branches: &'a [(Expr, Expr)],
    otherwise: &'a Expr,
    scope: &Scope<'a>,
    budget: &mut Budget,
) -> Result<Cow<'a, Value>> {
    for (condition, result) in branches {
        if value::boolean(&*condition.eval(scope, budget)?)? {
            return result.eval(scope, budget);
        }
    }
    otherwise.eval(scope, budget)
}
