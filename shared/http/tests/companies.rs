//! `partitions: {all: true}`: all names, or an error.

use erpsync_core::connector::{Connectors, Fault, RemoteError};
use erpsync_sandbox::{self as sandbox, Continuation, Entity, Erp, LinkForm, RestPaging, Type};

use super::support::{Server, Setup, assert_fails, reply};

fn setup(kind: &str, url: &str, listing: &str, connection: &str) -> Setup {
    let source = if kind == "odata" { "key: id, entity: Items" } else { "key: id, list: GET /items" };
    Setup::new(kind, url, &format!("partitions: {{all: true, {listing}}}, {connection}"), source, "")
}

async fn names(setup: &Setup) -> Result<Vec<String>, RemoteError> {
    setup.connectors.partitions(&setup.config, "system").await
}

async fn names_in(body: &str, listing: &str) -> Result<Vec<String>, RemoteError> {
    let url = Server::always(200, body).await.url;
    names(&setup("rest", &url, &format!("url: '{url}/companies', {listing}"), "")).await
}

fn erp(companies: usize) -> (Erp, Vec<String>) {
    let erp = Erp::start().unwrap();
    let names: Vec<_> = (0..companies).map(|number| format!("c{number:04}")).collect();
    names.iter().for_each(|name| _ = erp.table(name, Entity::new("Items").key("id", Type::Int32)));
    (erp, names)
}

fn listed_by(erp: &Erp, service: &str, listing: &str) -> Setup {
    let (url, kind) = (erp.url(), service.split('/').next().unwrap());
    let listing = format!("url: '{url}/{service}/Companies', field: Code, {listing}");
    setup(kind, &format!("{url}/${{partition}}/{service}"), &listing, "")
}

#[tokio::test]
async fn two_thousand_companies_come_through_every_kind_of_link() {
    let (erp, all) = erp(2000);
    for (link_form, paging) in
        [(LinkForm::Absolute, RestPaging::NextLink), (LinkForm::Relative, RestPaging::LinkHeader)]
    {
        erp.odata(|it| (it.page_cap, it.link_form) = (700, link_form));
        erp.rest(|it| (it.page_cap, it.link_form, it.paging) = (700, link_form, paging));
        for (service, listing) in [("odata/v4", ""), ("odata/v2", ""), ("rest", "rows: data")] {
            assert_eq!(names(&listed_by(&erp, service, listing)).await.unwrap(), all);
            assert_eq!(erp.take_log().len(), 3);
        }
    }
}

#[tokio::test]
async fn a_company_that_goes_during_a_read_by_offset_hides_no_other() {
    let (erp, all) = erp(6);
    erp.odata(|it| (it.page_cap, it.continuation) = (2, Continuation::Skip));
    let list = erp.companies().clone();
    erp.when(|_| true).nth(2).then(sandbox::Fault::before(move |_| list.delete("c0000")));
    assert_eq!(names(&listed_by(&erp, "odata/v4", "")).await.unwrap(), all[1..]);
}

#[tokio::test]
async fn a_bad_later_page_fails_the_whole_list() {
    let (erp, _) = erp(5);
    erp.odata(|it| it.page_cap = 2);
    for (mishap, fault, saying) in [
        (sandbox::Fault::status(403), Fault::Unclear, "403"),
        (sandbox::Fault::html(), Fault::Malformed, "HTML"),
        (sandbox::Fault::ShortBody, Fault::Malformed, "cut off"),
        (sandbox::Fault::error_in_200(), Fault::Malformed, "holds an error"),
        (sandbox::Fault::LoopingLink, Fault::Malformed, "loops"),
    ] {
        erp.when(|_| true).skip(1).then(mishap);
        assert_fails(names(&listed_by(&erp, "odata/v4", "")).await, fault, saying);
        erp.clear_faults();
    }
}

