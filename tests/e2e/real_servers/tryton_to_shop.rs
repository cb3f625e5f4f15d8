use erpsync_sandbox::{Auth, Collection, Shop};
use reqwest::Method;
use serde_json::json;

use super::server::Server;
use super::{Run, SHOP_URL, TRYTON_URL, distinct, example};

const TEMPLATES: &str = "model/product.template";

#[tokio::test]
async fn a_shop_follows_tryton() {
    let tryton = Server::start("tryton");
    let shop = Shop::start().unwrap();
    shop.set_auth(Auth::bearer("shop-token"));
    let products = shop.with_client_ids("products");
    let project = example("tryton-to-shop.yaml", &[(TRYTON_URL, tryton.url()), (SHOP_URL, shop.url())]);
    project.set_secret("TRYTON_TOKEN", tryton.token());
    project.set_secret("SHOP_TOKEN", "shop-token");
    project.call(&["check", "--connect"]).exits(0);

    // The first load takes three pages.
    let run = Run::incremental(&project);
    assert_eq!(run.counts(), [120, 0, 0, 120]);
    assert_eq!(run.approach("products"), "copy");
    assert_eq!(products.len(), 120);
    for number in 1..=120 {
        let product = products.get(number).unwrap();
        assert_eq!(product["sku"], format!("T-{number:03}"));
        assert_eq!(product["price"].to_string(), format!("{number}.10"));
    }
    assert_eq!(sent(&products, 7), r#"{"sku":"T-007","name":"Product 7","price":7.10,"price_with_tax":8.59}"#);

    shop.take_log();
    assert_eq!(Run::incremental(&project).counts(), [0; 4]);
    assert_eq!(Run::full(&project).counts(), [0; 4]);
    assert_eq!(requests(&shop), [""; 0]);

    // An edit, to a price that no float can hold, and a new product, which has no `write_date`.
    let edit = json!({"name": "Crème \"brûlée\" torch", "list_price": "12345678901234567.1230"});
    tryton.send(Method::PUT, &format!("{TEMPLATES}/7"), edit).await;
    let new = json!({"code": "NEW", "name": "Anvil", "list_price": "0.50", "default_uom": 1});
    assert_eq!(tryton.send(Method::POST, TEMPLATES, new).await["id"], 121);
    let (run, reads) = tryton.during(|| Run::incremental(&project));
    assert_eq!(run.counts(), [1, 1, 0, 2]);
    assert_eq!(run.approach("products"), "incremental");
    assert_eq!(distinct(&tryton.rows_for(reads).await, "code"), ["NEW", "T-007"]);
    assert_eq!(requests(&shop), ["PUT /api/products/121", "PUT /api/products/7"]);
    assert_eq!(
        sent(&products, 7),
        r#"{"sku":"T-007","name":"Crème \"brûlée\" torch","price":12345678901234567.1230,"price_with_tax":14938271470493826.22}"#
    );
    assert_eq!(sent(&products, 121), r#"{"sku":"NEW","name":"Anvil","price":0.50,"price_with_tax":0.61}"#);

    // A delete, and a deactivated product that still answers at its own address.
    tryton.delete(&format!("{TEMPLATES}/3")).await;
    tryton.send(Method::PUT, &format!("{TEMPLATES}/60"), json!({"active": false})).await;
    assert_eq!(tryton.get(&format!("{TEMPLATES}/60")).await["id"], 60);
    assert_eq!(Run::incremental(&project).counts(), [0; 4]);
    assert_eq!(Run::full(&project).counts(), [0, 0, 2, 2]);
    assert_eq!(requests(&shop), ["DELETE /api/products/3", "DELETE /api/products/60"]);
    assert_eq!((products.len(), project.rows("products").len()), (119, 119));

    tryton.send(Method::PUT, &format!("{TEMPLATES}/60"), json!({"active": true})).await;
    assert_eq!(Run::incremental(&project).counts(), [1, 0, 0, 1]);
    assert_eq!(requests(&shop), ["PUT /api/products/60"]);

    assert_eq!(Run::incremental(&project).counts(), [0; 4]);
    assert_eq!(requests(&shop), [""; 0]);
}

fn sent(products: &Collection, id: u32) -> String {
    products.get(id).expect("the shop has the product").to_string()
}

/// What the shop was asked since the last call, sorted.
fn requests(shop: &Shop) -> Vec<String> {
    let mut requests: Vec<_> =
        shop.take_log().into_iter().map(|it| format!("{} {}", it.request.method, it.request.path)).collect();
    requests.sort();
    requests
}
