//! Mappings that do more than rename, and mappings that change.

use serde_json::{Value, json};

use super::{NOTHING, Pair};
use crate::support::assert_has;

fn with_maps<'a>(to_shop: &'a str, to_erp: &'a str) -> [(&'a str, &'a str); 2] {
    [("name: '${Name}', city: '${City}'", to_shop), ("Name: '${name}', City: '${city}'", to_erp)]
}

fn synced(party: Value, to_shop: &str, to_erp: &str) -> Pair {
    let pair = Pair::empty(&with_maps(to_shop, to_erp));
    pair.in_erp.insert(1, party);
    assert_eq!(pair.settle(), ["POST /api/customers"]);
    pair
}

#[test]
fn a_field_whose_mapping_changes_in_both_directions_is_a_conflict() {
    let pair = synced(json!({"Limit": 5}), "limit: '${Limit}'", "Limit: '${limit}'");
    pair.configure(&with_maps("limit: '${Limit * 100}'", "Limit: '${limit / 100}'"));
    ["to_erp", "to_shop"].iter().for_each(|route| pair.runs(route, 3));
    assert_eq!(pair.take_writes(), NOTHING);
    pair.resolve("to_shop", "1", "source");
    assert_eq!(pair.settle(), ["PUT /api/customers/101"]);
    assert_eq!([&pair.in_erp.get(1).unwrap()["Limit"], &pair.in_shop.get(101).unwrap()["limit"]], [5, 500]);
}

#[test]
fn a_field_that_moves_in_both_mappings_is_not_wiped_out() {
    let pair = Pair::synced(&[]);
    let [to_shop, to_erp] = with_maps("name: '${Name}', town: '${City}'", "Name: '${name}', City: '${town ?? null}'");
    pair.configure(&[to_shop, to_erp, ("  to_erp:", "    conflicts: target\n  to_erp:")]);
    pair.runs("to_erp", 3);
    assert_eq!(pair.settle(), ["PUT /api/customers/101"]);
    assert_eq!([&pair.in_erp.get(1).unwrap()["City"], &pair.in_shop.get(101).unwrap()["town"]], ["Ghent"; 2]);
}

#[test]
fn a_mapping_that_changes_in_one_direction_is_applied() {
    let pair = Pair::synced(&[]);
    pair.configure(&[("'${Name}'", "'${upper(Name)}'")]);
    assert_eq!(pair.settle(), ["PUT /api/customers/101"]);
    assert_eq!(pair.customers(), [["Acme in Ghent"], ["ACME in Ghent"]]);
}

#[test]
fn the_parts_of_a_split_value_are_sent_together() {
    let split = "First: \"${split(name, ' ')[0]}\", Last: \"${replace(name, split(name, ' ')[0] + ' ', '')}\"";
    let pair = synced(json!({"First": "Big Red", "Last": "Bolts"}), "name: '${First} ${Last}'", split);
    pair.in_shop.edit(101, json!({"name": "Big Red Nuts"}));
    assert_eq!(pair.settle(), ["PUT /api/parties/1"]);
    assert_has(&pair.in_erp.get(1).unwrap(), json!({"First": "Big", "Last": "Red Nuts"}));
}

#[test]
fn a_field_that_is_derived_from_an_echo_follows_it() {
    let pair = Pair::synced(&[("city: '${City}'", "city: '${City}', label: '${Name} (${City})'")]);
    pair.in_shop.edit(101, json!({"name": "Bolt"}));
    assert_eq!(pair.settle(), ["PUT /api/parties/1", "PUT /api/customers/101"]);
    assert_eq!(pair.in_shop.get(101).unwrap()["label"], "Bolt (Ghent)");
}

#[test]
fn fields_merge_inside_an_envelope_that_the_map_makes() {
    let pair = Pair::empty(&[("name: '${Name}', city: '${City}'", "data: {name: '${Name}', city: '${City}'}")]);
    pair.in_shop.derive(|customer| {
        let fields = customer.as_object_mut().unwrap();
        let data = fields.remove("data").unwrap();
        fields.extend(data.as_object().unwrap().clone());
    });
    pair.in_erp.insert(1, json!({"Name": "Acme", "City": "Ghent"}));
    pair.settle();
    pair.in_erp.edit(1, json!({"City": "Lille"}));
    pair.in_shop.edit(101, json!({"name": "Acme Ltd"}));
    pair.settle();
    pair.assert_both_have(&["Acme Ltd in Lille"]);
}

#[test]
fn ids_that_a_write_gives_to_nested_rows_are_no_edit() {
    let pair = Pair::empty(&with_maps("name: '${Name}', tags: '${Tags}'", "Name: '${name}', Tags: '${tags}'"));
    pair.in_shop.derive(|it| it["tags"][0]["id"] = it["name"].as_str().map(str::len).into());
    pair.in_erp.insert(1, json!({"Name": "Acme", "Tags": [{"tag": "new"}]}));
    pair.settle();
    pair.in_erp.edit(1, json!({"Name": "Acme BV"}));
    assert_eq!(pair.settle(), ["PUT /api/customers/101"]);
    assert_eq!(pair.in_erp.get(1).unwrap()["Tags"], json!([{"tag": "new"}]));
}

#[test]
fn a_mapping_that_changes_while_an_echo_is_unread_counts_all_the_same() {
    for (to_erp, status, price) in [("Net: '${price / 2}'", 0, 80), ("Net: '${price / 4}'", 3, 40)] {
        let pair = synced(json!({"Net": 5}), "price: '${Net * 2}'", "Net: '${price / 2}'");
        pair.in_shop.edit(101, json!({"price": 40}));
        pair.runs("to_erp", 0);
        pair.configure(&with_maps("price: '${Net * 4}'", to_erp));
        ["to_shop", "to_erp"].iter().for_each(|route| pair.runs(route, status));
        assert_eq!([&pair.in_erp.get(1).unwrap()["Net"], &pair.in_shop.get(101).unwrap()["price"]], [20, price]);
    }
}

#[test]
fn a_field_that_is_shown_under_another_name_is_not_written_blindly() {
    let mut edits = vec![("'${name}'", "'${title}'")];
    let pair = Pair::empty(&edits);
    pair.in_shop.derive(|it| it["title"] = it.as_object_mut().unwrap().remove("name").unwrap());
    pair.in_erp.insert(1, json!({"Name": "Acme", "City": "Ghent"}));
    pair.settle();
    pair.in_erp.edit(1, json!({"City": "Lille"}));
    pair.in_shop.edit(101, json!({"title": "Acme Ltd"}));
    pair.runs("to_shop", 3);
    pair.call(&["queue", "show", "to_shop", "1"]).prints(&["does not show `name`", "`title`", "`target.read.map`"]);

    edits.push((
        "create: POST /customers",
        "create: POST /customers, read: {list: GET /customers, map: {name: '${title}'}}",
    ));
    pair.configure(&edits);
    pair.settle();
    assert_eq!(pair.customers()[0], ["Acme Ltd in Lille"]);
    assert_has(&pair.in_shop.get(101).unwrap(), json!({"title": "Acme Ltd", "city": "Lille"}));
}
