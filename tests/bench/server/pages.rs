//! Serves any number of items as a REST list, until standard input closes: `bench-pages ROWS PAGE_SIZE DELAY_MS`.
//!
//! It holds 100,000 rows and repeats them under new keys, which takes little memory and little CPU.
//! Below `/shop` it is a target that takes every write, and shows the same rows, of which one in a thousand is edited.
//! When it is ready, it prints one line of JSON with its address and the size of all rows.

#[expect(dead_code, reason = "only the sandbox's server needs the entity")]
mod items;

use std::collections::HashMap;
use std::error::Error;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use axum::Router;
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::routing::get;
use fastrand::Rng;
use serde_json::json;
use tokio::net::TcpListener;

const DISTINCT_ROWS: usize = 100_000;
const ROWS_PER_EDIT: usize = 1_000;
const JSON: [(&str, &str); 1] = [("content-type", "application/json")];

struct List {
    url: String,
    rows: usize,
    page_size: usize,
    /// Each row from behind its two keys.
    rests: Vec<String>,
}

impl List {
    fn push_row(&self, text: &mut String, number: usize) {
        let (id, rest) = (items::guid(&mut Rng::with_seed(number as u64)), &self.rests[number % DISTINCT_ROWS]);
        let _ = write!(text, r#"{{"No":"IT-{number:07}","Id":"{id}",{rest}"#);
    }

    fn push_shop_row(&self, text: &mut String, number: usize) {
        let start = text.len();
        self.push_row(text, number);
        if number.is_multiple_of(ROWS_PER_EDIT) {
            let edited = text.split_off(start).replacen(r#""Name":""#, r#""Name":"Edited "#, 1);
            text.push_str(&edited);
        }
    }

    fn page(&self, path: &str, first: usize) -> String {
        let push_row = if path.starts_with("/shop") { Self::push_shop_row } else { Self::push_row };
        let (end, mut text) = (self.rows.min(first + self.page_size), String::with_capacity(self.page_size * 500));
        let next = (end < self.rows).then(|| format!("{}{path}?cursor={end}", self.url));
        let _ = write!(text, r#"{{"next":{},"data":["#, json!(next));
        for number in first..end {
            text.push_str(if number == first { "" } else { "," });
            push_row(self, &mut text, number);
        }
        text + "]}"
    }

    fn bytes(&self) -> usize {
        let mut first = String::new();
        self.push_row(&mut first, 0);
        let keys = first.len() - self.rests[0].len();
        (0..self.rows).map(|number| keys + self.rests[number % DISTINCT_ROWS].len()).sum()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let numbers = env::args().skip(1).map(|text| text.parse()).collect::<Result<Vec<usize>, _>>()?;
    let [rows @ ..=10_000_000, page_size, delay] = numbers[..] else {
        return Err("usage: bench-pages ROWS PAGE_SIZE DELAY_MS, with at most ten million rows".into());
    };
    let mut random = Rng::with_seed(1);
    let rest = |number| {
        let row = items::item(number, &mut random).to_string();
        row[row.find(r#""Name""#).unwrap_or_default()..].to_owned()
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let list = Arc::new(List { url, rows, page_size, rests: (0..DISTINCT_ROWS).map(rest).collect() });
    println!("{}", json!({"url": list.url, "bytes": list.bytes()}));

    let shop = list.clone();
    let one = async move |Path(key): Path<String>| {
        let mut row = String::new();
        shop.push_shop_row(&mut row, key.trim_start_matches("IT-").parse().unwrap_or(0));
        (JSON, row)
    };
    let router = Router::new().route("/shop/Items/{key}", get(one).put(async |_body: String| (JSON, "{}")));
    let answer = async move |uri: Uri, Query(query): Query<HashMap<String, String>>| {
        let ready_at = tokio::time::Instant::now() + Duration::from_millis(delay as u64);
        let page = list.page(uri.path(), query.get("cursor").and_then(|cursor| cursor.parse().ok()).unwrap_or(0));
        tokio::time::sleep_until(ready_at).await;
        (JSON, page)
    };
    tokio::spawn(async { axum::serve(listener, router.fallback(answer)).await });
    tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await??;
    Ok(())
}
