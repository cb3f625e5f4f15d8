use base64::prelude::{BASE64_STANDARD, Engine};
use erpsync_core::connector::{Connectors, Fault};
use serde_json::json;

use super::support::*;

const BEARER: &str = "auth: {type: bearer, token: '${secrets.TOKEN}'}";

async fn oauth(server: &Server) -> Setup {
    let auth = "type: oauth2, client_id: app, client_secret: '${secrets.TOKEN}', scope: read";
    let setup = Setup::plain(&server.url, &format!("auth: {{{auth}, token_url: '{}/token'}}", server.url));
    setup.set_secret("TOKEN", "s3cret&").await;
    setup
}

fn token_requests(server: &Server) -> usize {
    server.seen().iter().filter(|seen| seen.uri.path() == "/token").count()
}

#[tokio::test]
async fn fixed_credentials_go_in_their_header() {
    for (auth, name, value) in [
        (BEARER, "authorization", "Bearer s3cret"),
        ("auth: {type: basic, username: ann, password: '${secrets.TOKEN}'}", "authorization", "Basic YW5uOnMzY3JldA=="),
        ("auth: {type: header, name: X-Key, value: '${secrets.TOKEN}'}", "x-key", "s3cret"),
        ("headers: {X-Company: '${partition}-${secrets.TOKEN}'}", "x-company", "default-s3cret"),
    ] {
        let server = Server::always(200, "[]").await;
        let setup = Setup::plain(&server.url, auth);
        setup.set_secret("TOKEN", "s3cret").await;
        setup.read().await.unwrap();
        assert_eq!(server.seen()[0].header(name), value);
    }
}

#[tokio::test]
async fn a_missing_secret_names_the_fix_and_a_changed_one_takes_effect() {
    let server = Server::always(200, "[]").await;
    let setup = Setup::plain(&server.url, BEARER);
    assert_fails(setup.read().await, Fault::Access, "`erpsync secret set TOKEN` or set ERPSYNC_SECRET_TOKEN");
    for token in ["first", "second"] {
        setup.set_secret("TOKEN", token).await;
        setup.read().await.unwrap();
        assert_eq!(server.seen().last().unwrap().header("authorization"), format!("Bearer {token}"));
    }
    setup.set_secret("TOKEN", "a\r\nX-Other: 1").await;
    assert_fails(setup.read().await, Fault::Access, "control character");
    assert_eq!(server.seen().len(), 2);
}

#[tokio::test]
async fn one_token_serves_all_requests_until_it_expires() {
    for expires_in in [json!(600), json!("600")] {
        let server = Server::start(move |seen| match seen.uri.path() {
            "/token" => reply(200, json!({"access_token": "tok", "expires_in": expires_in})),
            _ => reply(if seen.header("authorization") == "Bearer tok" { 200 } else { 401 }, "[]"),
        })
        .await;
        let setup = oauth(&server).await;
        tokio::try_join!(setup.read(), setup.read(), setup.first_page("other")).unwrap();
        setup.pass(500);
        setup.read().await.unwrap();
        assert_eq!(token_requests(&server), 1);
        assert_eq!(
            server.seen()[0].body,
            "grant_type=client_credentials&scope=read&client_id=app&client_secret=s3cret%26"
        );
        setup.pass(90);
        setup.read().await.unwrap();
        assert_eq!(token_requests(&server), 2);
    }
}

#[tokio::test]
async fn a_401_gets_one_new_token_and_one_replay() {
    let server = Server::start(|seen| match (seen.uri.path(), seen.index) {
        ("/token", index) => reply(200, json!({"access_token": format!("token-{index}")})),
        (_, 3) => reply(200, "{}"),
        _ => reply(401, seen.header("authorization")),
    })
    .await;
    let setup = oauth(&server).await;
    setup.upsert().await.unwrap();
    assert_eq!(server.seen()[3].header("authorization"), "Bearer token-2");
    assert_fails(setup.upsert().await, Fault::Access, "401 Unauthorized: Bearer ***");
    assert_eq!((server.seen().len(), token_requests(&server)), (7, 3));
}

