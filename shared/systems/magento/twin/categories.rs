//! The category tree, and the products in it.

use serde_json::{Value, json};

use super::{
    Call, Database, Error, GLOBAL, Outcome, Scoped, blank, existing, id, list, pick, search, text, url_key,
    with_custom_attributes,
};

const STORE_ROOT: u64 = 2;
const FIELDS: [&str; 10] = [
    "id",
    "parent_id",
    "name",
    "is_active",
    "position",
    "level",
    "created_at",
    "updated_at",
    "path",
    "include_in_menu",
];
const CUSTOM: [&str; 7] =
    ["url_key", "description", "meta_title", "meta_keywords", "meta_description", "is_anchor", "display_mode"];

pub(super) fn render(category: &Scoped, store: u64) -> Value {
    with_custom_attributes(&category.view(store), &FIELDS)
}

fn not_saved(reason: &str) -> Error {
    Error::invalid("Could not save category: %1").with(json!([reason]))
}

impl Database {
    pub(super) fn install_categories(&mut self) {
        for (parent, name) in [(0, "Root Catalog"), (1, "Default Category")] {
            let (id, mut category) = self.new_category(parent);
            category.set(GLOBAL, "name", name.into());
            category.set(GLOBAL, "is_active", true.into());
            self.categories.insert(id, category);
            self.place(id);
        }
    }

    fn new_category(&mut self, parent: u64) -> (u64, Scoped) {
        let (id, mut category) = (self.next_id("category"), Scoped::default());
        category.set(GLOBAL, "id", id.into());
        category.set(GLOBAL, "parent_id", parent.into());
        category.set(GLOBAL, "position", (self.subcategories(parent).len() + 1).into());
        category.set(GLOBAL, "include_in_menu", true.into());
        (id, category)
    }

    fn subcategories(&self, parent: u64) -> Vec<u64> {
        let children = self.categories.iter().filter(|(_, it)| *it.get(GLOBAL, "parent_id") == parent);
        let mut children: Vec<_> = children.map(|(&id, it)| (it.get(GLOBAL, "position").as_i64(), id)).collect();
        children.sort_unstable();
        children.into_iter().map(|(_, id)| id).collect()
    }

    fn with_descendants(&self, id: u64) -> Vec<u64> {
        let below = self.subcategories(id).into_iter().flat_map(|child| self.with_descendants(child));
        [id].into_iter().chain(below).collect()
    }

    fn set_in_category(&mut self, id: u64, name: &str, value: Value) {
        self.categories.entry(id).or_default().set(GLOBAL, name, value);
    }

    /// Works out the path and level of a category and of all below it.
    fn place(&mut self, top: u64) {
        for member in self.with_descendants(top) {
            let parent = id(self.categories[&member].get(GLOBAL, "parent_id")).and_then(|it| self.categories.get(&it));
            let path = parent.map_or(member.to_string(), |it| format!("{}/{member}", text(it.get(GLOBAL, "path"))));
            self.set_in_category(member, "level", path.matches('/').count().into());
            self.set_in_category(member, "path", path.into());
        }
    }

    fn url_taken(&self, category: &Scoped, parent: &Value, store: u64) -> bool {
        self.categories.values().any(|other| {
            other.get(GLOBAL, "parent_id") == parent
                && other.get(GLOBAL, "id") != category.get(GLOBAL, "id")
                && other.get(store, "url_key") == category.get(store, "url_key")
        })
    }

    pub(super) fn save_category(&mut self, call: &Call) -> Outcome {
        let given = &call.arguments["category"];
        let (store, (id, mut category)) = if let Some(key) = given.get("id") {
            let id = existing(&self.categories, "id", key)?;
            (call.store(), (id, self.categories[&id].clone()))
        } else {
            let parent = given.get("parent_id").filter(|parent| **parent != 0);
            let parent = parent.map_or(Ok(STORE_ROOT), |parent| existing(&self.categories, "id", parent))?;
            let (id, mut category) = self.new_category(parent);
            category.set(GLOBAL, "created_at", call.now.as_str().into());
            (GLOBAL, (id, category))
        };
        let standard = ["name", "is_active", "include_in_menu", "position"].into_iter();
        let custom = list(&given["custom_attributes"]).iter().map(|it| (text(&it["attribute_code"]), &it["value"]));
        let custom = custom.filter(|(code, _)| CUSTOM.contains(code));
        for (code, value) in standard.filter_map(|code| Some((code, given.get(code)?))).chain(custom) {
            category.set(if code == "position" { GLOBAL } else { store }, code, value.clone());
        }
        if let Some(code) = ["name", "is_active"].into_iter().find(|code| blank(category.get(store, code))) {
            return Err(not_saved(&format!("The \"{code}\" attribute is required. Enter and try again.")));
        }
        if blank(category.get(store, "url_key")) {
            category.set(store, "url_key", url_key(text(category.get(store, "name"))).into());
        }
        if self.url_taken(&category, category.get(GLOBAL, "parent_id"), store) {
            return Err(not_saved("URL key for specified store already exists."));
        }
        category.set(GLOBAL, "updated_at", call.now.as_str().into());
        self.categories.insert(id, category);
        self.place(id);
        Ok(render(&self.categories[&id], call.store()))
    }

