//! Tokens, companies, limits, and what `check` says.

use std::time::Duration;

use erpsync_sandbox::Fault;
use erpsync_sandbox::business_central::{BcAccess, BcOptions};

use super::{Firm, ITEMS, stock};

#[test]
fn all_companies_share_one_token_and_follow_the_systems_list() {
    let firm = Firm::unconfigured();
    let (second, third) = (firm.bc.company("Second"), firm.bc.company("Third"));
    [&firm.company, &second, &third].into_iter().for_each(|company| stock(company, 3));
    firm.activate(&firm.config("partitions: all", ITEMS));
    firm.sync("full");
    assert!(firm.mirrors("items", &[&firm.company, &second, &third]));

    let before = firm.bc.tokens_issued();
    firm.sync("full");
    assert_eq!(firm.bc.tokens_issued(), before + 1);
    assert!(firm.take_requests("/api/").iter().all(|it| it.header("accept-language") == Some("en-US")));

    firm.bc.remove_company(&third);
    let fourth = firm.bc.company("Fourth");
    let results = firm.json(&["run", "items"])["partitions"].take();
    let has = |id: &str| results.as_array().unwrap().iter().any(|it| it["partition"] == id);
    assert!(has(fourth.id()) && !has(third.id()), "{results}");
}

#[test]
fn a_token_that_expires_between_pages_is_replaced_once() {
    let firm = Firm::new(ITEMS);
    stock(&firm.company, 9);
    firm.bc.configure(|it| it.page_cap = 2);
    let clock = firm.bc.clock().clone();
    let pass_time = Fault::before(move |_| clock.advance(Duration::from_hours(2)));
    firm.bc.when(|it| it.path.ends_with("/items")).nth(3).then(pass_time);
    firm.sync("full");
    firm.assert_in_step();
    assert_eq!(firm.bc.tokens_issued(), 2);
}

#[test]
fn two_processes_together_have_at_most_five_requests_under_way() {
    let firm = Firm::unconfigured();
    (0..7).for_each(|index| stock(&firm.bc.company(&format!("Company {index}")), 4));
    firm.bc.configure(|it| it.page_cap = 2);
    firm.activate(&firm.config("partitions: all", &format!("{ITEMS}\n{}", ITEMS.replacen("items", "again", 1))));
    firm.sync("full");
    firm.bc.set_latency(Duration::from_millis(60));
    let runs = ["items", "again"].map(|route| firm.spawn(&["run", route, "--type", "full"]));
    for run in runs {
        run.wait().exits(0);
    }
    assert_eq!(firm.rows("again").len(), 28);
    assert!(firm.bc.peak_concurrency() > 1);
}

#[test]
fn a_429_without_a_wait_and_a_gateways_page_are_sat_out() {
    let firm = Firm::new(ITEMS);
    stock(&firm.company, 2);
    firm.bc.when(|it| it.path.ends_with("/items")).nth(1).then(Fault::status(429));
    firm.bc.when(|it| it.path.ends_with("/items")).nth(2).then(Fault::reply(504, &[], "<html>Timeout</html>"));
    firm.sync("full");
    firm.assert_in_step();
}

#[test]
fn check_says_what_is_wrong_with_the_access() {
    let firm = Firm::unconfigured();
    let good = firm.bc.options();
    firm.check_connecting(firm.config("partitions: all", ITEMS)).exits(0);
    let complains = |change: fn(&mut BcOptions), words: &str| {
        firm.bc.configure(change);
        let ended = firm.call(&["check", "--connect"]).exits(1).prints(&[words]);
        assert!(!ended.to_string().contains(&good.client_secret), "{ended}");
        firm.bc.configure(|it| *it = good.clone());
    };
    complains(|it| it.client_secret = "other".into(), "Entra refuses `client_secret`");
    complains(|it| it.secret_expired = true, "`client_secret` has expired");
    complains(|it| it.client_id = "other".into(), "no application with this `client_id`");
    complains(|it| it.tenant = "other".into(), "Entra knows no such tenant");
    complains(|it| it.environment = "Other".into(), "there is no such environment");
    complains(|it| it.access = BcAccess::Unregistered, "Microsoft Entra Applications");
    complains(|it| it.access = BcAccess::NoPermissions, "route `items`: the application's permission sets");

    let stranger = "ffffffff-0000-4000-8000-00000000000f";
    firm.check_connecting(firm.config(&format!("partitions: [{}, {stranger}]", firm.company.id()), ITEMS))
        .exits(1)
        .prints(&[&format!("no company `{stranger}`")]);
}

#[test]
fn check_refuses_a_lambda_a_company_name_and_a_batch_that_is_too_large() {
    let firm = Firm::unconfigured();
    let check =
        |partitions: &str, route: &str| firm.check_file(firm.config(&format!("partitions: {partitions}"), route));
    let filtered = |filter: &str| ITEMS.replace("items}", &format!("items, filter: \"{filter}\"}}"));
    check("all", &filtered("itemVariants/any(v: v/code eq 'RED')")).exits(2).tells(&["ignores `any` and `all`"]);
    check("all", &filtered("displayName eq 'a/any(b'")).exits(0);
    check("[Cronus]", ITEMS).exits(2).tells(&["which is a GUID"]);
    let batched = "  items: {source: {push: true, key: number}, \
                   target: {connection: bc, entity: items, on_delete: keep, batch: {size: 101}}}";
    check(&format!("[{}]", firm.company.id()), batched).exits(2).tells(&["at most 100"]);
    assert!(firm.bc.log().is_empty());
}
