//! Products and their prices.

use bigdecimal::Signed;
use serde_json::{Value, json};

use super::{
    Call, Database, Error, GLOBAL, Outcome, Scoped, blank, decimal, existing, id, list, merge, pick, search, text,
    url_key, with_custom_attributes,
};
use crate::plain_text;

const FIELDS: [&str; 11] = [
    "id",
    "sku",
    "name",
    "attribute_set_id",
    "price",
    "status",
    "visibility",
    "type_id",
    "created_at",
    "updated_at",
    "weight",
];
const LISTS: [&str; 4] = ["product_links", "options", "media_gallery_entries", "tier_prices"];
const TYPES: [&str; 6] = ["simple", "virtual", "downloadable", "configurable", "bundle", "grouped"];

#[derive(Clone, Default)]
pub(super) struct Product {
    pub id: u64,
    pub values: Scoped,
    pub lists: Value,
    pub extension: Value,
    pub stock: Value,
}

impl Product {
    pub(super) fn global(&self, name: &str) -> &Value {
        self.values.get(GLOBAL, name)
    }

    pub(super) fn render(&self, store: u64) -> Value {
        let mut values = self.values.view(store);
        values["category_ids"] =
            list(&self.extension["category_links"]).iter().map(|it| it["category_id"].clone()).collect();
        let mut product = with_custom_attributes(&values, &FIELDS);
        product["extension_attributes"] = self.extension.clone();
        merge(&mut product, &self.lists);
        product
    }

    /// Searches leave the stock item out.
    pub(super) fn render_with_stock(&self, store: u64) -> Value {
        let mut product = self.render(store);
        product["extension_attributes"]["stock_item"] = self.stock.clone();
        product
    }
}

impl Database {
    pub(super) fn product(&self, sku: &Value) -> Outcome<&Product> {
        let missing = "The product that was requested doesn't exist. Verify the product and try again.";
        let id = self.product_ids.get(&text(sku).to_lowercase());
        id.and_then(|id| self.products.get(id)).ok_or_else(|| Error::new(404, missing))
    }

    pub(super) fn get_product(&mut self, call: &Call) -> Outcome {
        Ok(self.product(&call.arguments["sku"])?.render_with_stock(call.store()))
    }

    pub(super) fn search_products(&mut self, call: &Call) -> Outcome {
        let store = call.store();
        let known = |field: &str| {
            field == "entity_id" || field != "id" && FIELDS.contains(&field) || self.attributes.contains_key(field)
        };
        search(
            call,
            self.products.values(),
            known,
            |product, field| product.values.get(store, if field == "entity_id" { "id" } else { field }),
            |product| product.render(store),
        )
    }

    pub(super) fn save_product(&mut self, call: &Call) -> Outcome {
        let given = &call.arguments["product"];
        let stored = self.product(&given["sku"]).ok().cloned();
        let is_new = stored.is_none();
        let store = if is_new { GLOBAL } else { call.store() };
        let mut product = stored.map_or_else(|| self.new_product(call), Ok)?;
        let old_url = (store, text(product.values.get(store, "url_key")).to_owned());
        self.write_values(&mut product, given, store)?;
        self.check_values(&product, store)?;
        if blank(product.values.get(store, "url_key")) {
            product.values.set(store, "url_key", url_key(text(product.values.get(store, "name"))).into());
        }
        let url = (store, text(product.values.get(store, "url_key")).to_owned());
        let mut owners = [store, GLOBAL].into_iter().filter_map(|store| self.product_urls.get(&(store, url.1.clone())));
        if owners.any(|&owner| owner != product.id) {
            return Err(Error::invalid("URL key for specified store already exists."));
        }
        merge(&mut product.lists, &pick(given, &LISTS));
        self.write_categories(&mut product, given)?;
        self.write_extension(&mut product, &given["extension_attributes"])?;
        product.values.set(GLOBAL, "updated_at", call.now.as_str().into());
        self.write_stock(&mut product, &given["extension_attributes"]["stock_item"], is_new);
        self.product_urls.remove(&old_url);
        if store == GLOBAL || *product.global("url_key") != url.1 {
            self.product_urls.insert(url, product.id);
        }
        self.product_ids.insert(text(&given["sku"]).to_lowercase(), product.id);
        let shown = product.render_with_stock(call.store());
        self.products.insert(product.id, product);
        Ok(shown)
    }

