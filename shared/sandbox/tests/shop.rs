use erpsync_sandbox::Shop;
use reqwest::Method;

use super::*;

async fn send(shop: &Shop, method: Method, path: &str, body: Value) -> u16 {
    let request = reqwest::Client::new().request(method, format!("{}/api/{path}", shop.url()));
    request.json(&body).send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn put_creates_and_replaces_under_any_key_with_exact_digits() {
    let shop = Shop::start().unwrap();
    let products = shop.with_client_ids("products");
    let path = format!("products/{HOSTILE_IN_URL}");
    let exact = r#"{"price":12345678901234567.890}"#;
    assert_eq!(send(&shop, Method::PUT, &path, json!({"old": 1})).await, 201);
    assert_eq!(send(&shop, Method::PUT, &path, exact.parse().unwrap()).await, 200);
    assert_eq!(products.get(HOSTILE).unwrap().to_string(), exact);
    assert_eq!(send(&shop, Method::DELETE, &path, json!({})).await, 204);
    assert_eq!(send(&shop, Method::DELETE, &path, json!({})).await, 404);
}

#[tokio::test]
async fn assigned_ids_duplicate_merge_and_refuse() {
    let shop = Shop::start().unwrap();
    let orders = shop.with_assigned_ids("orders");
    orders.create_only("code");
    orders.refuse("too many", |order| order["qty"] == 99);
    for (method, path, body, status) in [
        (Method::POST, "orders", json!({"code": "A"}), 201),
        (Method::POST, "orders", json!({"code": "A"}), 201),
        (Method::POST, "orders", json!({"code": "B"}), 201),
        (Method::PUT, "orders/2", json!({"qty": 1}), 200),
        (Method::PUT, "orders/2", json!({"code": "A"}), 400),
        (Method::PATCH, "orders/2", json!({"qty": 99}), 422),
        (Method::PUT, "orders/4", json!({}), 404),
    ] {
        assert_eq!(send(&shop, method, path, body.clone()).await, status, "{path} {body}");
    }
    let (_, found) = get(format!("{}/api/orders?code=A", shop.url())).await;
    assert_eq!(found, json!([{"code": "A", "id": 1}, {"code": "A", "id": 2, "qty": 1}]));
}

#[tokio::test]
async fn a_catalog_refuses_what_would_break_a_reference() {
    let shop = Shop::start().unwrap();
    let catalog = shop.with_catalog();
    for (method, path, body, status) in [
        (Method::POST, "categories", json!({"parent_id": 1}), 422),
        (Method::POST, "categories", json!({"name": "All", "parent_id": null}), 201),
        (Method::POST, "categories", json!({"name": "Hand tools", "parent_id": 1}), 201),
        (Method::PATCH, "categories/2", json!({"parent_id": 3}), 422),
        (Method::PUT, "products/P", json!({"category_id": 3}), 422),
        (Method::PUT, "variants/V", json!({"product_sku": "P"}), 422),
        (Method::PUT, "products/P", json!({"category_id": 2}), 201),
        (Method::PUT, "variants/V", json!({"product_sku": "P"}), 201),
        (Method::PUT, "bundles/B", json!({"children": ["V", "W"]}), 422),
        (Method::PUT, "bundles/B", json!({"children": ["V", null]}), 422),
        (Method::PUT, "bundles/B", json!({"children": ["V"]}), 201),
        (Method::DELETE, "categories/1", json!({}), 409),
        (Method::DELETE, "categories/2", json!({}), 409),
        (Method::DELETE, "products/P", json!({}), 409),
        (Method::DELETE, "variants/V", json!({}), 409),
    ] {
        assert_eq!(send(&shop, method, path, body.clone()).await, status, "{path} {body}");
    }
    assert_eq!(catalog.categories.get(2).unwrap()["url"], "/c/2/hand-tools");
    for path in ["bundles/B", "variants/V", "products/P", "categories/2", "categories/1"] {
        assert_eq!(send(&shop, Method::DELETE, path, json!({})).await, 204, "{path}");
    }
    let refusals = catalog.refusals();
    assert_eq!((refusals.len(), &*refusals[9]), (10, "DELETE /api/variants/V: bundles/B still refers to it"));
}
