//! OAuth tokens that come without `expires_in`, and expire with 403.

use erpsync_sandbox::{Fault, Script};
use serde_json::json;

use crate::support::{ODATA, Scene, Setup};

/// The shop issues the token `first`, then `second`. The script counts the requests for the second.
fn shop_with_tokens(expires_in: Option<u32>) -> (Scene, Script) {
    let scene = Scene::new(ODATA);
    scene.set_secret("SHOP", "s3cret");
    let shop = format!(
        "limits: {{concurrency: 1}}, \
         auth: {{type: oauth2, token_url: '{}/token', client_id: sync, client_secret: '${{secrets.SHOP}}'}}",
        scene.shop.url()
    );
    scene.activate(&scene.config(Setup { shop: &shop, ..ODATA }));
    let token = |name| Fault::reply(200, &[], &json!({"access_token": name, "expires_in": expires_in}).to_string());
    scene.shop.when(|request| request.path == "/token").once().then(token("first"));
    let renewals = scene.shop.when(|request| request.path == "/token").skip(1).then(token("second"));
    (scene, renewals)
}

#[test]
fn a_token_that_expires_with_403_is_replaced_once() {
    let (scene, renewals) = shop_with_tokens(None);
    scene.stock(5);
    let lapsed =
        scene.shop.when(|it| it.header("authorization") == Some("Bearer first")).skip(2).then(Fault::status(403));
    scene.run(&[]).exits(0);
    assert_eq!((scene.products.len(), lapsed.hits(), renewals.hits()), (5, 1, 1));
}

#[test]
fn a_lasting_403_is_replayed_once_and_only_if_the_token_may_have_expired() {
    for (expires_in, replays) in [(None, 1), (Some(3600), 0)] {
        let (scene, renewals) = shop_with_tokens(expires_in);
        scene.stock(1);
        let denied = scene.shop.when(|request| request.method == "PUT").then(Fault::status(403));
        scene.run(&[]).exits(3);
        assert_eq!((denied.hits(), renewals.hits()), (1 + replays, replays));
    }
}
