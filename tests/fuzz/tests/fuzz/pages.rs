//! The first page of an OData read, from a server on loopback. No link is followed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::routing::get;
use erpsync_core::connector::{Connectors, Fault};
use erpsync_core::store::{Db, MemoryStore};
use erpsync_systems::Registry;
use serde_json::value::RawValue;
use tokio::net::TcpListener;

use crate::metadata::METADATA;
use crate::mutate::{self, pick};
use crate::platform::{Fixed, config, runtime};
use crate::runner::fuzz;

const PAGES: &[&str] = &[
    r#"{"@odata.context": "$metadata#Items", "value": [{"id": 1, "n": 19.90}, {"id": 2, "parts": [{"a": null}]}]}"#,
    r#"{"value": [{"id": 1}, {"id": 2}, {"id": 3}], "@odata.nextLink": "Items?$skiptoken=3", "@odata.count": 9}"#,
    r#"{"odata.metadata": "m", "value": [{"id": 1}], "odata.nextLink": "Items?$skip=1"}"#,
    r#"{"d": {"results": [{"__metadata": {"uri": "u"}, "id": 1, "parts": {"results": []}}], "__next": "?$skip=1"}}"#,
    r#"{"d": [{"id": 1, "at": "/Date(0)/"}, {"id": 2}]}"#,
    r#"{"value": []}"#,
];
const NAMES: &[&str] = &["value", "d", "results", "id", "error", "__next", "@odata.nextLink", "parts@odata.nextLink"];

fn member<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    serde_json::from_str::<HashMap<String, &RawValue>>(object).ok()?.get(name).copied().map(RawValue::get)
}

/// The rows as serde_json sees them, letter for letter.
fn rows_in(body: &str) -> Option<Vec<&str>> {
    let wrapped = member(body, "d");
    let places = [member(body, "value"), wrapped.and_then(|d| member(d, "results")), wrapped];
    let rows: Vec<&RawValue> = places.into_iter().find_map(|list| serde_json::from_str(list?).ok())?;
    Some(rows.into_iter().map(RawValue::get).collect())
}

#[test]
fn a_page_gives_its_own_rows_or_is_malformed_and_never_ends_a_read_with_rows_left() {
    let (runtime, served) = (runtime(), Arc::new(Mutex::new(Vec::new())));
    let body = served.clone();
    let service = Router::new()
        .route("/$metadata", get(async || METADATA))
        .route("/Items", get(move || std::future::ready(body.lock().unwrap().clone())));
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let config = config(&format!(
        "version: 1
connections: {{erp: {{type: odata, url: 'http://{}'}}}}
routes: {{items: {{source: {{connection: erp, entity: Items, key: id, paging: {{size: 3}}}}}}}}",
        listener.local_addr().unwrap()
    ));
    runtime.spawn(axum::serve(listener, service).into_future());
    let connectors = Registry::new(Arc::new(Fixed), Arc::new(Fixed), Db::new(Arc::new(MemoryStore::default()), 1));

    fuzz(1000, &["last", "goes on", "malformed"], move |case| {
        let valid = pick(&mut case.random, PAGES);
        let body = mutate::json(&mut case.random, valid, NAMES);
        case.tries(&body);
        served.lock().unwrap().clone_from(&body);
        let read = async { connectors.source(&config, "items", "default").await?.read_page(None, None).await };
        let page = match runtime.block_on(read) {
            Ok(page) => page,
            Err(error) => {
                assert!(error.fault == Fault::Malformed && error.message.contains("/Items"), "{error:?}");
                let as_tree = |json: &[u8]| serde_json::from_slice::<serde_json::Value>(json).ok();
                assert_ne!(as_tree(&body), as_tree(valid.as_bytes()), "a valid page is refused: {error:?}");
                return "malformed";
            }
        };
        let body = str::from_utf8(&body).unwrap().trim_start_matches('\u{feff}');
        let sent = rows_in(body).expect("a body without a list of rows passes for a page");
        let given = Vec::from_iter(page.rows.iter().map(|row| str::from_utf8(row).unwrap()));
        let mut rest = sent.iter();
        assert!(given.iter().all(|row| rest.any(|it| it == row)), "rows are made up or reordered: {given:?}");
        if page.next.is_some() {
            return "goes on";
        }
        assert_eq!(given, sent, "the read ends without some rows");
        let link = member(body, "@odata.nextLink").filter(|link| !["null", "\"\""].contains(link));
        assert_eq!(link, None, "the read ends before a next link");
        "last"
    });
}