    fn new_product(&mut self, call: &Call) -> Outcome<Product> {
        let sku = &call.arguments["product"]["sku"];
        if blank(sku) {
            return Err(empty_attribute("sku"));
        }
        if text(sku).chars().count() > 64 {
            return Err(Error::invalid("SKU length should be %1 characters maximum.").with(json!([64])));
        }
        let websites: Vec<_> = match call.store() {
            GLOBAL => (1..self.websites.len() as u64).collect(),
            store => self.website_of(store).into_iter().collect(),
        };
        let id = self.next_id("product");
        let mut product = Product {
            id,
            values: Scoped::default(),
            lists: LISTS.iter().map(|&name| (name, json!([]))).collect(),
            extension: json!({"website_ids": websites}),
            stock: json!({"item_id": id, "product_id": id, "stock_id": 1, "is_in_stock": false}),
        };
        let defaults = [("id", json!(id)), ("sku", sku.clone()), ("status", json!(1)), ("visibility", json!(4))];
        for (name, value) in defaults.into_iter().chain([("type_id", json!("simple")), ("created_at", json!(call.now))])
        {
            product.values.set(GLOBAL, name, value);
        }
        Ok(product)
    }

    fn write_values(&mut self, product: &mut Product, given: &Value, store: u64) -> Outcome<()> {
        for name in ["attribute_set_id", "type_id"].into_iter().filter(|&name| !given[name].is_null()) {
            product.values.set(GLOBAL, name, given[name].clone());
        }
        let Some(set) = id(product.global("attribute_set_id")).and_then(|set| self.sets.get(&set)) else {
            return Err(Error::invalid("Invalid product data: %1").with(json!(["Invalid attribute set entity type"])));
        };
        let standard = ["name", "price", "status", "visibility", "weight"].into_iter();
        let standard = standard.filter_map(|code| Some((code, given.get(code)?)));
        let custom = list(&given["custom_attributes"]).iter().map(|it| (text(&it["attribute_code"]), &it["value"]));
        for (code, value) in standard.chain(custom) {
            let Some(attribute) = self.attributes.get(code).filter(|_| set.has(code)) else {
                if code != "category_ids" {
                    self.violations.push(format!("The attribute {code} is not in the product's set, and was dropped"));
                }
                continue;
            };
            let is_option = |part: &str| list(&attribute["options"]).iter().any(|option| option["value"] == part);
            let written = match value {
                Value::Array(parts) => parts.iter().map(plain_text).collect::<Vec<_>>().join(","),
                Value::Bool(flag) => u8::from(*flag).to_string(),
                _ => plain_text(value),
            };
            let stored = match text(&attribute["frontend_input"]) {
                _ if blank(value) => Value::Null,
                _ if FIELDS.contains(&code) => value.clone(),
                "select" | "multiselect" if !written.split(',').all(is_option) => {
                    self.violations.push(format!("{value} is no option id of {code}, and was stored as 0"));
                    "0".into()
                }
                "price" => decimal(value).unwrap_or_default().round(6).with_scale(6).to_plain_string().into(),
                _ if code == "url_key" => url_key(&written).into(),
                _ => written.into(),
            };
            product.values.set(if attribute["scope"] == "global" { GLOBAL } else { store }, code, stored);
        }
        Ok(())
    }

    fn check_values(&self, product: &Product, store: u64) -> Outcome<()> {
        let kind = text(product.global("type_id"));
        if !TYPES.contains(&kind) {
            return Err(Error::invalid("The product was unable to be saved. Please try again."));
        }
        if decimal(product.global("price")).is_some_and(|price| price.is_negative()) {
            return Err(Error::invalid("Please enter a number 0 or greater in this field."));
        }
        let set = &self.sets[&existing(&self.sets, "attributeSetId", product.global("attribute_set_id"))?];
        let has_own_price = TYPES[..3].contains(&kind);
        let required = |code: &str| self.attributes[code]["is_required"] == true && (code != "price" || has_own_price);
        let missing = set.attributes.iter().find(|code| required(code) && blank(product.values.get(store, code)));
        missing.map_or(Ok(()), |code| Err(empty_attribute(code)))
    }

