use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use erpsync_core::job::JobId;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::site::{EVENT, NOW, Site, TOKEN};

const KEY: &str = "a secret for the tests, only";
const SECRET: &str = "whsec_YSBzZWNyZXQgZm9yIHRoZSB0ZXN0cywgb25seQ==";
/// What Python's standardwebhooks 1.4.2 gives for `Webhook(SECRET).sign("msg_1", NOW, EVENT)`.
const SIGNATURE: &str = "v1,ZAr0a7e7IOC01yx0gsyLPWn2QOq88vM6yyhjtDCuPbw=";

fn mac(key: &str, text: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(text).finalize().into_bytes().to_vec()
}

async fn post_signed(site: &Site, id: &str, second: i64, signature: &str, body: &'static str) -> u16 {
    let headers = [("webhook-id", id), ("webhook-timestamp", &second.to_string()), ("webhook-signature", signature)];
    site.post("/hooks/erp", &headers, body).await.0
}

#[tokio::test]
async fn a_signature_of_the_standardwebhooks_library_verifies() {
    for secret in [SECRET, SECRET.trim_end_matches('='), &SECRET["whsec_".len()..], KEY] {
        let site = Site::new("scheme: standard", secret, "").await;
        assert_eq!(post_signed(&site, "msg_1", NOW, SIGNATURE, EVENT).await, 202, "{secret}");
        assert_eq!(site.take_events().await[0].key, "Café-1");
        assert_eq!(*site.world.messages.lock().unwrap(), [JobId::Events("erp".into())]);
    }
}

#[tokio::test]
async fn one_of_several_signatures_is_enough_also_in_svix_headers() {
    let site = Site::new("scheme: standard", SECRET, "").await;
    for list in [format!("v1,AAAA v1a,BBBB junk {SIGNATURE}"), format!("{SIGNATURE},v1,AAAA")] {
        let headers = [("svix-id", "msg_1"), ("svix-timestamp", &NOW.to_string()), ("svix-signature", &list)];
        assert_eq!(site.post("/hooks/erp", &headers, EVENT).await.0, 202, "{list}");
    }
}

#[tokio::test]
async fn a_standard_signature_covers_the_id_the_time_and_the_raw_bytes() {
    let site = Site::new("scheme: standard", SECRET, "").await;
    for (id, second, signature, body) in [
        ("msg_2", NOW, SIGNATURE, EVENT),
        ("msg_1", NOW + 1, SIGNATURE, EVENT),
        ("msg_1", NOW, SIGNATURE, r#"{"entity":"Items","key":"Café-1"}"#),
        ("msg_1", NOW, SIGNATURE, "not JSON"),
        ("msg_1", NOW, &SIGNATURE[..23], EVENT),
        ("msg_1", NOW, &SIGNATURE.replace("v1", "v2"), EVENT),
        ("msg_1", NOW, "v1,", EVENT),
    ] {
        assert_eq!(post_signed(&site, id, second, signature, body).await, 401, "{id} {second} {signature} {body}");
    }
    assert_eq!(site.post("/hooks/erp", &[], EVENT).await.0, 401);
}

#[tokio::test]
async fn a_timestamp_may_be_five_minutes_off_either_way() {
    let site = Site::new("scheme: standard", SECRET, "").await;
    for (second, status) in [(NOW - 301, 401), (NOW - 300, 202), (NOW + 300, 202), (NOW + 301, 401), (i64::MIN, 401)] {
        let signature = format!("v1,{}", STANDARD.encode(mac(KEY, &format!("a.{second}.{EVENT}"))));
        assert_eq!(post_signed(&site, "a", second, &signature, EVENT).await, status, "{second}");
    }
}

#[tokio::test]
async fn an_hmac_is_hex_or_base64_in_the_named_or_a_usual_header() {
    let (usual, named) =
        (Site::new("scheme: hmac", KEY, "").await, Site::new("scheme: hmac, header: X-Own", KEY, "").await);
    let (hex, base64) = (hex::encode(mac(KEY, EVENT)), STANDARD.encode(mac(KEY, EVENT)));
    for (site, header, value, status) in [
        (&usual, "x-signature", hex.as_str(), 202),
        (&usual, "x-hub-signature-256", &format!("sha256={hex}"), 202),
        (&usual, "x-webhook-signature", &format!("SHA256={}", hex.to_uppercase()), 202),
        (&usual, "x-shopify-hmac-sha256", &base64, 202),
        (&named, "x-own", &base64, 202),
        (&named, "x-signature", &hex, 401),
        (&usual, "x-own", &hex, 401),
        (&usual, "x-signature", &hex[..32], 401),
        (&usual, "x-signature", "", 401),
        (&usual, "x-signature", KEY, 401),
        (&usual, "x-signature", &hex::encode(mac("another", EVENT)), 401),
    ] {
        assert_eq!(site.post("/hooks/erp", &[(header, value)], EVENT).await.0, status, "{header}: {value}");
    }
}

#[tokio::test]
async fn a_token_is_in_the_named_header_or_else_a_bearer_or_in_the_query() {
    let (usual, named) = (Site::with_token("", "").await, Site::with_token("header: X-Own", "").await);
    for (site, query, header, value, status) in [
        (&usual, "", "authorization", format!("bearer {TOKEN}").as_str(), 202),
        (&usual, "?token=hunter2%2B%2F%3D", "a", "", 202),
        (&usual, "?token=hunter2+/=", "a", "", 202),
        (&named, "", "x-own", TOKEN, 202),
        (&named, "?token=hunter2+/=", "authorization", &format!("Bearer {TOKEN}"), 401),
        (&usual, "?token=hunter2", "a", "", 401),
        (&usual, "?token=", "authorization", "Bearer ", 401),
        (&usual, "", "authorization", &format!("Bearer {TOKEN}x"), 401),
    ] {
        let answer = site.post(&format!("/hooks/erp{query}"), &[(header, value)], EVENT).await;
        assert_eq!(answer.0, status, "{query} {header}: {value}");
    }
}
