//! `examples/business-central-magento.yaml`.

use std::collections::BTreeSet;

use erpsync_sandbox::business_central::{BcCompany, BusinessCentral};
use erpsync_sandbox::magento::Magento;
use serde_json::{Value, json};

use super::runner::{Runner, plain};
use crate::failure::{Failure, Result};

const EXAMPLE: (&str, &str) =
    ("business-central-magento.yaml", include_str!("../../../../examples/business-central-magento.yaml"));

pub(super) async fn scenario(runner: &mut Runner<'_>) -> Result<()> {
    let (bc, shop) = (BusinessCentral::start().map_err(Failure::failed)?, Magento::start().map_err(Failure::failed)?);
    let (company, options) = (bc.company("Acme"), bc.options());
    let shirt = stock_up(&company);
    shop.add_attribute("variant", "select", &[]);
    let addresses = [
        ("https://api.businesscentral.dynamics.com/v2.0/production/api/v2.0", &*bc.api_url()),
        ("tenant: example.onmicrosoft.com", &format!("token_url: {}", bc.token_url())),
        ("11111111-2222-3333-4444-555555555555", company.id()),
    ];
    let secrets = [
        ("BC_CLIENT_ID", &*options.client_id),
        ("BC_CLIENT_SECRET", &options.client_secret),
        ("BC_HOOK", "a key of the sandbox"),
    ];
    runner.activate_with(&shop, EXAMPLE, &addresses, &secrets).await?;

    let lanes: BTreeSet<_> = runner.status().await?.into_iter().filter_map(|route| route.lane).collect();
    let seen = json!({"subscriptions": runner.subscribe().await?, "lanes": lanes});
    runner.report_step("set-up", "Business Central tries erpsync's address, and takes its subscriptions.", seen)?;
    bc.deliver_automatically();

    runner.run(json!({"all": true})).await?;
    runner.resume_all().await?;
    let story = "A shirt has two variants, a mug none. One of three customers has no email.";
    runner.report_step("first load", story, held_by(&shop))?;

    company.edit("items", "SHIRT", json!({"unitPrice": 25}));
    company.put("customers", json!({"number": "C400", "displayName": "Harbour Supplies", "email": "c400@example.com"}));
    let has_new_price = |sku: &&str| shop.product(sku).is_some_and(|product| product["price"].as_f64() == Some(25.0));
    let both_arrived = || ["SHIRT-M", "SHIRT-S"].iter().all(has_new_price) && shop.customers().len() == 3;
    runner.until("both had arrived", both_arrived).await?;
    runner.report_step("events", "The shirt's price drops to 25, and a customer is added.", held_by(&shop))?;

    company.put("itemVariants", json!({"itemId": shirt, "code": "L", "description": "Large"}));
    runner.run(json!({"routes": ["variants"], "type": "full"})).await?;
    let has_three = || variants_of(&shop.product("SHIRT").unwrap_or_default()) == 3;
    runner.until("the shirt had three variants", has_three).await?;
    runner.report_step("a new variant", "It has no webhook, so its schedule finds it.", held_by(&shop))?;

    company.edit("items", "MUG", json!({"number": "CUP"}));
    runner.until("the mug was renamed", || shop.product("CUP").is_some() && shop.product("MUG").is_none()).await?;
    runner.report_step("a renamed item", "MUG becomes CUP, and the old SKU goes.", held_by(&shop))?;

    let seen = json!({"tokens": bc.tokens_issued(), "broken_rules": ([bc.violations(), shop.violations()].concat())});
    runner.report_step("totals", "All routes share one token.", seen)?;
    runner.finish().await
}

/// Returns the shirt's id.
fn stock_up(company: &BcCompany) -> String {
    company.put("itemCategories", json!({"code": "WEAR", "displayName": "Clothing"}));
    company.put("items", json!({"number": "MUG", "displayName": "Mug", "unitPrice": 8}));
    for (number, name, email) in [
        ("C100", "Alder Trading", "c100@example.com"),
        ("C200", "Birch A/S (Oslo)", "c200@example.com"),
        ("C300", "Cash sales", ""),
    ] {
        company.put("customers", json!({"number": number, "displayName": name, "email": email}));
    }
    let variants = json!([{"code": "S", "description": "Small"}, {"code": "M", "description": "Medium"}]);
    company.put(
        "items",
        json!({"number": "SHIRT", "displayName": "Shirt", "unitPrice": 30, "itemCategoryCode": "WEAR", "itemVariants": variants}),
    )
}

fn variants_of(product: &Value) -> usize {
    product["extension_attributes"]["configurable_product_links"].as_array().map_or(0, Vec::len)
}

fn held_by(shop: &Magento) -> Value {
    let describe = |product: &Value| match variants_of(product) {
        0 => format!("{} at {}", plain(&product["sku"]), product["price"]),
        variants => format!("{} with {variants} variants", plain(&product["sku"])),
    };
    let sorted = |texts: Vec<String>| BTreeSet::from_iter(texts);
    json!({
        // The first two are the shop's roots.
        "categories": sorted(shop.categories().iter().skip(2).map(|category| plain(&category["name"])).collect()),
        "products": sorted(shop.products().iter().map(describe).collect()),
        "customers": sorted(shop.customers().iter().map(|customer| plain(&customer["email"])).collect()),
    })
}
