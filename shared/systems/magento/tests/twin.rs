use base64::Engine;
use erpsync_sandbox::magento::{Magento, MagentoLimits};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

async fn send(shop: &Magento, line: &str, body: Value) -> (u16, Value) {
    let (method, route) = line.split_once(' ').unwrap();
    let request = reqwest::Client::new().request(method.parse().unwrap(), format!("{}/rest/{route}", shop.url()));
    let reply = request.bearer_auth(shop.admin_token()).json(&body).send().await.unwrap();
    let (status, text) = (reply.status().as_u16(), reply.text().await.unwrap());
    (status, serde_json::from_str(&text).unwrap_or(text.into()))
}

async fn refused(shop: &Magento, line: &str, body: Value, status: u16, fragment: &str) {
    let reply = send(shop, line, body).await;
    assert!(reply.0 == status && reply.1.to_string().contains(fragment), "{line}: {reply:?}");
}

fn product(sku: &str) -> Value {
    json!({"product": {"sku": sku, "name": sku, "attribute_set_id": 4, "price": 5}})
}

#[tokio::test]
async fn the_signature_vector_passes_once() {
    let shop = Magento::start().unwrap();
    shop.clock().set("2027-01-15T08:00:00Z");
    let header = format!(
        "OAuth oauth_consumer_key=\"{}\", oauth_token=\"{}\", oauth_nonce=\"abc123\", oauth_timestamp=\"1800000000\", \
         oauth_signature_method=\"HMAC-SHA256\", oauth_version=\"1.0\", \
         oauth_signature=\"3y9Vq8SK%2Bl8ahzzV5FlBrAxxXjPGxKzBs%2F1Kt90K%2B90%3D\"",
        "k".repeat(32),
        "t".repeat(32)
    );
    let attempts = [
        (header.clone(), 200),
        (header.clone(), 401),
        (header.replace("abc123", "abc124"), 401),
        (header.replace("SHA256", "SHA1"), 400),
        (header.replace("1800000000", "1800000601"), 400),
        (format!("Bearer {}", "t".repeat(32)), 401),
    ];
    for (header, status) in attempts {
        let request =
            reqwest::Client::new().get(format!("{}/rest/all/V1/orders?searchCriteria[pageSize]=2", shop.url()));
        let request = request.header("host", "shop.example").header("x-forwarded-proto", "https");
        assert_eq!(request.header("authorization", &header).send().await.unwrap().status(), status, "{header}");
    }
}

#[tokio::test]
async fn signatures_sort_naturally_and_break_on_a_space_in_the_path() {
    let shop = Magento::start().unwrap();
    let encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let cases = [("A", "a2=x&a10=x", 404), ("A", "a10=x&a2=x", 401), ("A%20B", "a2=x&a10=x", 401)];
    for (nonce, (sku, query, status)) in cases.into_iter().enumerate() {
        let url = format!("{}/rest/all/V1/products/{sku}", shop.url());
        let oauth = format!(
            "oauth_consumer_key={}&oauth_nonce={nonce}&oauth_signature_method=HMAC-SHA256&oauth_timestamp=1\
             &oauth_token={}",
            shop.integration().consumer_key,
            shop.integration().access_token
        );
        let mut mac = Hmac::<sha2::Sha256>::new_from_slice(b"csecret&tsecret").unwrap();
        mac.update(format!("GET&{}&{}", encode(&url), encode(&format!("{query}&{oauth}"))).as_bytes());
        let signature = base64::engine::general_purpose::STANDARD.encode(mac.finalize().into_bytes());
        let header = format!("OAuth {},oauth_signature={}", oauth.replace('&', ","), encode(&signature));
        let reply = reqwest::Client::new().get(format!("{url}?{query}")).header("authorization", header).send().await;
        assert_eq!(reply.unwrap().status(), status, "{sku}?{query}");
    }
}

