//! Configurable products.

use serde_json::{Value, json};

use super::{ODD_SKU, Trade, attribute, products, route};

fn with_parents(children: &str) -> Trade {
    let parent =
        format!("sku: '${{Code}}', name: '${{Name}}', configurable_attributes: [color], children: '{children}'");
    let variants = products("color: '${Colour}', visibility: 1", "on_delete: delete");
    let trade = Trade::new(&(variants + &route("Others", &parent, "entity: products, on_delete: delete")));
    trade.shop.add_attribute("color", "select", &[]);
    for (code, sku, colour) in [("1", ODD_SKU, "Red"), ("2", "B,2", "Blue"), ("3", "C", "")] {
        trade.items.put(json!({"Code": code, "Sku": sku, "Name": "Shirt", "Colour": colour}));
    }
    trade
}

impl Trade {
    #[track_caller]
    fn assert_children(&self, skus: &[&str]) {
        let (parent, children) = (self.product("P/1"), skus.iter().map(|sku| self.product(sku)));
        let extension = &parent["extension_attributes"];
        let sorted = |values: Vec<Value>| {
            let mut texts: Vec<_> = values.iter().map(|value| value.to_string().replace('"', "")).collect();
            texts.sort();
            texts
        };
        let listed = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let (ids, colours) = children.map(|child| (child["id"].clone(), attribute(&child, "color"))).unzip();
        let values = listed(&extension["configurable_product_options"][0]["values"]);
        assert_eq!(parent["type_id"], "configurable");
        assert_eq!(sorted(listed(&extension["configurable_product_links"])), sorted(ids));
        assert_eq!(sorted(values.iter().map(|value| value["value_index"].clone()).collect()), sorted(colours));
        assert_eq!(extension["stock_item"]["is_in_stock"], !skus.is_empty());
    }
}

#[test]
fn a_parent_waits_for_its_children_and_follows_their_list() {
    let trade = with_parents("${links(\"items\", if Parent == null { [] } else { split(Parent, \";\") })}");
    trade.others.put(json!({"Code": "P/1", "Name": "Shirt", "Parent": "1;2"}));
    trade.run("others").exits(3);
    assert_eq!(trade.skus(), [""; 0]);
    trade.sync("items");
    trade.sync("others");
    trade.assert_children(&[ODD_SKU, "B,2"]);

    for (codes, skus) in [(json!("2"), &["B,2"][..]), (Value::Null, &[])] {
        trade.others.edit("P/1", json!({"Parent": codes}));
        trade.sync("others");
        trade.assert_children(skus);
    }
    trade.others.clear();
    trade.sync("others");
    assert_eq!(trade.skus(), ["B,2", "C", ODD_SKU]);
}

#[test]
fn children_may_be_skus_and_an_unfit_one_is_named() {
    let trade = with_parents("${split(Parent, \";\")}");
    trade.sync("items");
    for (code, children) in [("P/1", "b,2"), ("P2", "B,2;Z"), ("P3", "C")] {
        trade.others.put(json!({"Code": code, "Name": "Shirt", "Parent": children}));
    }
    trade.run("others").exits(3);
    trade.assert_children(&["B,2"]);
    trade.assert_queue(&[
        ("P2", "failed", "no product `Z`"),
        ("P3", "missing_required_values", "the child \"C\" has no value for `color`"),
    ]);
    trade.assert_no_breach();
}
