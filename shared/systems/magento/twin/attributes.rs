//! Product attributes, their options, and attribute sets.

use serde_json::{Value, json};

use super::{Call, Database, Error, Outcome, blank, existing, id, list, merge, search_records, text};

pub(super) const DEFAULT_SET: u64 = 4;

#[derive(Clone, Default)]
pub(super) struct AttributeSet {
    pub record: Value,
    pub attributes: Vec<String>,
    groups: Vec<Value>,
}

impl AttributeSet {
    pub(super) fn has(&self, code: &str) -> bool {
        self.attributes.iter().any(|member| member == code)
    }
}

impl Database {
    pub(super) fn install_attributes(&mut self) {
        let kinds = [
            ("name", "text", "store", true),
            ("price", "price", "global", true),
            ("status visibility", "select", "store", false),
            ("weight", "weight", "global", false),
            ("special_price cost", "price", "global", false),
            ("url_key meta_title meta_keyword meta_description tax_class_id", "text", "store", false),
            ("description short_description", "textarea", "store", false),
        ];
        for (codes, input, scope, required) in kinds {
            for code in codes.split(' ') {
                self.insert_attribute(&json!({"attribute_code": code, "frontend_input": input, "scope": scope,
                    "is_required": required, "is_user_defined": false}));
            }
        }
        let groups = vec![json!({"attribute_group_name": "Product Details"})];
        let set = AttributeSet { record: Value::Null, attributes: self.attributes.keys().cloned().collect(), groups };
        self.insert_set(set, &json!({"attribute_set_name": "Default"}));
    }

    pub(super) fn insert_attribute(&mut self, given: &Value) -> Value {
        let mut attribute = json!({"scope": "global", "is_required": false, "is_user_defined": true,
            "entity_type_id": "4", "default_frontend_label": given["attribute_code"]});
        merge(&mut attribute, given);
        attribute["attribute_id"] = self.next_id("attribute").into();
        // A dropdown's list begins with a blank entry, which is no option.
        let blank = (given["frontend_input"] == "select").then(|| json!({"label": " ", "value": ""}));
        let options = list(&given["options"]).iter().map(|option| self.new_option(option));
        attribute["options"] = blank.into_iter().chain(options).collect();
        self.attributes.insert(text(&given["attribute_code"]).into(), attribute.clone());
        attribute
    }

    fn new_option(&mut self, given: &Value) -> Value {
        json!({"label": given["label"], "value": self.next_id("option").to_string()})
    }

    /// Finds an attribute by code or id.
    pub(super) fn attribute(&self, key: &Value) -> Outcome<&Value> {
        let by_id = || self.attributes.values().find(|attribute| id(&attribute["attribute_id"]) == id(key));
        let missing = "The attribute with a \"%1\" attributeCode doesn't exist. Verify the attribute and try again.";
        self.attributes.get(text(key)).or_else(by_id).ok_or_else(|| Error::new(404, missing).with(json!([key])))
    }

    pub(super) fn get_attribute(&mut self, call: &Call) -> Outcome {
        self.attribute(&call.arguments["attributeCode"]).cloned()
    }

    pub(super) fn search_attributes(&mut self, call: &Call) -> Outcome {
        search_records(call, self.attributes.values(), "attribute_id attribute_code frontend_input is_user_defined")
    }

    pub(super) fn create_attribute(&mut self, call: &Call) -> Outcome {
        let given = &call.arguments["attribute"];
        if let Some(field) = ["attribute_code", "frontend_input"].into_iter().find(|&field| blank(&given[field])) {
            return Err(Error::required(field));
        }
        if self.attribute(&given["attribute_code"]).is_ok() {
            return Err(Error::invalid("Attribute with the same code already exists."));
        }
        Ok(self.insert_attribute(given))
    }

    pub(super) fn attribute_options(&mut self, call: &Call) -> Outcome {
        Ok(self.attribute(&call.arguments["attributeCode"])?["options"].clone())
    }

    pub(super) fn add_attribute_option(&mut self, call: &Call) -> Outcome {
        let mut attribute = self.get_attribute(call)?;
        let (code, given) = (text(&attribute["attribute_code"]).to_owned(), &call.arguments["option"]);
        if !text(&attribute["frontend_input"]).ends_with("select") {
            return Err(Error::invalid("The \"%1\" attribute doesn't work with options.").with(json!([code])));
        }
        if blank(&given["label"]) {
            return Err(Error::invalid("The attribute option label is empty. Enter the value and try again."));
        }
        let (options, label) = (list(&attribute["options"]), text(&given["label"]));
        if options.iter().any(|option| text(&option["label"]).to_lowercase() == label.trim().to_lowercase()) {
            return Err(
                Error::invalid("Admin store attribute option label \"%1\" is already exists.").with(json!([label]))
            );
        }
        let option = self.new_option(given);
        // Releases differ in the form of the answer, and this is the one that is no option id.
        let answer = format!("id_{}", text(&option["value"]));
        attribute["options"] = [options, &[option]].concat().into();
        self.attributes.insert(code, attribute);
        Ok(answer.into())
    }