    /// `category_links` are added to the present categories, or to the attribute `category_ids` if that is given.
    /// Only an empty list of links removes any.
    fn write_categories(&self, product: &mut Product, given: &Value) -> Outcome<()> {
        let as_attribute = list(&given["custom_attributes"]).iter().find(|it| it["attribute_code"] == "category_ids");
        let (present, sent) = (&product.extension["category_links"], &given["extension_attributes"]["category_links"]);
        let link_to = |category: &Value| {
            let known = list(present).iter().find(|link| id(&link["category_id"]) == id(category));
            known.cloned().unwrap_or_else(|| json!({"position": 0, "category_id": plain_text(category)}))
        };
        let mut links = match as_attribute {
            _ if *sent == json!([]) => Vec::new(),
            Some(attribute) => list(&attribute["value"]).iter().map(link_to).collect(),
            None if sent.is_null() => return Ok(()),
            None => list(present).to_vec(),
        };
        for link in list(sent) {
            links.retain(|other| id(&other["category_id"]) != id(&link["category_id"]));
            links.push(link.clone());
        }
        for link in &links {
            existing(&self.categories, "id", &link["category_id"])?;
        }
        product.extension["category_links"] = links.into();
        Ok(())
    }

    fn write_extension(&mut self, product: &mut Product, given: &Value) -> Outcome<()> {
        list(&given["website_ids"]).iter().try_for_each(|website| self.check_website(website))?;
        merge(&mut product.extension, &pick(given, &["website_ids"]));
        self.write_configuration(product, given)
    }

    pub(super) fn delete_product(&mut self, call: &Call) -> Outcome {
        let id = self.product(&call.arguments["sku"])?.id;
        self.remove_product(id);
        Ok(true.into())
    }

    pub(super) fn remove_product(&mut self, id: u64) {
        let Some(product) = self.products.remove(&id) else { return };
        let sku = text(product.global("sku")).to_lowercase();
        self.product_ids.remove(&sku);
        self.product_urls.retain(|_, owner| *owner != id);
        self.source_items.retain(|(owner, _), _| *owner != sku);
        self.retain_links("configurable_product_links", |child| *child != id);
    }

    /// Filters one list among the extension attributes of every product.
    pub(super) fn retain_links(&mut self, name: &str, keep: impl Fn(&Value) -> bool) {
        let lists = self.products.values_mut().filter_map(|product| product.extension.get_mut(name)?.as_array_mut());
        lists.for_each(|links| links.retain(&keep));
    }

    /// Answers 200 with the rows that failed.
    pub(super) fn save_base_prices(&mut self, call: &Call) -> Outcome {
        let mut failures = Vec::new();
        for row in list(&call.arguments["prices"]) {
            let store_known = id(&row["store_id"]).and_then(|store| self.website_of(store)).is_some();
            let product = self.product_ids.get(&text(&row["sku"]).to_lowercase());
            let (field, value) = match product.and_then(|id| self.products.get_mut(id)) {
                None => ("SKU", &row["sku"]),
                Some(_) if decimal(&row["price"]).is_none_or(|price| price.is_negative()) => ("Price", &row["price"]),
                Some(_) if !store_known => ("store_id", &row["store_id"]),
                Some(product) => {
                    product.values.set(GLOBAL, "price", row["price"].clone());
                    continue;
                }
            };
            // The names are lost on the way out, so that the template cannot be filled by name.
            let parameters = [field.to_owned(), plain_text(value)];
            failures.push(json!({"message": "Invalid attribute %fieldName = %fieldValue.", "parameters": parameters}));
        }
        Ok(failures.into())
    }
}

fn empty_attribute(code: &str) -> Error {
    Error::invalid("The \"%1\" attribute value is empty. Set the attribute and try again.").with(json!([code]))
}
