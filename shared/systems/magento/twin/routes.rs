//! The routes below `/V1`, with the permission and the arguments of each.

use serde_json::{Value, json};

use super::{Call, Database as Db, Outcome};
use crate::decode;

type Handler = fn(&mut Db, &Call) -> Outcome;

pub(super) struct Route {
    /// The method and the path.
    pattern: &'static str,
    pub resource: &'static str,
    pub arguments: &'static str,
    handler: Handler,
}

const fn route(pattern: &'static str, resource: &'static str, arguments: &'static str, handler: Handler) -> Route {
    Route { pattern, resource, arguments, handler }
}

const STORES: &str = "Magento_Backend::store";
const PRODUCTS: &str = "Magento_Catalog::products";
const ATTRIBUTES: &str = "Magento_Catalog::attributes_attributes";
const SETS: &str = "Magento_Catalog::sets";
const CATEGORIES: &str = "Magento_Catalog::categories";
const CUSTOMERS: &str = "Magento_Customer::manage";
const SOURCES: &str = "Magento_InventoryApi::source";
const ASSIGN_SOURCES: &str = "Magento_InventoryApi::stock_source_item_assign";
const ORDERS: &str = "Magento_Sales::actions_view";
const BULKS: &str = "Magento_Logging::system_magento_logging_bulk_operations";

/// The first match wins, so fixed segments come before variables.
#[rustfmt::skip]
static ROUTES: &[Route] = &[
    route("GET store/storeViews", STORES, "", |db, _| Ok(json!(db.views))),
    route("GET store/websites", STORES, "", |db, _| Ok(json!(db.websites))),

    route("GET products/attributes", ATTRIBUTES, "", Db::search_attributes),
    route("POST products/attributes", ATTRIBUTES, "attribute:Attribute", Db::create_attribute),
    route("GET products/attributes/:attributeCode", ATTRIBUTES, "attributeCode", Db::get_attribute),
    route("GET products/attributes/:attributeCode/options", ATTRIBUTES, "attributeCode", Db::attribute_options),
    route("POST products/attributes/:attributeCode/options", ATTRIBUTES, "attributeCode option:AttributeOption",
        Db::add_attribute_option),

    route("GET products/attribute-sets/sets/list", SETS, "", Db::search_sets),
    route("GET products/attribute-sets/groups/list", SETS, "", Db::search_groups),
    route("POST products/attribute-sets", SETS, "attributeSet:AttributeSet skeletonId:int", Db::create_set),
    route("POST products/attribute-sets/groups", SETS, "group:AttributeGroup", Db::create_group),
    route("POST products/attribute-sets/attributes", SETS,
        "attributeSetId:int attributeGroupId:int attributeCode sortOrder:int", Db::assign_attribute),
    route("GET products/attribute-sets/:attributeSetId", SETS, "attributeSetId:int", Db::get_set),
    route("PUT products/attribute-sets/:attributeSetId", SETS, "attributeSet:AttributeSet", Db::update_set),
    route("DELETE products/attribute-sets/:attributeSetId", SETS, "attributeSetId:int", Db::delete_set),
    route("GET products/attribute-sets/:attributeSetId/attributes", SETS, "attributeSetId:int", Db::set_attributes),

    route("GET products", PRODUCTS, "", Db::search_products),
    route("POST products", PRODUCTS, "product:Product", Db::save_product),
    route("POST products/base-prices", PRODUCTS, "prices:[]BasePrice", Db::save_base_prices),
    route("GET products/:sku", PRODUCTS, "sku", Db::get_product),
    route("PUT products/:sku", PRODUCTS, "product:Product", Db::save_product),
    route("DELETE products/:sku", PRODUCTS, "sku", Db::delete_product),

    route("POST configurable-products/:sku/options", PRODUCTS, "sku option:ConfigurableOption",
        Db::add_configurable_option),
    route("GET configurable-products/:sku/options/all", PRODUCTS, "sku", Db::configurable_options),
    route("POST configurable-products/:sku/child", PRODUCTS, "sku childSku", Db::attach_child),
    route("GET configurable-products/:sku/children", PRODUCTS, "sku", Db::children),
    route("DELETE configurable-products/:sku/children/:childSku", PRODUCTS, "sku childSku", Db::detach_child),

    route("GET categories", CATEGORIES, "rootCategoryId?:int depth?:int", Db::category_tree),
    route("GET categories/list", CATEGORIES, "", Db::search_categories),
    route("POST categories", CATEGORIES, "category:Category", Db::save_category),
    route("PUT categories/:id", CATEGORIES, "category:Category", Db::save_category),
    route("GET categories/:categoryId", CATEGORIES, "categoryId:int", Db::get_category),
    route("DELETE categories/:categoryId", CATEGORIES, "categoryId:int", Db::delete_category),
    route("PUT categories/:categoryId/move", CATEGORIES, "categoryId:int parentId:int afterId?:int", Db::move_category),
    route("GET categories/:categoryId/products", CATEGORIES, "categoryId:int", Db::category_products),
    route("POST categories/:categoryId/products", CATEGORIES, "productLink:CategoryProductLink", Db::link_product),
    route("DELETE categories/:categoryId/products/:sku", CATEGORIES, "categoryId:int sku", Db::unlink_product),

    route("GET customers/search", CUSTOMERS, "", Db::search_customers),
    route("POST customers", CUSTOMERS, "customer:Customer", Db::create_customer),
    route("GET customers/:customerId", CUSTOMERS, "customerId:int", Db::get_customer),
    route("PUT customers/:customerId", CUSTOMERS, "customer:Customer", Db::update_customer),
    route("DELETE customers/:customerId", CUSTOMERS, "customerId:int", Db::delete_customer),

    route("GET inventory/source-items", SOURCES, "", Db::search_source_items),
    route("POST inventory/source-items", ASSIGN_SOURCES, "sourceItems:[]SourceItem", Db::save_source_items),
    route("POST inventory/source-items-delete", ASSIGN_SOURCES, "sourceItems:[]SourceItem",
        Db::delete_source_items),

    route("GET orders", ORDERS, "", Db::search_orders),
    route("GET orders/:id", ORDERS, "id:int", Db::get_order),
    route("GET orders/:id/comments", ORDERS, "id:int", Db::order_comments),
    route("POST orders/:id/comments", "Magento_Sales::comment", "id:int statusHistory:StatusHistory",
        Db::add_order_comment),

    route("GET bulk/:bulkUuid/status", BULKS, "bulkUuid", Db::bulk_status),
    route("GET bulk/:bulkUuid/detailed-status", BULKS, "bulkUuid", Db::detailed_bulk_status),
    route("GET bulk/:bulkUuid/operation-status/:status", BULKS, "bulkUuid status:int", Db::count_operations),
];