    fn insert_set(&mut self, mut set: AttributeSet, given: &Value) -> Value {
        let id = self.next_id("set");
        let mut record = json!({"sort_order": 0});
        merge(&mut record, given);
        merge(&mut record, &json!({"attribute_set_id": id, "entity_type_id": 4}));
        for group in &mut set.groups {
            merge(group, &json!({"attribute_group_id": self.next_id("group").to_string(), "attribute_set_id": id}));
        }
        self.sets.insert(id, AttributeSet { record: record.clone(), ..set });
        record
    }

    fn set(&mut self, key: &Value) -> Outcome<&mut AttributeSet> {
        id(key).and_then(|id| self.sets.get_mut(&id)).ok_or_else(|| Error::no_entity("attributeSetId", key))
    }

    fn check_set_name(&self, given: &Value) -> Outcome<()> {
        let name = text(&given["attribute_set_name"]);
        let mut others = self.sets.values().filter(|set| set.record["attribute_set_id"] != given["attribute_set_id"]);
        if name.trim().is_empty() {
            Err(Error::invalid("The attribute set name is empty. Enter the name and try again."))
        } else if others.any(|set| text(&set.record["attribute_set_name"]).to_lowercase() == name.to_lowercase()) {
            Err(Error::invalid("A \"%1\" attribute set name already exists. Create a new name and try again.")
                .with(json!([name])))
        } else {
            Ok(())
        }
    }

    pub(super) fn create_set(&mut self, call: &Call) -> Outcome {
        let given = &call.arguments["attributeSet"];
        if let Some(id) = given.get("attribute_set_id") {
            let message = "Invalid value of \"%value\" provided for the %fieldName field.";
            return Err(Error::invalid(message).with(json!({"fieldName": "id", "value": id})));
        }
        let no_skeleton = |_| {
            Error::invalid("The attribute set couldn't be created because it's based on a non-existing attribute set.")
        };
        let skeleton = self.set(&call.arguments["skeletonId"]).map_err(no_skeleton)?.clone();
        self.check_set_name(given)?;
        Ok(self.insert_set(skeleton, given))
    }

    pub(super) fn update_set(&mut self, call: &Call) -> Outcome {
        let given = &call.arguments["attributeSet"];
        self.set(&given["attribute_set_id"])?;
        self.check_set_name(given)?;
        let set = self.set(&given["attribute_set_id"])?;
        merge(&mut set.record, given);
        Ok(set.record.clone())
    }

    pub(super) fn get_set(&mut self, call: &Call) -> Outcome {
        Ok(self.set(&call.arguments["attributeSetId"])?.record.clone())
    }

    pub(super) fn search_sets(&mut self, call: &Call) -> Outcome {
        let columns = "attribute_set_id attribute_set_name sort_order entity_type_id";
        search_records(call, self.sets.values().map(|set| &set.record), columns)
    }

    /// The set's products go with it.
    pub(super) fn delete_set(&mut self, call: &Call) -> Outcome {
        let id = existing(&self.sets, "attributeSetId", &call.arguments["attributeSetId"])?;
        if id == DEFAULT_SET {
            return Err(Error::invalid("The default attribute set can't be deleted."));
        }
        self.sets.remove(&id);
        let members = self.products.values().filter(|product| *product.global("attribute_set_id") == id);
        for product in members.map(|product| product.id).collect::<Vec<_>>() {
            self.remove_product(product);
        }
        Ok(true.into())
    }

    pub(super) fn create_group(&mut self, call: &Call) -> Outcome {
        let mut group = call.arguments["group"].clone();
        group["attribute_group_id"] = self.next_id("group").to_string().into();
        let (groups, name) = (&mut self.set(&group["attribute_set_id"])?.groups, &group["attribute_group_name"]);
        if blank(name) || groups.iter().any(|known| known["attribute_group_name"] == *name) {
            return Err(Error::invalid("The attributeGroup can't be saved."));
        }
        groups.push(group.clone());
        Ok(group)
    }

    pub(super) fn search_groups(&mut self, call: &Call) -> Outcome {
        let groups = self.sets.values().flat_map(|set| &set.groups);
        search_records(call, groups, "attribute_group_id attribute_group_name attribute_set_id")
    }

    pub(super) fn assign_attribute(&mut self, call: &Call) -> Outcome {
        let code = text(&self.get_attribute(call)?["attribute_code"]).to_owned();
        let set = self.set(&call.arguments["attributeSetId"])?;
        if !set.groups.iter().any(|group| id(&group["attribute_group_id"]) == id(&call.arguments["attributeGroupId"])) {
            return Err(Error::invalid("The attribute group doesn't belong to the attribute set."));
        }
        if !set.has(&code) {
            set.attributes.push(code);
        }
        Ok(self.next_id("assignment").to_string().into())
    }

    pub(super) fn set_attributes(&mut self, call: &Call) -> Outcome {
        let set = &self.sets[&existing(&self.sets, "attributeSetId", &call.arguments["attributeSetId"])?];
        Ok(set.attributes.iter().map(|code| self.attributes[code].clone()).collect())
    }
}