#[tokio::test]
async fn refusals_have_their_own_shapes() {
    let shop = Magento::start().unwrap();
    refused(&shop, "GET all/V1/products/A", json!({}), 404, "product that was requested").await;
    refused(&shop, "GET all/V1/nothing", json!({}), 404, "does not match any route").await;
    refused(&shop, "GET all/V1/products/A%2FB", json!({}), 404, "<html>").await;
    refused(&shop, "GET xx/V1/products/A", json!({}), 400, "cannot be processed").await;
    refused(&shop, "POST all/V1/products", json!({"product": {"colour": 1}}), 400, "%fieldName").await;
    shop.deadlock_next_writes(1);
    shop.crash_next_writes(1);
    refused(&shop, "POST all/V1/products", product("A"), 400, "deadlock").await;
    refused(&shop, "POST all/V1/products", product("A"), 500, "messages").await;
    shop.deny(&["Magento_Catalog::products"]);
    refused(&shop, "POST all/V1/products", product("A"), 401, "%resources").await;
}

#[tokio::test]
async fn an_update_without_a_store_only_overrides_the_default_view() {
    let shop = Magento::start().unwrap();
    shop.add_website("second");
    let created = shop.admin("POST", "all/V1/products", product("A"));
    assert_eq!(created["extension_attributes"]["website_ids"], json!([1, 2]));
    send(&shop, "PUT V1/products/a", json!({"product": {"sku": "B", "name": "Anvil"}})).await;
    assert_eq!(shop.product("A").unwrap()["name"], "A");
    assert_eq!(shop.product_in("default", "A").unwrap()["name"], "Anvil");
    refused(&shop, "POST all/V1/products", product("A!"), 400, "URL key").await;
}

#[tokio::test]
async fn children_need_option_ids_and_leave_their_parent_out_of_stock() {
    let shop = Magento::start().unwrap();
    let color = shop.add_attribute("color", "select", &["Red"]);
    let red = &color["options"][1]["value"];
    for (sku, value) in [("by-id", red), ("by-label", &json!("Red"))] {
        let mut child = product(sku);
        child["product"]["custom_attributes"] = json!([{"attribute_code": "color", "value": value}]);
        child["product"]["extension_attributes"] = json!({"stock_item": {"qty": 1, "is_in_stock": true}});
        shop.admin("POST", "all/V1/products", child);
    }
    assert_eq!(shop.violations().len(), 1);
    let mut parent = product("P");
    parent["product"]["type_id"] = "configurable".into();
    parent["product"]["extension_attributes"]["configurable_product_options"] =
        json!([{"attribute_id": color["attribute_id"], "label": "Color", "values": [{"value_index": red}]}]);
    shop.admin("POST", "all/V1/products", parent);
    let attach = "POST all/V1/configurable-products/P/child";
    assert_eq!(send(&shop, attach, json!({"childSku": "by-id"})).await, (200, json!(true)));
    refused(&shop, attach, json!({"childSku": "by-id"}), 400, "already attached").await;
    refused(&shop, attach, json!({"childSku": "by-label"}), 400, "attribute value").await;
    assert_eq!(shop.product("P").unwrap()["extension_attributes"]["stock_item"]["is_in_stock"], false);
}

#[tokio::test]
async fn updates_ignore_a_parent_and_reset_a_group() {
    let shop = Magento::start().unwrap();
    for name in ["Tools", "Saws"] {
        shop.admin("POST", "all/V1/categories", json!({"category": {"name": name, "is_active": true}}));
    }
    assert_eq!(shop.admin("PUT", "all/V1/categories/4", json!({"category": {"parent_id": 3}}))["path"], "1/2/4");
    shop.admin("PUT", "all/V1/categories/4/move", json!({"parentId": 3}));
    shop.admin("DELETE", "all/V1/categories/3", json!({}));
    assert_eq!(shop.categories().len(), 2);

    let ann = json!({"customer": {"email": "a@example.com", "firstname": "A", "lastname": "N", "website_id": 1}});
    let mut wholesale = ann.clone();
    wholesale["customer"]["group_id"] = 2.into();
    assert_eq!(shop.admin("POST", "all/V1/customers", wholesale)["group_id"], 2);
    refused(&shop, "POST all/V1/customers", ann.clone(), 400, "same email").await;
    assert_eq!(shop.admin("PUT", "all/V1/customers/1", ann)["group_id"], 1);
}