/// The route and its path variables. A bulk path has `bySku` and the like in their place.
pub(super) fn find(method: &str, segments: &[&str], bulk: bool) -> Option<(&'static Route, Value)> {
    ROUTES.iter().find_map(|route| {
        let parts: Vec<_> = route.pattern.strip_prefix(method)?.strip_prefix(' ')?.split('/').collect();
        let mut variables = json!({});
        for (part, segment) in parts.iter().zip(segments) {
            match part.strip_prefix(':') {
                Some(name) if !bulk => variables[name] = decode(&segment.replace('+', " ")).into(),
                Some(name) if *segment == format!("by{}{}", name[..1].to_uppercase(), &name[1..]) => {}
                None if part == segment => {}
                _ => return None,
            }
        }
        (parts.len() == segments.len()).then_some((route, variables))
    })
}

impl Route {
    /// Adds the path variables to a body. On a PUT they also overwrite the key inside its only member.
    pub(super) fn complete(&self, body: &mut Value, variables: &Value) {
        let Some(members) = body.as_object_mut() else { return };
        let overwrites = self.pattern.starts_with("PUT") && members.len() == 1;
        for (name, value) in variables.as_object().into_iter().flatten() {
            if let Some(Value::Object(record)) = members.values_mut().next().filter(|_| overwrites) {
                let key = match name.as_str() {
                    "sku" => "sku",
                    "attributeSetId" => "attribute_set_id",
                    _ => "id",
                };
                record.insert(key.into(), value.clone());
            }
            members.insert(name.clone(), value.clone());
        }
    }
}

impl Db {
    pub(super) fn run(&mut self, route: &Route, call: &Call) -> Outcome {
        let failure = if route.pattern.starts_with("GET") { None } else { self.pending_failures.pop_front() };
        failure.map_or_else(|| (route.handler)(self, call), Err)
    }
}
