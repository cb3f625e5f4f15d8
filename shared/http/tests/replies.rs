use erpsync_core::connector::Fault;

use super::support::*;

#[tokio::test]
async fn rows_arrive_as_written() {
    let rows =
        [r#"{"id": 9007199254740993, "amount":12345678901234567.890}"#, r#"{"error":{"message":"own"},"id":"\u00e4"}"#];
    let body =
        format!("\u{feff}{{\"error\":null,\"errors\":[],\"n\":1.50,\"a\":{{\"b\":[ {} ]}}}}\r\n", rows.join(" , "));
    let page = Setup::rest(&Server::always(200, &body).await, "rows: a.b").first_page("default").await.unwrap();
    assert_eq!(page.rows, rows);
    assert!(page.next.is_none() && !page.may_skip && page.request.ends_with("/items"));
}

#[tokio::test]
async fn a_reply_that_is_no_whole_page_is_never_an_empty_one() {
    for (body, cause) in [
        (r#"{"value":[{"id":1},{"id""#, "cut off"),
        ("", "empty body"),
        ("<html><body>Sign in", "an HTML page"),
        ("Maintenance", "not valid JSON"),
        (r#"{"value":[]} x"#, "not valid JSON"),
        (r#"{"value":[],"error":{"message":"Database down"}}"#, "holds an error: Database down"),
        (r#"{"errors":["Denied"]}"#, "Denied"),
        (r#"{"items":[]}"#, "no list of rows at `value`"),
        (r#"{"value":null}"#, "no list of rows"),
        (r#"{"value":1.5}"#, "no list of rows"),
        (r#"{"value":{"id":1}}"#, "no list of rows"),
        ("[]", "no list of rows"),
        (r#"{"value":[{"id":1}],"value":[]}"#, "a second list"),
        (r#"{"value":[{"id":1},{ "error":{"message":{"value":"Timeout"}}}]}"#, "error among its rows: Timeout"),
        (r#"{"value":[{"id":1}{"error":{"message":"Broke off"}}"#, "): Broke off"),
    ] {
        let server = Server::always(200, body).await;
        assert_fails(Setup::rest(&server, "rows: value").read().await, Fault::Malformed, cause);
        let odata = Setup::new("odata", &server.url, "", "entity: Items, key: id", "");
        assert_fails(odata.read().await, Fault::Malformed, cause);
    }
}
