use erpsync_config::{Mapping, Reads, Scope};
use serde_json::json;

use crate::json;

const TIERS: &str = r#"{"fixed": [19.90, true, null], "$schema": "x", "tiers": {"$each": "${Prices}", "$as": "tier",
    "$where": "${tier.Amount > 0}", "$map": {"qty": "${tier.Qty * Pack}"}}}"#;

fn apply(shape: &str, row: &str) -> Result<String, String> {
    let payload = Mapping::parse(&json(shape)).and_then(|mapping| mapping.apply(&Scope::new().with_row(&json(row))));
    payload.map(|payload| payload.to_string()).map_err(|error| error.to_string())
}

#[test]
fn each_filters_and_maps_a_list() {
    let row = r#"{"Pack": 6, "Prices": [{"Amount": 0, "Qty": 1}, {"Amount": 2, "Qty": 2}]}"#;
    assert_eq!(apply(TIERS, row).unwrap(), r#"{"fixed":[19.90,true,null],"$schema":"x","tiers":[{"qty":12}]}"#);
    assert!(apply(TIERS, "{}").unwrap().ends_with(r#""tiers":[]}"#));
    assert_eq!(apply(r#"{"$each": [1, "${a}"], "$where": "${item > 1}"}"#, r#"{"a": 2}"#).unwrap(), "[2]");
}

#[test]
fn an_error_names_the_payload_field() {
    let row = r#"{"Pack": 6, "Prices": [{"Amount": 1, "Qty": 1}, {"Amount": 2, "Qty": "x"}]}"#;
    assert_eq!(apply(TIERS, row).unwrap_err(), r#"tiers[1].qty: expected a number, but found the text "x""#);
    assert_eq!(apply(TIERS, r#"{"Prices": {}}"#).unwrap_err(), "tiers: expected a list, but found an object");
}

#[test]
fn an_item_hides_a_variable_of_its_name() {
    let mapping = Mapping::parse(&json!({"$each": "${payload.a}", "$as": "payload", "$map": "${payload.b}"})).unwrap();
    assert_eq!(mapping.reads("payload"), Reads::Fields(["a".into()].into()));
}

#[test]
fn loops_in_loops_run_out_of_steps() {
    let row = json!({"a": vec![0; 100], "long": "x".repeat(1 << 20)}).to_string();
    let shape = r#"{"$each": "${a}", "$map": {"$each": "${a}", "$where": "${long == 'y'}"}}"#;
    assert!(apply(shape, &row).unwrap_err().contains("more than 10000000 steps"));
}
