//! The options and children of configurable products.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::products::Product;
use super::{Call, Database, Error, GLOBAL, Outcome, blank, existing, id, list, text};

const OPTIONS: &str = "configurable_product_options";
const LINKS: &str = "configurable_product_links";

impl Database {
    /// Replaces the options and the links, each only if it is given.
    pub(super) fn write_configuration(&mut self, parent: &mut Product, given: &Value) -> Outcome<()> {
        if parent.global("type_id") != "configurable" {
            return Ok(());
        }
        if let Some(options) = given.get(OPTIONS) {
            parent.extension[OPTIONS] = list(options).iter().map(|it| self.option(parent, it)).collect::<Outcome>()?;
        }
        if let Some(links) = given.get(LINKS) {
            parent.extension[LINKS] = links.clone();
            self.check_children(parent)?;
        }
        for name in [OPTIONS, LINKS] {
            parent.extension[name] = list(&parent.extension[name]).into();
        }
        Ok(())
    }

    fn option(&mut self, parent: &Product, given: &Value) -> Outcome {
        if blank(&given["label"]) {
            return Err(Error::invalid("Option label is not specified."));
        }
        if list(&given["values"]).is_empty() {
            return Err(Error::invalid("Option values are not specified."));
        }
        let attribute = self.attribute(&given["attribute_id"])?;
        if attribute["frontend_input"] != "select" || attribute["scope"] != "global" {
            return Err(Error::invalid("Provided attribute can not be used with configurable product."));
        }
        let mut option = given.clone();
        option["id"] = self.next_id("configurable option").into();
        option["product_id"] = parent.id.into();
        Ok(option)
    }

    fn check_children(&self, parent: &Product) -> Outcome<()> {
        let mut combinations = HashMap::new();
        for link in list(&parent.extension[LINKS]) {
            let child = &self.products[&existing(&self.products, "id", link)?];
            let mut combination = Vec::new();
            for option in list(&parent.extension[OPTIONS]) {
                let code = text(&self.attribute(&option["attribute_id"])?["attribute_code"]);
                let lacking =
                    "The child product doesn't have the \"%1\" attribute value. Verify the value and try again.";
                let value = id(child.global(code)).filter(|&value| value != 0);
                combination.push(value.ok_or_else(|| Error::invalid(lacking).with(json!([code])))?);
            }
            if combination.is_empty() {
                return Err(Error::invalid("The parent product doesn't have configurable product options."));
            }
            if let Some(twin) = combinations.insert(combination, child.id) {
                let message = "Products \"%1\" and \"%2\" have the same set of attribute values.";
                return Err(Error::invalid(message).with(json!([twin, child.id])));
            }
        }
        Ok(())
    }

    pub(super) fn add_configurable_option(&mut self, call: &Call) -> Outcome {
        let mut parent = self.product(&call.arguments["sku"])?.clone();
        let option = self.option(&parent, &call.arguments["option"])?;
        let mut options = list(&parent.extension[OPTIONS]).to_vec();
        if options.iter().any(|known| known["attribute_id"] == option["attribute_id"]) {
            return Err(Error::invalid("An error occurred while saving the option. Please try to save again."));
        }
        let id = option["id"].to_string();
        options.push(option);
        parent.extension[OPTIONS] = options.into();
        parent.values.set(GLOBAL, "type_id", "configurable".into());
        self.products.insert(parent.id, parent);
        Ok(id.into())
    }

    pub(super) fn configurable_options(&mut self, call: &Call) -> Outcome {
        Ok(list(&self.product(&call.arguments["sku"])?.extension[OPTIONS]).into())
    }

    pub(super) fn attach_child(&mut self, call: &Call) -> Outcome {
        let mut parent = self.product(&call.arguments["sku"])?.clone();
        let child = Value::from(self.product(&call.arguments["childSku"])?.id);
        let links = list(&parent.extension[LINKS]);
        if links.contains(&child) {
            return Err(Error::invalid("The product is already attached."));
        }
        parent.extension[LINKS] = [links, &[child]].concat().into();
        self.check_children(&parent)?;
        self.products.insert(parent.id, parent);
        Ok(true.into())
    }

    pub(super) fn detach_child(&mut self, call: &Call) -> Outcome {
        let mut parent = self.product(&call.arguments["sku"])?.clone();
        let mut links = list(&parent.extension[LINKS]).to_vec();
        let child = self.product(&call.arguments["childSku"]).ok();
        let position = child.and_then(|child| links.iter().position(|link| *link == child.id));
        let missing = "The option that was requested doesn't exist. Verify the entity and try again.";
        links.remove(position.ok_or_else(|| Error::new(404, missing))?);
        parent.extension[LINKS] = links.into();
        self.products.insert(parent.id, parent);
        Ok(true.into())
    }

    pub(super) fn children_of<'a>(&'a self, parent: &'a Product) -> impl Iterator<Item = &'a Product> {
        list(&parent.extension[LINKS]).iter().filter_map(|link| self.products.get(&id(link)?))
    }

    pub(super) fn children(&mut self, call: &Call) -> Outcome {
        let parent = self.product(&call.arguments["sku"])?;
        Ok(self.children_of(parent).map(|child| child.render(call.store())).collect())
    }
}
