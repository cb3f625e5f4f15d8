//! The entities of Magento 2.

use erpsync_config::system::{Changed, Entity, KeyType, NameList, spelling};

pub(super) const ENTITIES: NameList = &["products", "categories", "attribute_sets", "customers", "stock", "orders"];

pub(super) fn entity(written: &str) -> Option<Entity> {
    let name = spelling(ENTITIES.iter().copied(), written)?;
    let (key, key_type, label, matches): (NameList, _, _, NameList) = match name {
        "products" => (&["sku"], KeyType::Text, Some("name"), &["sku"]),
        "categories" => (&["id"], KeyType::Whole, Some("name"), &["name", "parent_id"]),
        "attribute_sets" => {
            (&["attribute_set_id"], KeyType::Whole, Some("attribute_set_name"), &["attribute_set_name"])
        }
        "customers" => (&["id"], KeyType::Whole, Some("email"), &["email", "website_id"]),
        "stock" => (&["sku", "source_code"], KeyType::Text, None, &["sku", "source_code"]),
        _ => (&["entity_id"], KeyType::Whole, Some("increment_id"), &[]),
    };
    let changed = (!matches!(name, "attribute_sets" | "stock")).then_some(Changed::Field("updated_at"));
    Some(Entity { name: name.into(), key, key_type, changed, label, matches, ..Entity::default() })
}
