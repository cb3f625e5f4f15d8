use std::time::Duration;

use erpsync_sandbox::{Auth, Fault, Shop};
use reqwest::Client;

use super::*;

#[tokio::test]
async fn scripts_strike_the_chosen_requests_and_the_log_shows_it() {
    let (erp, items) = five_items();
    erp.when(|_| true).nth(2).times(2).then(Fault::retry_after(503, 7));
    erp.when(|_| true).once().then(Fault::after(move |_| items.delete(1)));
    erp.when(|_| true).nth(5).then(Fault::EmptyList);
    for _ in 0..5 {
        let reply = reqwest::get(format!("{}/nl/odata/v4/Items", erp.url())).await.unwrap();
        assert_eq!(reply.headers()["date"], "Tue, 06 May 2031 12:00:00 GMT");
        assert_eq!(reply.headers().contains_key("retry-after"), reply.status() == 503);
    }
    let log: Vec<_> = erp.take_log().iter().map(|line| (line.status.unwrap(), line.rows)).collect();
    assert_eq!(log, [(200, 5), (503, 0), (503, 0), (200, 4), (200, 0)]);
}

#[tokio::test]
async fn bodies_are_cut_and_links_bent() {
    let ((erp, _), (other, _)) = (five_items(), five_items());
    let url = format!("{}/nl/odata/v4/Items", erp.url());
    erp.when(|_| true).nth(1).then(Fault::BrokenTransfer);
    erp.when(|_| true).nth(2).then(Fault::ShortBody);
    erp.when(|_| true).nth(3).then(Fault::LoopingLink);
    erp.when(|_| true).nth(4).then(Fault::LinkToOrigin(other.url().into()));
    assert!(reqwest::get(&url).await.unwrap().bytes().await.is_err());
    assert!(reqwest::get(&url).await.unwrap().text().await.unwrap().parse::<Value>().unwrap_err().is_eof());
    assert_eq!(get(&url).await.1["@odata.nextLink"], url);
    assert_eq!(get(&url).await.1["@odata.nextLink"], url.replace(erp.url(), other.url()));
}

#[tokio::test]
async fn a_write_can_be_lost_before_or_after_it_applies() {
    let shop = Shop::start().unwrap();
    let orders = shop.with_assigned_ids("orders");
    for (fault, status, held) in [
        (Fault::DropBeforeApplying, None, 0),
        (Fault::DropAfterApplying, None, 1),
        (Fault::FailAfterApplying, Some(500), 2),
    ] {
        shop.when(|request| request.method == "POST").once().then(fault);
        let reply = Client::new().post(format!("{}/api/orders", shop.url())).json(&json!({})).send().await;
        assert_eq!((reply.ok().map(|reply| reply.status().as_u16()), orders.len()), (status, held));
    }
}

#[tokio::test]
async fn a_hanging_write_lands_on_release_though_its_client_left() {
    let shop = Shop::start().unwrap();
    let orders = shop.with_assigned_ids("orders");
    let url = format!("{}/api/orders", shop.url());
    let hang = shop.when(|_| true).once().then(Fault::Hang);
    let applied = shop.when(|_| true).once().then(Fault::HangAfterApplying);
    let client = tokio::spawn(Client::new().post(&url).json(&json!({})).send());
    hang.arrived().await;
    client.abort();
    assert_eq!((get(&url).await.1, shop.peak_concurrency()), (json!([]), 2));
    hang.release();
    applied.arrived_blocking();
    assert_eq!(orders.len(), 1);
}

#[tokio::test]
async fn credentials_are_checked_and_tokens_expire() {
    let (erp, _) = five_items();
    let request = || Client::new().get(format!("{}/nl/rest/Items", erp.url()));
    let status = async |request: reqwest::RequestBuilder| request.send().await.unwrap().status();
    for (auth, right) in [
        (Auth::basic("u", "p"), request().basic_auth("u", Some("p"))),
        (Auth::bearer("t"), request().bearer_auth("t")),
        (Auth::header("X-Key", "k"), request().header("x-key", "k")),
    ] {
        erp.set_auth(auth);
        assert_eq!(status(request().bearer_auth("wrong")).await, 401);
        assert_eq!(status(right).await, 200);
    }
    erp.set_auth(Auth::oauth2("id", "secret"));
    let grant = |secret| {
        Client::new().post(erp.token_url()).basic_auth("id", Some(secret)).form(&[("grant_type", "client_credentials")])
    };
    assert_eq!(status(grant("wrong")).await, 401);
    let endings: [&dyn Fn(); 2] = [&|| erp.expire_tokens(), &|| erp.clock().advance(Duration::from_secs(3600))];
    for end in endings {
        let issued: Value = grant("secret").send().await.unwrap().json().await.unwrap();
        let token = issued["access_token"].as_str().unwrap();
        assert_eq!(status(request().bearer_auth(token)).await, 200);
        end();
        assert_eq!(status(request().bearer_auth(token)).await, 401);
    }
    assert_eq!(erp.tokens_issued(), 2);
}

#[tokio::test]
async fn dropping_the_handle_ends_requests_under_way() {
    let shop = Shop::start().unwrap();
    let hang = shop.when(|_| true).then(Fault::Hang);
    let client = tokio::spawn(reqwest::get(shop.url().to_owned()));
    hang.arrived().await;
    drop(shop);
    assert!(client.await.unwrap().is_err());
}
