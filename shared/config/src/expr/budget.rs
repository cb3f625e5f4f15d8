//! Bounds on the time and memory of one evaluation.

use std::borrow::Cow;

use serde_json::Value;

use super::{ExprError, Result};

const MAX_STEPS: usize = 10_000_000;
const MAX_BYTES: usize = 64 << 20;
/// Scanning this much text costs about as much as one operation.
const BYTES_PER_STEP: usize = 32;
/// What a value counts for, apart from its content.
pub(super) const VALUE_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Budget {
    steps: usize,
    bytes: usize,
}

impl Budget {
    pub(super) fn step(&mut self, count: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(count);
        if self.steps > MAX_STEPS {
            return Err(ExprError::new(format!("the computation takes more than {MAX_STEPS} steps")));
        }
        Ok(())
    }

    /// Counts the steps of reading through a text.
    pub(super) fn scan(&mut self, value: &Value) -> Result<()> {
        self.step(1 + value.as_str().map_or(0, str::len) / BYTES_PER_STEP)
    }

    pub(super) fn allocate(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_BYTES {
            return Err(ExprError::new(format!("the computation builds more than {} MiB", MAX_BYTES >> 20)));
        }
        Ok(())
    }

    pub(super) fn text(&mut self, text: impl Into<String>) -> Result<Value> {
        let text = text.into();
        self.allocate(VALUE_BYTES + text.len())?;
        Ok(Value::String(text))
    }

    pub(super) fn copy(&mut self, value: &Value) -> Result<Value> {
        self.allocate(size(value))?;
        Ok(value.clone())
    }

    /// The content of a computed value was counted when it was built.
    pub(super) fn own(&mut self, value: Cow<Value>) -> Result<Value> {
        match value {
            Cow::Borrowed(value) => self.copy(value),
            Cow::Owned(value) => self.allocate(VALUE_BYTES).map(|()| value),
        }
    }
}

fn size(value: &Value) -> usize {
    let content = match value {
        Value::Null | Value::Bool(_) => 0,
        Value::Number(number) => number.as_str().len(),
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.iter().map(|(name, value)| VALUE_BYTES + name.len() + size(value)).sum(),
    };
    VALUE_BYTES + content
}
