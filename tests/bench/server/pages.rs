//! Serves any number of items as a REST list, until standard input closes: `bench-pages ROWS PAGE_SIZE DELAY_MS`.
//!
//! It holds 100,000 rows and repeats them under new keys, which takes little memory and little CPU.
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
use axum::extract::Query;
use fastrand::Rng;
use serde_json::json;
use tokio::net::TcpListener;

const DISTINCT_ROWS: usize = 100_000;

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

    fn page(&self, first: usize) -> String {
        let (end, mut text) = (self.rows.min(first + self.page_size), String::with_capacity(self.page_size * 500));
        let next = (end < self.rows).then(|| format!("{}/nl/rest/Items?cursor={end}", self.url));
        let _ = write!(text, r#"{{"next":{},"data":["#, json!(next));
        for number in first..end {
            text.push_str(if number == first { "" } else { "," });
            self.push_row(&mut text, number);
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

    let answer = async move |Query(query): Query<HashMap<String, String>>| {
        let ready_at = tokio::time::Instant::now() + Duration::from_millis(delay as u64);
        let page = list.page(query.get("cursor").and_then(|cursor| cursor.parse().ok()).unwrap_or(0));
        tokio::time::sleep_until(ready_at).await;
        ([("content-type", "application/json")], page)
    };
    tokio::spawn(async { axum::serve(listener, Router::new().fallback(answer)).await });
    tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await??;
    Ok(())
}