#[tokio::test]
async fn links_that_name_an_inner_host_are_followed_on_the_connections_own() {
    let ((erp, all), inner) = (erp(5), Erp::start().unwrap());
    erp.odata(|it| it.page_cap = 2);
    erp.when(|_| true).times(2).then(sandbox::Fault::LinkToOrigin(inner.url().into()));
    assert_eq!(names(&listed_by(&erp, "odata/v4", "")).await.unwrap(), all);
    assert!(inner.log().is_empty());
}

#[tokio::test]
async fn a_list_without_end_is_an_error() {
    let server = Server::start(|seen| reply(200, format!(r#"{{"value": ["a"], "next": "?t=x{}"}}"#, seen.index))).await;
    let setup = setup("rest", &server.url, &format!("url: '{}/companies'", server.url), "");
    assert_fails(names(&setup).await, Fault::Malformed, "does not end");
}

#[tokio::test]
async fn numbers_become_text_and_anything_else_is_an_error() {
    assert_eq!(names_in(r#"["nl", 9007199254740993, "nl"]"#, "").await.unwrap(), ["9007199254740993", "nl"]);
    assert_eq!(names_in(r#"{"a": [{"b": {"c": 7}}]}"#, "rows: a, field: b.c").await.unwrap(), ["7"]);
    for (body, listing, saying) in [
        (r#"[{"id": 1}]"#, "", "set `field`"),
        (r#"[{"id": 1}, {"id": null}]"#, "field: id", "no text or number at `id`"),
        (r#"{"b": ["nl"]}"#, "rows: a", "no list of rows at `a`"),
        (r#"{"a": ["nl"], "total": 2}"#, "rows: a", "a part of the list"),
        (r#"{"a": ["nl"], "has_more": true}"#, "rows: a", "a part of the list"),
        (r#"{"a": ["nl"], "next_cursor": "x"}"#, "rows: a", "a part of the list"),
    ] {
        assert_fails(names_in(body, listing).await, Fault::Malformed, saying);
    }
}

#[tokio::test]
async fn the_list_is_asked_for_with_all_of_the_connection_that_needs_no_partition() {
    let server = Server::always(200, r#"["nl"]"#).await;
    let (url, listing) =
        (format!("{}/api?key=k&company=${{partition}}", server.url), format!("url: '{}/all'", server.url));
    let connection = "auth: {type: bearer, token: '${secrets.T}'}, limits: {per_minute: 1}, \
                      headers: {X-Company: '${partition}', X-Version: '2'}";
    let setup = setup("rest", &url, &listing, connection);
    setup.set_secret("T", "sesame").await;
    assert_eq!(names(&setup).await.unwrap(), ["nl"]);
    assert!(matches!(names(&setup).await.unwrap_err().fault, Fault::Rationed { .. }));
    let [seen] = &server.seen()[..] else { panic!("one request") };
    let sent = (seen.uri.to_string(), seen.header("authorization"), seen.header("x-version"));
    assert_eq!(sent, ("/all?key=k".into(), "Bearer sesame", "2"));
    assert!(!seen.headers.contains_key("x-company"));
}

#[tokio::test]
async fn no_request_is_made_without_credentials_or_to_another_origin() {
    let (server, elsewhere) = (Server::always(200, "[]").await, Server::always(200, "[]").await);
    let mut setup = setup("rest", &server.url, &format!("url: '{}/all'", server.url), "");
    let connection = setup.config.connections.get_mut("system").unwrap();
    connection.auth = Some(erpsync_core::config::Auth::Bearer { token: "for-${partition}".into() });
    assert_fails(names(&setup).await, Fault::Access, "its `auth` reads `partition`");

    let connection = setup.config.connections.get_mut("system").unwrap();
    (connection.auth, connection.url) = (None, elsewhere.url.clone());
    assert_fails(names(&setup).await, Fault::Access, "another origin");
    assert!(server.seen().is_empty() && elsewhere.seen().is_empty());
}
