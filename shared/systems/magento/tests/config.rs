//! The settings of `magento`.

use erpsync_config::secrets_of;
use erpsync_core::config::Auth;

use crate::configuration::{SOUND, assert_changes, check, config_with, errors, field};

#[test]
fn it_brings_its_presets() {
    let config = check(SOUND).unwrap().config;
    let shop = &config.connections["shop"];
    assert!(matches!(shop.auth, Some(Auth::Oauth1 { .. })));
    assert_eq!(secrets_of(shop), ["ACCESS", "CONSUMER", "TOKEN"].map(String::from).into());
    assert_eq!(config.routes["orders"].source.changed, field("updated_at"));
}

#[test]
fn it_takes_a_token_or_the_four_keys() {
    let bearer = "auth: {type: bearer, token: \"${secrets.ACCESS}\"}\n";
    let keys = &SOUND[SOUND.find("consumer_key").unwrap()..SOUND.find("  plain:").unwrap()];
    let auth = Some(Auth::Bearer { token: "${secrets.ACCESS}".into() });
    assert_eq!(config_with(keys, bearer).connections["shop"].auth, auth);
    let both = errors(&SOUND.replacen(keys, &format!("{bearer}    {keys}"), 1));
    let help = "use either `auth`, or the four keys";
    assert_eq!(both.iter().map(|it| (it.line, &*it.help)).collect::<Vec<_>>(), [30, 31, 32, 33].map(|at| (at, help)));
}

#[test]
fn a_mistake_gets_one_error_with_its_line_and_help() {
    assert_changes(
        SOUND,
        r#"
        shop.example.com | shop.example.com/rest/V1 | 28 | must be the shop's root write it as in `https://shop.example.com`
        token_secret: "${secrets.TOKEN}" | # | 27 | add `token_secret: "${secrets.NAME}"`
        consumer_key: key-1 | consumer_key: key-1\n    partitions: all | 30 | cannot be asked for its companies list them
        entity: orders | entity: order | 46 | has no entity `order` did you mean `orders`?
        entity: orders | entity: orders, expand: items | 46 | takes no `expand` remove it
        sap, entity: Orders | shop, entity: orders | 48 | `orders` can only be read use it as a route's source
        entity: items | entity: items, batch: {size: 20, async: true} | 38 | only for a magento target
        "#,
        errors,
    );
}
