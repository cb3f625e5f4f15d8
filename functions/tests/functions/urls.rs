//! The two functions behind URLs.

use std::process::Command;

use serde_json::json;

use crate::support::stack::{Stack, signed_event, url_request};

#[tokio::test]
async fn a_signature_is_checked_on_the_bytes_that_were_sent_whether_or_not_they_come_in_base64() {
    let stack = Stack::start().await;
    stack.run("items").await;
    for (key, in_base64) in [("Ä-2", false), ("Ö-3", true)] {
        stack.items.put(json!({"Code": key, "Name": "Axe"}));
        let mut forged = signed_event(key, in_base64);
        forged["body"] = signed_event("A-1", in_base64)["body"].take();
        assert_eq!(stack.webhook.invoke(forged).await.unwrap()["statusCode"], 401);
        assert_eq!(stack.next_message("Queue"), None);

        assert_eq!(stack.webhook.invoke(signed_event(key, in_base64)).await.unwrap()["statusCode"], 202);
        stack.work_off().await;
        assert_eq!(stack.products.get(key), Some(json!({"name": "Axe"})));
    }
}

#[tokio::test]
async fn without_a_token_each_url_answers_only_its_own_open_paths() {
    let stack = Stack::start().await;
    for (function, method, path, status) in [
        (&stack.webhook, "GET", "/healthz", 200),
        (&stack.webhook, "GET", "/api/v1/routes", 404),
        (&stack.api, "GET", "/healthz", 200),
        (&stack.api, "GET", "/api/v1/routes", 401),
        (&stack.api, "POST", "/api/v1/tokens", 401),
    ] {
        assert_eq!(function.invoke(url_request(method, path)).await.unwrap()["statusCode"], status, "{path}");
    }
}

#[test]
fn the_webhook_function_links_no_parquet_and_no_expression_language() {
    let links = |binary: &str| {
        let listing = Command::new("nm").args(["--no-sort", binary]).output().expect("nm, of binutils, is installed");
        let symbols = String::from_utf8(listing.stdout).unwrap();
        // As mangled: each name follows its length.
        ["7parquet", "14erpsync_config4expr", "13erpsync_hooks"].map(|path| symbols.contains(path))
    };
    assert_eq!(links(env!("CARGO_BIN_EXE_webhook")), [false, false, true]);
    assert_eq!(links(env!("CARGO_BIN_EXE_worker")), [true, true, false]);
}
