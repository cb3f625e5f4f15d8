use erpsync_sandbox::{Auth, Shop};
use reqwest::Method;
use serde_json::{Value, json};

use super::server::Server;
use super::{SHOP_URL, TRYTON_URL, example};
use crate::support::assert_has;

const PARTIES: &str = "model/party.party";

#[tokio::test]
async fn customers_are_edited_in_tryton_and_in_a_shop() {
    let (tryton, shop) = (Server::start("tryton"), Shop::start().unwrap());
    shop.set_auth(Auth::bearer("shop-token"));
    let customers = shop.with_assigned_ids("customers");
    let project = example("customers-both-ways.yaml", &[(TRYTON_URL, tryton.url()), (SHOP_URL, shop.url())]);
    project.set_secret("TRYTON_TOKEN", tryton.token());
    project.set_secret("SHOP_TOKEN", "shop-token");
    // The writes that Tryton and the shop get from running these routes in turn.
    let run = |routes: &[&str], status: i32| {
        shop.take_log();
        let each =
            |route: &&str| drop(project.call(&["run", route, "--allow-deletes", "--type", "full"]).exits(status));
        let ((), to_tryton) = tryton.during(|| routes.iter().for_each(each));
        let to_shop = shop.take_log().into_iter().map(|it| it.request.method);
        [Vec::from_iter(to_tryton.into_iter().map(|it| it.method)), to_shop.collect()]
            .map(|methods| Vec::from_iter(methods.into_iter().filter(|method| method != "GET")).join(" "))
    };
    let both = ["to_tryton", "to_shop", "to_tryton", "to_shop"];
    let party = async |id: &Value| {
        let party = tryton.get(&format!("{PARTIES}/{id}?f=name&f=email&f=code&f=lang")).await;
        json!({"number": party["code"], "display_name": party["name"], "contact": {"mail": party["email"], "language": party["lang"]}})
    };

    // Each side has a customer of its own, and Tryton also its company. The number that Tryton gives comes back.
    let acme =
        tryton.send(Method::POST, PARTIES, json!({"name": "Acme", "email": "acme@example.com"})).await["id"].take();
    customers.insert(500, json!({"display_name": "Bolt", "contact": {"mail": "bolt@example.com", "language": 1}}));
    assert_eq!(run(&both, 0).map(|writes| writes.matches("POST").count()), [1, 2]);
    let bolt = json!(acme.as_u64().unwrap() + 1);
    assert_has(&customers.get(500).unwrap(), party(&bolt).await);
    assert!(customers.get(500).unwrap()["number"].is_string());
    let (acme_there, acme_here) =
        (customers.find("display_name", "Acme")[0]["id"].clone(), format!("{PARTIES}/{acme}"));
    assert_eq!((run(&both, 0), customers.len()), (["", ""].map(String::from), 3));

    // The echo of one edit meets a newer one.
    tryton.send(Method::PUT, &acme_here, json!({"name": "Acme BV"})).await;
    assert_eq!(run(&["to_shop"], 0), ["", "PUT"]);
    tryton.send(Method::PUT, &acme_here, json!({"name": "Acme NV"})).await;
    assert_eq!(run(&["to_tryton"], 0), ["", ""]);

    // That edit merges with one of another field.
    let contact = json!({"mail": "acme@example.com", "language": 2});
    customers.edit(&acme_there, json!({"contact": contact}));
    assert_eq!(run(&both, 0), ["PUT", "PUT"]);
    assert_has(&party(&acme).await, json!({"display_name": "Acme NV", "contact": contact}));
    assert_has(&customers.get(&acme_there).unwrap(), party(&acme).await);

    tryton.send(Method::PUT, &acme_here, json!({"name": "Ours"})).await;
    customers.edit(&acme_there, json!({"display_name": "Theirs"}));
    assert_eq!(run(&both, 3), ["", ""]);
    let conflict = json!([{"field": "display_name", "source": "Ours", "target": "Theirs"}]);
    assert_eq!(project.list(&["queue", "list", "to_shop"])[0]["conflict"], conflict);
    project.call(&["queue", "resolve", "to_shop", &acme.to_string(), "--take", "target"]).exits(0);
    assert_eq!(run(&both, 0), ["", ""]);
    assert_eq!(party(&acme).await["display_name"], "Theirs");

    customers.remove(500);
    assert_eq!(run(&both, 0), ["DELETE", ""]);
    assert_eq!((run(&both, 0), project.rows("to_shop").len()), (["", ""].map(String::from), 2));
}
