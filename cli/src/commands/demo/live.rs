//! `demo --serve` with no name: a firm whose data keeps changing, with some problems left for the user to fix.

use std::time::Duration;

use erpsync_sandbox::exact_online::ExactOnline;
use serde_json::{Value, json};

use super::firm::{Firm, SILENT_BRANCH, announcing_branch, branch};
use super::runner::{Runner, local_http};
use crate::commands::configure::save;
use crate::commands::run::run_to_end;
use crate::failure::{Failure, Result};

const CONFIG: &str = include_str!("live.yaml");
const HOOK_SECRET: &str = "a-key-of-the-sandbox";
const BETWEEN_CHANGES: Duration = Duration::from_secs(4);
const ATTEMPTS_UNTIL_PARKED: usize = 6;

pub(super) async fn scenario(runner: &mut Runner<'_>) -> Result<()> {
    runner.say("Setting up a simulated ERP and shop on this machine, with a few problems to fix.")?;
    let firm = Firm::start().map_err(Failure::failed)?;
    let secrets = [
        ("ERP_HOOK", HOOK_SECRET),
        ("EXACT_CLIENT_ID", ExactOnline::CLIENT_ID),
        ("EXACT_CLIENT_SECRET", ExactOnline::CLIENT_SECRET),
    ];
    runner.set_secrets(&secrets).await?;
    let addresses = [("ERP_URL", firm.erp.url()), ("SHOP_URL", firm.shop.url()), ("EXACT_URL", firm.exact.url())];
    let earlier = CONFIG.replace("Price * 1.21", "Price * 1.19");
    for text in [&earlier, CONFIG] {
        save(&runner.client, &runner.file(("erpsync.yaml", text), &addresses), true).await?;
    }

    let routes = ["categories", "products", "customers", "stock", "receipts"];
    firm.sell(0);
    runner.run(json!({"routes": routes[..4]})).await?;
    runner.run(json!({"routes": ["receipts"], "type": "drain"})).await?;
    runner.post(["routes", "stock", "webhooks", "assume-live"]).await?;
    add_problems(runner, &firm).await?;
    for route in routes {
        runner.post(["routes", route, "resume"]).await?;
    }
    let draft = CONFIG.replace("name: ${Name}\n", "name: ${Name ?? Code}\n");
    save(&runner.client, &runner.file(("erpsync.yaml", &draft), &addresses), false).await?;

    runner.print_sign_in().await?;
    keep_trading(runner, &firm).await
}

async fn add_problems(runner: &Runner<'_>, firm: &Firm) -> Result<()> {
    let run = async |options: Value| run_to_end(&runner.client, &options).await.map(drop);
    firm.count_stock(SILENT_BRANCH);
    run(json!({"routes": ["stock"], "type": "full", "partition": branch(SILENT_BRANCH)})).await?;

    firm.lose_customers();
    run(json!({"routes": ["customers"], "type": "full"})).await?;

    let lock = firm.add_problem_items();
    for _ in 0..ATTEMPTS_UNTIL_PARKED {
        firm.change_a_price();
        run(json!({"routes": ["products"]})).await?;
    }
    lock.clear();
    firm.add_faulty_items();
    run(json!({"routes": ["products"]})).await
}

async fn keep_trading(runner: &Runner<'_>, firm: &Firm) -> Result<()> {
    let sender = local_http()?;
    for turn in 1.. {
        let prices: Value = (0..fastrand::usize(1..6)).map(|_| firm.change_a_price()).collect();
        for (connection, events) in [("erp", prices), ("branches", firm.count_stock(announcing_branch()))] {
            let request = sender.post(format!("{}/hooks/{connection}", runner.url)).bearer_auth(HOOK_SECRET);
            // The user may have removed the webhook from the configuration. An ERP would go on regardless.
            drop(request.json(&events).send().await);
        }
        if fastrand::bool() {
            firm.sell(turn);
        }
        firm.forget_requests();
        tokio::time::sleep(BETWEEN_CHANGES).await;
    }
    Ok(())
}