#[tokio::test]
async fn a_token_service_may_want_basic_and_its_refusal_needs_a_person() {
    let server = Server::start(|seen| match seen.header("authorization") {
        "Basic YXBwOnMzY3JldCUyNg==" => reply(200, json!({"access_token": "tok"})),
        "Bearer tok" => reply(200, "[]"),
        _ => reply(400, json!({"error": "invalid_client"})),
    })
    .await;
    let setup = oauth(&server).await;
    setup.read().await.unwrap();
    setup.set_secret("TOKEN", "wrong").await;
    assert!(!assert_fails(setup.upsert().await, Fault::Access, "invalid_client").may_have_applied);
}

#[tokio::test]
async fn no_spelling_of_a_secret_reaches_a_message() {
    let secret = "Zq9 /\"ä+Zq9";
    let echoes = [secret, "Zq9%20%2F%22%C3%A4%2BZq9", "Zq9+/%22%c3%a4%2bZq9", r#"Zq9 \/\"\u00e4+Zq9"#];
    let body = format!("{} {} {}{secret}", echoes.join(" "), BASE64_STANDARD.encode(secret), "x".repeat(1_975));
    let server = Server::always(400, &body).await;
    let setup = Setup::plain(&format!("{}?key=${{secrets.TOKEN}}", server.url), "");
    setup.set_secret("TOKEN", secret).await;
    let error =
        assert_fails(setup.read().await, Fault::Refused, "/items?key=***: 400 Bad Request: *** *** *** *** *** x");
    assert!(error.message.ends_with("x***"), "{error}");
    assert_eq!(server.seen()[0].param("key").unwrap(), secret);
}

#[tokio::test]
async fn cursors_hold_no_secret_that_a_link_echoes() {
    let server = Server::start(|seen| match seen.param("after") {
        None => reply(200, json!({"rows": [{"id": 1}], "next": "/items?after=a&key=Zq9%2fZq9"})),
        Some(_) => reply(200, json!({"rows": [{"id": 2}]})),
    })
    .await;
    let source = "key: id, list: GET /items, rows: rows, paging: {type: next_link}";
    let setup = Setup::new("rest", &format!("{}?key=${{secrets.TOKEN}}", server.url), "", source, "");
    setup.set_secret("TOKEN", "Zq9/Zq9").await;
    let read = setup.read().await.unwrap();
    assert_eq!(read.ids(), [1, 2]);
    assert!(!read.cursors[0].to_string().contains("Zq9"));
    assert_eq!(server.seen()[1].param("key").unwrap(), "Zq9/Zq9");
}

#[tokio::test]
async fn credentials_stay_at_their_origin() {
    let elsewhere = Server::always(200, "[]").await;
    let there = elsewhere.url.clone();
    let server = Server::start(move |seen| match (seen.uri.path(), seen.index) {
        ("/moved", _) => reply(200, "[]"),
        ("/items", 2) => with_header(reply(302, ""), "location", &there),
        ("/items", 3) => with_header(reply(200, "[]"), "link", &format!("<{there}/items>; rel=next")),
        _ => with_header(reply(307, ""), "location", "/moved"),
    })
    .await;
    let setup = Setup::plain(&server.url, "");
    setup.read().await.unwrap();
    assert_fails(setup.read().await, Fault::Refused, "302 Found to http");
    assert_fails(Setup::rest(&server, "paging: {type: next_link}").read().await, Fault::Malformed, "another origin");
    assert_fails(setup.upsert().await, Fault::Refused, "only a GET is redirected");
    assert_eq!((server.seen().len(), elsewhere.seen().len()), (5, 0));
}

#[tokio::test]
async fn a_probe_tries_the_address_and_the_credentials() {
    let probe = async |setup: &Setup| setup.connectors.probe(&setup.config, "system", "default").await;
    for (status, passes_unused, passes_as_source) in
        [(200, true, true), (404, true, false), (401, false, false), (403, false, false)]
    {
        let mut setup = Setup::plain(&Server::always(status, "[]").await.url, "");
        assert_eq!(probe(&setup).await.is_ok(), passes_as_source);
        setup.config.routes.clear();
        assert_eq!(probe(&setup).await.is_ok(), passes_unused);
    }
    let odata = |server: Server| Setup::new("odata", &server.url, "", "entity: Items, key: id", "");
    let only_metadata = Server::start(|seen| reply(if seen.uri.path() == "/$metadata" { 200 } else { 404 }, "<Edmx/>"));
    probe(&odata(only_metadata.await)).await.unwrap();
    assert_fails(probe(&odata(Server::always(200, "<html>").await)).await, Fault::Malformed, "no OData service");
}