    fn category_id(&self, call: &Call) -> Outcome<u64> {
        existing(&self.categories, "id", &call.arguments["categoryId"])
    }

    pub(super) fn move_category(&mut self, call: &Call) -> Outcome {
        let moved = self.category_id(call)?;
        let parent = existing(&self.categories, "id", &call.arguments["parentId"])?;
        if self.with_descendants(moved).contains(&parent) {
            return Err(Error::invalid("Operation do not allow to move a parent category to any of children category"));
        }
        if self.url_taken(&self.categories[&moved], &parent.into(), GLOBAL) {
            return Err(Error::invalid("Could not move category: %1")
                .with(json!(["URL key for specified store already exists."])));
        }
        let mut siblings = self.subcategories(parent);
        siblings.retain(|&sibling| sibling != moved);
        let after = siblings.iter().position(|&sibling| call.arguments["afterId"] == sibling);
        siblings.insert(after.map_or(siblings.len(), |index| index + 1), moved);
        for (index, sibling) in siblings.into_iter().enumerate() {
            self.set_in_category(sibling, "position", (index + 1).into());
        }
        self.set_in_category(moved, "parent_id", parent.into());
        self.place(moved);
        Ok(true.into())
    }

    pub(super) fn get_category(&mut self, call: &Call) -> Outcome {
        Ok(render(&self.categories[&self.category_id(call)?], call.store()))
    }

    pub(super) fn search_categories(&mut self, call: &Call) -> Outcome {
        let store = call.store();
        search(
            call,
            self.categories.values(),
            |field| field == "entity_id" || field != "id" && FIELDS.contains(&field) || CUSTOM.contains(&field),
            |category, field| category.get(store, if field == "entity_id" { "id" } else { field }),
            |category| render(category, store),
        )
    }

    pub(super) fn category_tree(&mut self, call: &Call) -> Outcome {
        let root = call.arguments.get("rootCategoryId").map(|root| existing(&self.categories, "id", root));
        let root = root.unwrap_or(Ok(if call.store() == GLOBAL { 1 } else { STORE_ROOT }))?;
        Ok(self.branch(root, call.store(), id(&call.arguments["depth"]).unwrap_or(u64::MAX)))
    }

    fn branch(&self, id: u64, store: u64, depth: u64) -> Value {
        let shown = ["id", "parent_id", "name", "is_active", "position", "level"];
        let mut branch = pick(&self.categories[&id].view(store), &shown);
        let children = self.subcategories(id).into_iter().filter(|_| depth > 0);
        branch["children_data"] = children.map(|child| self.branch(child, store, depth - 1)).collect();
        branch
    }

    pub(super) fn delete_category(&mut self, call: &Call) -> Outcome {
        let top = self.category_id(call)?;
        if top <= STORE_ROOT {
            return Err(Error::invalid("Cannot delete category with id %1").with(json!([top])));
        }
        let gone = self.with_descendants(top);
        self.categories.retain(|id, _| !gone.contains(id));
        self.retain_links("category_links", |link| id(&link["category_id"]).is_none_or(|id| !gone.contains(&id)));
        Ok(true.into())
    }

    pub(super) fn category_products(&mut self, call: &Call) -> Outcome {
        let category = self.category_id(call)?.to_string();
        let links = self.products.values().filter_map(|product| {
            let link = list(&product.extension["category_links"]).iter().find(|it| it["category_id"] == category)?;
            let position = link["position"].as_i64().unwrap_or(0);
            Some(json!({"sku": product.global("sku"), "position": position, "category_id": category}))
        });
        Ok(links.collect())
    }

    /// Only the body names the category: a POST does not look at the id in its path.
    pub(super) fn link_product(&mut self, call: &Call) -> Outcome {
        let given = &call.arguments["productLink"];
        let category = existing(&self.categories, "id", &given["category_id"])?;
        self.relink(&given["sku"], category, Some(pick(given, &["position", "category_id"])))
    }

    pub(super) fn unlink_product(&mut self, call: &Call) -> Outcome {
        self.relink(&call.arguments["sku"], self.category_id(call)?, None)
    }

    fn relink(&mut self, sku: &Value, category: u64, link: Option<Value>) -> Outcome {
        let mut product = self.product(sku)?.clone();
        let links = list(&product.extension["category_links"]).iter().cloned();
        let (old, others): (Vec<_>, Vec<_>) = links.partition(|link| id(&link["category_id"]) == Some(category));
        if old.is_empty() && link.is_none() {
            return Err(Error::invalid("The category doesn't contain the specified product."));
        }
        product.extension["category_links"] = others.into_iter().chain(link).collect();
        self.products.insert(product.id, product);
        Ok(true.into())
    }
}
