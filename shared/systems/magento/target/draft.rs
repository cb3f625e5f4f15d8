//! A payload while it is converted to the form that Magento takes.

use std::collections::HashSet;

use erpsync_http::{Result, refused};
use serde_json::{Map, Value, json};

use crate::magento::is_blank;

#[derive(Clone, Default)]
pub(super) struct Draft {
    pub fields: Map<String, Value>,
    /// By code.
    pub attributes: Map<String, Value>,
    /// The attributes that came in Magento's own list, where a dropdown's value is an id.
    pub listed: HashSet<String>,
}

impl Draft {
    /// `is_attribute` picks the top-level fields that are custom attributes.
    pub(super) fn of(payload: &Value, is_attribute: fn(&str) -> bool) -> Result<Self> {
        let members = payload.as_object().ok_or_else(|| refused("the payload must be an object of fields"))?;
        let mut draft = Self::default();
        for (name, value) in members {
            match value {
                // erpsync's link says which record is meant. An id from another shop would overwrite an unrelated
                // record.
                _ if name == "id" => {}
                _ if name == "custom_attributes" => draft.add_attributes(value)?,
                _ if is_attribute(name) => drop(draft.attributes.insert(name.clone(), value.clone())),
                _ => drop(draft.fields.insert(name.clone(), value.clone())),
            }
        }
        Ok(draft)
    }

    fn add_attributes(&mut self, given: &Value) -> Result<()> {
        let misshapen = || refused("`custom_attributes` must be a mapping, or a list of `attribute_code` and `value`");
        match given {
            Value::Null => {}
            Value::Object(attributes) => self.attributes.extend(attributes.clone()),
            Value::Array(entries) => {
                for entry in entries {
                    let code = entry["attribute_code"].as_str().ok_or_else(misshapen)?;
                    self.attributes.insert(code.into(), entry["value"].clone());
                    self.listed.insert(code.into());
                }
            }
            _ => return Err(misshapen()),
        }
        Ok(())
    }

    /// Removes a field, and gives it unless it is blank.
    pub(super) fn take(&mut self, name: &str) -> Option<Value> {
        self.fields.shift_remove(name).filter(|value| !is_blank(value))
    }

    /// Returns a field this value, unless it has one.
    pub(super) fn supply(&mut self, name: &str, value: impl Into<Value>) {
        if self.fields.get(name).is_none_or(is_blank) {
            self.fields.insert(name.into(), value.into());
        }
    }

    /// A member of `extension_attributes`, which is null until it is set.
    pub(super) fn extension(&mut self, name: &str) -> &mut Value {
        &mut object(self.fields.entry("extension_attributes").or_insert(Value::Null))[name]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.attributes.is_empty()
    }

    /// A null field is left out, and a null attribute is cleared.
    pub(super) fn record(&self) -> Value {
        let mut record = self.fields.clone();
        record.retain(|_, value| !value.is_null());
        if let Some(Value::Object(extension)) = record.get_mut("extension_attributes") {
            extension.retain(|_, value| !value.is_null());
        }
        if !self.attributes.is_empty() {
            let listed = self.attributes.iter().map(|(code, value)| json!({"attribute_code": code, "value": value}));
            record.insert("custom_attributes".into(), listed.collect());
        }
        record.into()
    }
}

/// Makes it an object if it is none, such as the `[]` that Magento writes for an empty one.
pub(super) fn object(value: &mut Value) -> &mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    value
}

/// The values of a list, or the one value, without blanks.
pub(super) fn values(given: &Value) -> Vec<Value> {
    let all = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
    all.iter().filter(|value| !is_blank(value)).cloned().collect()
}
