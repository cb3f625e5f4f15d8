use erpsync_config::differences;

use crate::check;
use crate::files::FULL;

fn listed(before: &str, after: &str) -> Vec<String> {
    let side = |text: Option<String>| text.unwrap_or("-".into());
    let found = differences(before, after).into_iter();
    found.map(|it| format!("{}: {} > {}", it.path, side(it.before), side(it.after))).collect()
}

#[test]
fn a_change_is_named_by_its_path_in_the_file() {
    for (old, new, expected) in [
        ("price: 19.90", "price: 21.00", "routes.items.map.price: 19.90 > 21.00"),
        ("price: 19.90", "price: '19.90'", "routes.items.map.price: 19.90 > \"19.90\""),
        ("bare: 007", "bare: 007\n      author: ${Author}", "routes.items.map.author: - > ${Author}"),
        ("priority: 5", "", "routes.prices.priority: 5 > -"),
        ("[Code, List]", "[Code]", "routes.prices.source.key: [Code, List] > [Code]"),
        ("PUT /products", "PUT /p", "routes.items.target.upsert: PUT /products/${id} > PUT /p/${id}"),
        ("concurrency: 4", "concurrency: 8", "connections.erp.limits.concurrency: 4 > 8"),
        ("127.0.0.1:8000", "127.0.0.1:9000", "connections.shop.url: … > …"),
        ("routes:", "routes:\n  new: {source: {connection: erp, entity: A, key: B}}", "routes.new: - > …"),
    ] {
        assert_eq!(listed(FULL, &FULL.replace(old, new)), [expected]);
    }
}

#[test]
fn layout_and_comments_make_no_difference() {
    let saved = format!("\u{feff}# Products\n{FULL}").replace("key: id", "key: 'id'").replace('\n', "\r\n");
    assert_eq!(listed(FULL, &saved), [""; 0]);
}

#[test]
fn the_first_file_adds_each_connection_and_route() {
    let added = ["connections.erp", "connections.shop", "routes.items", "routes.orders", "routes.prices"];
    assert_eq!(listed("", FULL), added.map(|path| format!("{path}: - > …")));
}

#[test]
fn no_difference_shows_a_credential() {
    for (old, new) in [
        ("${secrets.ERP}", "hunter2"),
        ("${secrets.SHOP}", "hunter2"),
        ("8000/api", "8000/hunter2"),
        ("timeout: 90s", "auth: {type: bearer, token: hunter2}"),
        ("timeout: 90s", "webhook: {scheme: hmac, secret: hunter2}"),
        ("connections:", "connections:\n  new: {type: rest, url: 'https://a', auth: {type: bearer, token: hunter2}}"),
        ("request: GET /orders,", "request: GET /orders, headers: {X-Odd: hunter2},"),
        ("query: {", "query: {api_key: hunter2, "),
        ("body: {", "body: {login: {password: hunter2}, "),
        ("/orders/${key}", "/orders/${key}?token=hunter2"),
        ("PUT /products/${id}", "{request: 'PUT /products/${id}', headers: {Authorization: hunter2}}"),
        ("priority: 5", "target: {connection: shop, upsert: {request: PUT /p, headers: {X-Odd: hunter2}}}"),
    ] {
        let changed = FULL.replace(old, new);
        check(&changed).unwrap();
        for found in [listed(FULL, &changed), listed(&changed, FULL), listed("", &changed)] {
            assert!(!found.is_empty() && !found.concat().contains("hunter2"), "{found:?}");
        }
    }
}
