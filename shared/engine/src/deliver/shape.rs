//! Which fields a record has been sent, so that one which its row loses is cleared in a target that merges.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A link must fit in the store. Beyond this, nested fields are not followed.
const MOST_BYTES: usize = 100_000;

/// The names of the fields that have a value, and of those within them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape(BTreeMap<String, Shape>);

impl Shape {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With the fields of `payload` too.
    pub(super) fn including(mut self, payload: &Value) -> Self {
        self.add(payload);
        if self.bytes() > MOST_BYTES {
            self.0.values_mut().for_each(|inner| inner.0.clear());
        }
        if self.bytes() > MOST_BYTES { Self::default() } else { self }
    }

    /// The payload with null for each field that it no longer has. `None` if it has them all.
    pub(super) fn with_nulls(&self, payload: &Value) -> Option<Value> {
        self.is_missed_in(payload).then(|| {
            let mut filled = payload.clone();
            self.fill(&mut filled);
            filled
        })
    }

    fn add(&mut self, value: &Value) {
        for (name, inner) in value.as_object().into_iter().flatten().filter(|(_, inner)| !inner.is_null()) {
            self.0.entry(name.clone()).or_default().add(inner);
        }
    }

    fn is_missed_in(&self, value: &Value) -> bool {
        value.is_object() && self.0.iter().any(|(name, inner)| value.get(name).is_none_or(|it| inner.is_missed_in(it)))
    }

    fn fill(&self, value: &mut Value) {
        let Some(fields) = value.as_object_mut() else { return };
        for (name, inner) in &self.0 {
            inner.fill(fields.entry(name).or_insert(Value::Null));
        }
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|(name, inner)| name.len() + r#""":{},"#.len() + inner.bytes()).sum()
    }
}