#[tokio::test]
async fn one_bad_source_item_rejects_all_but_an_unknown_sku_passes() {
    let shop = Magento::start().unwrap();
    let item = |sku| json!({"sku": sku, "source_code": "default", "quantity": 1, "status": 1});
    let save = "POST all/V1/inventory/source-items";
    refused(&shop, save, json!({"sourceItems": [item("A"), item(" B")]}), 400, "Validation Failed").await;
    assert!(shop.source_items().is_empty());
    assert_eq!(send(&shop, save, json!({"sourceItems": [item("A")]})).await, (200, json!([])));
    shop.configure(|options| options.input_limits = Some(MagentoLimits::default()));
    refused(&shop, save, json!({"sourceItems": vec![item("A"); 21]}), 400, "Maximum items").await;
}

#[tokio::test]
async fn a_bulk_is_only_queued_and_its_status_list_fills_up_late() {
    let shop = Magento::start().unwrap();
    shop.admin("POST", "all/V1/products", product("A/1"));
    shop.set_consumer_running(false);
    let (status, bulk) =
        send(&shop, "DELETE all/async/bulk/V1/products/bySku", json!([{"sku": "A/1"}, {"sku": "B"}])).await;
    assert_eq!(status, 202);
    let poll =
        format!("GET all/V1/bulk/{}/status?fields=operations_list[id,status]", bulk["bulk_uuid"].as_str().unwrap());
    assert_eq!(send(&shop, &poll, json!({})).await.1["operations_list"], json!([{"id": 101, "status": 4}]));
    shop.set_consumer_running(true);
    let done = json!([{"id": 101, "status": 1}, {"id": 102, "status": 3}]);
    assert_eq!(send(&shop, &poll, json!({})).await.1["operations_list"], done);
    assert!(shop.products().is_empty());
}

#[tokio::test]
async fn orders_sort_downwards_and_old_releases_repeat_the_last_page() {
    let shop = Magento::start().unwrap();
    shop.clock().set("2031-05-06T12:00:00.7Z");
    for _ in 0..4 {
        shop.place_order(
            json!({"items": [{"sku": "A", "price": "1.5", "qty_ordered": 2, "product_type": "configurable"}]}),
        );
    }
    let order = &shop.orders()[0];
    assert_eq!((order["grand_total"].to_string(), &order["items"][1]["parent_item_id"]), ("3.0000".into(), &json!(1)));
    assert_eq!(order["updated_at"], "2031-05-06 12:00:00");
    let filter = "searchCriteria[filter_groups][0][filters][0]";
    let search = format!(
        "GET all/V1/orders?{filter}[field]=entity_id&{filter}[value]=2,3,4&{filter}[condition_type]=in\
         &searchCriteria[sortOrders][0][field]=entity_id&searchCriteria[pageSize]=2&searchCriteria[currentPage]=9\
         &fields=items[entity_id],total_count"
    );
    assert_eq!(send(&shop, &search, json!({})).await.1, json!({"items": null, "total_count": 3}));
    shop.configure(|options| options.repeat_last_page = true);
    assert_eq!(send(&shop, &search, json!({})).await.1["items"], json!([{"entity_id": 2}]));
}

#[tokio::test]
async fn a_set_keeps_only_its_own_attributes_and_takes_its_products_along() {
    let shop = Magento::start().unwrap();
    let sets = "all/V1/products/attribute-sets";
    let set = shop.admin("POST", sets, json!({"attributeSet": {"attribute_set_name": "Lamps"}, "skeletonId": 4}));
    let set = &set["attribute_set_id"];
    shop.add_attribute("watts", "text", &[]);
    let mut lamp = product("L");
    lamp["product"]["attribute_set_id"] = set.clone();
    lamp["product"]["custom_attributes"] = json!([{"attribute_code": "watts", "value": 40}]);
    let keeps_watts = || shop.admin("POST", "all/V1/products", lamp.clone()).to_string().contains("watts");
    assert!(!keeps_watts());
    let group = json!({"group": {"attribute_group_name": "Power", "attribute_set_id": set}});
    let group = &shop.admin("POST", &format!("{sets}/groups"), group)["attribute_group_id"];
    let place = json!({"attributeSetId": set, "attributeGroupId": group, "attributeCode": "watts", "sortOrder": 1});
    shop.admin("POST", &format!("{sets}/attributes"), place);
    assert!(keeps_watts());
    assert_eq!(send(&shop, &format!("DELETE {sets}/{set}"), json!({})).await, (200, json!(true)));
    assert!(shop.products().is_empty());
}
