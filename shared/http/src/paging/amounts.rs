//! Tells a `total` that adds up the rows' amounts from one that counts them.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::names::fold;
use crate::json;

const AMOUNTS: [&str; 13] = [
    "amount", "total", "price", "sum", "value", "net", "gross", "balance", "cost", "cents", "qty", "quantity", "hours",
];
const MOST_FIELDS: usize = 12;
/// Stands for a row's price times its quantity.
const PRODUCT: &str = "*";

/// The sum so far of each field that the total may yet turn out to be the sum of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Sums(Option<BTreeMap<String, f64>>);

impl Sums {
    /// Returns whether these rows bring a sum to `total`. Rows are parsed only while some sum is below it.
    pub(super) fn reach(&mut self, rows: &[Bytes], total: u64) -> bool {
        let Some(first) = rows.first() else { return false };
        let sums = self.0.get_or_insert_with(|| amounts(first).into_keys().map(|name| (name, 0.0)).collect());
        if sums.is_empty() {
            return false;
        }
        for amounts in rows.iter().map(amounts) {
            sums.iter_mut().for_each(|(name, sum)| *sum += amounts.get(name).unwrap_or(&0.0));
        }
        sums.retain(|_, sum| sum.abs() < total as f64 + 0.005);
        sums.values().any(|sum| *sum > total as f64 - 0.005)
    }
}

fn amounts(row: &Bytes) -> BTreeMap<String, f64> {
    let Value::Object(fields) = json::fields(row) else { return BTreeMap::new() };
    let amount = |(name, value): (String, Value)| {
        let name = fold(&name);
        let number = json::plain(&value).parse::<f64>().ok().filter(|number| number.is_finite())?;
        AMOUNTS.iter().any(|part| name.contains(part)).then_some((name, number))
    };
    let mut amounts: BTreeMap<_, _> = fields.into_iter().filter_map(amount).take(MOST_FIELDS).collect();
    let of = |parts: &[&str]| amounts.iter().find(|(name, _)| parts.iter().any(|part| name.contains(part)));
    let product = of(&["price"]).zip(of(&["qty", "quantity"])).map(|((_, price), (_, quantity))| price * quantity);
    amounts.extend(product.map(|product| (PRODUCT.to_owned(), product)));
    amounts
}
