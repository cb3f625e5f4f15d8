//! Reads request bodies against the schema: unknown fields are refused, scalars are cast, and nulls go.

use bigdecimal::{BigDecimal, ToPrimitive};
use serde_json::{Map, Value, json};

use super::{Error, Outcome};
use crate::plain_text;

/// A type's fields as `name:type`. The type is text unless given, and `[]` before it makes a list.
fn fields(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "Product" => {
            "id:int sku name attribute_set_id:int price:float status:int visibility:int type_id created_at updated_at \
             weight:float extension_attributes:ProductExtension product_links:[]any options:[]any \
             media_gallery_entries:[]any tier_prices:[]any custom_attributes:[]AttributeValue"
        }
        "ProductExtension" => {
            "website_ids:[]int category_links:[]CategoryLink stock_item:StockItem \
             configurable_product_options:[]ConfigurableOption configurable_product_links:[]int"
        }
        "AttributeValue" => "attribute_code value:any",
        "CategoryLink" => "position:int category_id",
        "StockItem" => {
            "item_id:int product_id:int stock_id:int qty:float is_in_stock:bool is_qty_decimal:bool manage_stock:bool \
             use_config_manage_stock:bool backorders:int use_config_backorders:bool min_qty:float \
             use_config_min_qty:bool min_sale_qty:float use_config_min_sale_qty:int max_sale_qty:float \
             use_config_max_sale_qty:bool notify_stock_qty:float use_config_notify_stock_qty:bool"
        }
        "ConfigurableOption" => {
            "id:int attribute_id label position:int is_use_default:bool values:[]OptionValue product_id:int"
        }
        "OptionValue" => "value_index:int",
        "BasePrice" => "sku price:float store_id:int",
        "Attribute" => {
            "attribute_id:int attribute_code frontend_input default_frontend_label frontend_labels:[]any scope \
             is_required:bool is_user_defined:bool is_visible:bool entity_type_id backend_type \
             options:[]AttributeOption"
        }
        "AttributeOption" => "label value sort_order:int is_default:bool store_labels:[]any",
        "AttributeSet" => "attribute_set_id:int attribute_set_name sort_order:int entity_type_id:int",
        "AttributeGroup" => "attribute_group_id attribute_group_name attribute_set_id:int",
        "Category" => {
            "id:int parent_id:int name is_active:bool position:int level:int children created_at updated_at path \
             available_sort_by:[]text include_in_menu:bool extension_attributes:Empty \
             custom_attributes:[]AttributeValue"
        }
        "CategoryProductLink" => "sku position:int category_id",
        "Customer" => {
            "id:int group_id:int default_billing default_shipping confirmation created_at updated_at created_in dob \
             email firstname lastname middlename prefix suffix gender:int store_id:int taxvat website_id:int \
             addresses:[]Address disable_auto_group_change:int extension_attributes:CustomerExtension \
             custom_attributes:[]AttributeValue"
        }
        "CustomerExtension" => "is_subscribed:bool assistance_allowed:int",
        "Address" => {
            "id:int customer_id:int region:Region region_id:int country_id street:[]text company telephone fax \
             postcode city firstname lastname middlename prefix suffix vat_id default_shipping:bool \
             default_billing:bool custom_attributes:[]AttributeValue"
        }
        "Region" => "region_code region region_id:int",
        "SourceItem" => "sku source_code quantity:float status:int",
        "StatusHistory" => {
            "comment created_at entity_id:int entity_name is_customer_notified:int is_visible_on_front:int \
             parent_id:int status"
        }
        "Empty" => "",
        _ => return None,
    })
}

fn declared(fields: &str) -> impl Iterator<Item = (&str, &str)> {
    fields.split_whitespace().map(|field| field.split_once(':').unwrap_or((field, "text")))
}

/// Magento takes both `camelCase` and `snake_case`.
fn same_name(one: &str, other: &str) -> bool {
    let letters = |name| str::bytes(name).filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase());
    letters(one).eq(letters(other))
}

/// Reads a route's arguments, of which those marked `?` are optional. Other top-level keys are ignored.
pub(super) fn arguments(body: &Value, signature: &str, limit: Option<usize>) -> Outcome {
    let mut arguments = json!({});
    for (marked, kind) in declared(signature) {
        let name = marked.trim_end_matches('?');
        let mut given = body.as_object().into_iter().flatten();
        match given.find(|(key, value)| same_name(key, name) && !value.is_null()) {
            Some((_, value)) => arguments[name] = read(value, kind, limit)?,
            None if name == marked => return Err(Error::required(name)),
            None => {}
        }
    }
    Ok(arguments)
}

fn read(value: &Value, kind: &str, limit: Option<usize>) -> Outcome {
    let mistyped = || {
        Error::invalid("The \"%value\" value's type is invalid. The \"%type\" type was expected. Verify and try again.")
            .with(json!({"value": plain_text(value), "type": kind}))
    };
    if let Some(element) = kind.strip_prefix("[]") {
        let list = value.as_array().ok_or_else(mistyped)?;
        if let Some(max) = limit.filter(|&max| list.len() > max && !matches!(element, "int" | "text")) {
            let parameters = json!({"type": element, "max": max});
            return Err(Error::invalid("Maximum items of type \"%type\" is %max").with(parameters));
        }
        return list.iter().map(|value| read(value, element, limit)).collect();
    }
    let Some(fields) = fields(kind) else { return cast(value, kind).ok_or_else(mistyped) };
    let mut object = Map::new();
    if value.as_array().is_some_and(Vec::is_empty) {
        return Ok(object.into());
    }
    for (key, value) in value.as_object().ok_or_else(mistyped)? {
        let unknown = || Error::invalid("\"%fieldName\" is not supported.").with(json!({"fieldName": key}));
        let (name, kind) = declared(fields).find(|(name, _)| same_name(name, key)).ok_or_else(unknown)?;
        if !value.is_null() {
            object.insert(name.to_owned(), read(value, kind, limit)?);
        }
    }
    Ok(object.into())
}

fn cast(value: &Value, kind: &str) -> Option<Value> {
    match kind {
        "any" => Some(value.clone()),
        _ if value.is_array() || value.is_object() || value.is_null() => None,
        "int" => decimal(value)?.to_i64().map(Value::from),
        "float" => decimal(value).map(|decimal| number(&decimal.normalized())),
        "bool" => match plain_text(value).as_str() {
            "true" | "1" => Some(true.into()),
            "false" | "0" => Some(false.into()),
            _ => None,
        },
        _ => Some(plain_text(value).into()),
    }
}

pub(super) fn decimal(value: &Value) -> Option<BigDecimal> {
    plain_text(value).parse().ok().filter(|decimal: &BigDecimal| decimal.fractional_digit_count().abs() < 100)
}

pub(super) fn number(decimal: &BigDecimal) -> Value {
    Value::Number(decimal.to_plain_string().parse().expect("a plain decimal is a JSON number"))
}

/// An id, be it a number or text.
pub(super) fn id(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// Copies the members of one object over another's. A null removes its member.
pub(super) fn merge(target: &mut Value, changes: &Value) {
    for (name, value) in changes.as_object().into_iter().flatten() {
        target[name] = value.clone();
    }
    if let Some(members) = target.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
}

pub(super) fn pick(source: &Value, names: &[&str]) -> Value {
    names.iter().filter_map(|&name| Some((name, source.get(name)?.clone()))).collect()
}

pub(super) fn url_key(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase()
}
