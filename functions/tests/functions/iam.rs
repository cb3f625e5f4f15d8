//! No emulator enforces IAM, so this compares each role with what its function was seen to call.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use erpsync_core::job::{self, JobId, JobUpdate, Request};
use erpsync_core::platform::{OutcomeEvent, OutcomeKind};
use erpsync_core::store::{Expect, ItemKey, Write};
use erpsync_sandbox::exact_online::ExactOnline;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::aws::Access;
use crate::support::stack::{Stack, signed_event, url_request};
use crate::support::template::{FUNCTIONS, one_or_many, properties, resolve, text};

const POLLING: [&str; 3] = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"];
const LOGGING: [&str; 2] = ["logs:CreateLogStream", "logs:PutLogEvents"];
const JOINING_SUBNETS: [&str; 6] = [
    "ec2:CreateNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:DeleteNetworkInterface",
    "ec2:AssignPrivateIpAddresses",
    "ec2:UnassignPrivateIpAddresses",
];

#[tokio::test]
async fn each_role_grants_what_its_function_calls_and_nothing_else() {
    let stack = Stack::start().await;
    use_the_scheduler(&stack).await;
    use_the_webhook(&stack).await;
    use_the_worker(&stack).await;
    use_every_endpoint(&stack).await;
    use_the_console(&stack).await;
    use_large_records(&stack).await;
    use_a_list_of_companies(&stack).await;

    let mut faults = Vec::new();
    for function in FUNCTIONS {
        let mut needs = stack.aws.services().accesses[function].clone();
        needs.extend(needs_of_lambda(function));
        let grants = grants_of(function);
        let denied = needs.iter().filter(|need| !grants.iter().any(|grant| allows(grant, need)));
        faults.extend(denied.map(|need| format!("{function} is denied {need:?}")));
        let is_used = |grant: &Access| needs.iter().any(|need| allows(grant, need));
        // One statement must hold all keys of a transaction, so a role that deletes one of them may delete all.
        let comes_along = |grant: &Access| {
            grant.action == "dynamodb:DeleteItem"
                && needs.iter().any(|need| need.action == grant.action)
                && is_used(&Access { action: "dynamodb:PutItem".into(), ..grant.clone() })
        };
        let unused = grants.iter().filter(|grant| !is_used(grant) && !comes_along(grant));
        faults.extend(unused.map(|grant| format!("{function} never uses {grant:?}")));
        let boundless = grants.iter().filter(|grant| grant.resource == "*" && !grant.action.starts_with("ec2:"));
        faults.extend(boundless.map(|grant| format!("{function} has {} on everything", grant.action)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

async fn use_the_scheduler(stack: &Stack) {
    let (db, long_ago) = (stack.db(), Timestamp::UNIX_EPOCH);
    job::submit(&db, &JobId::Events("erp".into()), Request::Wake, long_ago).await.unwrap();
    let left_over = OutcomeEvent { kind: OutcomeKind::VersionReady, at: long_ago, detail: json!({"id": "1"}) };
    db.commit(&[Write::put(ItemKey::new("notices", "0"), &left_over, Expect::Absent)]).await.unwrap();
    assert_eq!(stack.scheduler.invoke(json!({"tick": true})).await.unwrap()["reminders"], 1);
    stack.run("items").await;
}

async fn use_the_webhook(stack: &Stack) {
    // An event brings the job's alarm forward, which deletes the later one.
    let mut update = JobUpdate::read(&stack.db(), &JobId::Events("erp".into())).await.unwrap();
    update.job.alarm = Some(Timestamp::MAX - Duration::from_secs(1));
    stack.db().commit(&update.writes()).await.unwrap();
    stack.items.put(json!({"Code": "A-2", "Name": "Axe"}));
    stack.webhook.invoke(signed_event("A-2", false)).await.unwrap();
    stack.work_off().await;
    assert_eq!(stack.products.get("A-2"), Some(json!({"name": "Axe"})));
}

async fn use_the_worker(stack: &Stack) {
    stack.aws.services().messages.entry("Queue".into()).or_default().push_back("unreadable".into());
    stack.items.delete("A-1");
    stack.run("items").await;
    assert_eq!(stack.products.get("A-1"), None);
}

async fn use_every_endpoint(stack: &Stack) {
    stack.run("items").await;
    stack.products.edit("A-2", json!({"name": "Edited"}));
    let ended = stack.call("POST", "/runs", json!({"routes": ["items"], "action": "verify"})).await;
    stack.work_off().await;
    let open = stack.call("POST", "/runs", json!({"routes": ["items"]})).await;
    let mut changed = stack.config();
    changed["text"] = text(&changed["text"]).replace("1h", "2h").into();
    let mut unused: BTreeSet<&str> = include_str!("../../../shared/api/src/endpoints.rs")
        .split('"')
        .skip(1)
        .filter(|part| part.starts_with('/'))
        .collect();
    assert!(unused.len() > 15);
    let calls = [
        ("PUT", "/secrets/{name}", json!({"value": "other"})),
        ("POST", "/config/check", stack.config()),
        ("PUT", "/config", changed),
        ("GET", "/plan", json!({})),
        ("GET", "/plan/routes/{route}?revision=2", json!({})),
        ("POST", "/config/activate", json!({})),
        ("POST", "/config/rollback", json!({})),
        ("POST", "/tokens", json!({"name": "other", "execution": "read"})),
        ("GET", "/tokens", json!({})),
        ("DELETE", "/tokens/{name}", json!({})),
        ("GET", "/runs", json!({})),
        ("GET", "/runs/{run}", json!({})),
        ("GET", "/runs/{run}/partitions", json!({})),
        ("GET", "/runs/{run}/findings", json!({})),
        ("GET", "/routes/{route}/findings", json!({})),
        ("POST", "/runs/{run}/nudge", json!({})),
        ("POST", "/runs/{run}/cancel", json!({})),
        ("GET", "/routes", json!({})),
        ("POST", "/routes/{route}/runs", json!({"type": "full"})),
        ("POST", "/routes/{route}/pause", json!({})),
        ("POST", "/routes/{route}/resume", json!({})),
        ("GET", "/routes/{route}/partitions", json!({})),
        ("GET", "/routes/{route}/versions", json!({})),
        ("GET", "/routes/{route}/rows", json!({})),
        ("GET", "/routes/{route}/export", json!({})),
        ("GET", "/routes/{route}/queue", json!({})),
        ("GET", "/queues", json!({})),
        ("GET", "/lanes", json!({})),
        ("GET", "/audit", json!({})),
        ("GET", "/records?text=A-2", json!({})),
        ("GET", "/config/revisions", json!({})),
        ("GET", "/config/revisions/{revision}", json!({})),
        ("GET", "/routes/{route}/diff?from=1&to=2", json!({})),
        ("GET", "/webhooks", json!({})),
        ("GET", "/routes/{route}/webhooks", json!({})),
        ("POST", "/routes/{route}/webhooks/assume-live", json!({})),
        ("POST", "/routes/{route}/records/check", json!({"Id": "1"})),
        ("POST", "/routes/{route}/records", json!({"Id": "1"})),
        ("GET", "/routes/{route}/trace?key=A-2", json!({})),
        ("DELETE", "/routes/{route}/link?key=A-2", json!({})),
        ("POST", "/routes/{route}/queue/skip", json!({"keys": ["A-2"]})),
        ("POST", "/routes/{route}/queue/retry", json!({"status": "skip"})),
        ("POST", "/routes/{route}/queue/resolve?take=source", json!({"keys": ["A-2"]})),
        ("POST", "/routes/{route}/links/reset", json!({"force": true})),
        ("POST", "/routes/{route}/links/keep", json!({})),
    ];
    for (method, pattern, body) in calls {
        let run = text(&if method == "GET" { &ended } else { &open }["run"]);
        let route = if pattern.contains("/records") { "orders" } else { "items" };
        let path = pattern
            .replace("{name}", "other")
            .replace("{route}", route)
            .replace("{run}", run)
            .replace("{revision}", "1");
        stack.call(method, &path, body).await;
        unused.remove(pattern.split('?').next().unwrap());
    }
    stack.work_off().await;
    for pattern in use_clean_up_and_purge(stack).await.into_iter().chain(use_consent_and_subscriptions(stack).await) {
        unused.remove(pattern);
    }
    assert!(unused.is_empty(), "call these endpoints here, to learn which rights they need: {unused:?}");
}

/// The tick starts the clean-up, and a worker does the removing. Gives the endpoints used.
async fn use_clean_up_and_purge(stack: &Stack) -> [&'static str; 3] {
    let mut config = stack.config();
    let route = "routes:\n  spare: {source: {push: true, key: Id}, keep: {versions: 1, days: 0}}\n";
    config["text"] = text(&config["text"]).replace("routes:\n", route).into();
    stack.call("PUT", "/config?activate=true", config).await;
    for id in ["1", "2"] {
        stack.call("POST", "/routes/spare/records", json!({"Id": id, "Note": "x".repeat(60_000)})).await;
        stack.run("spare").await;
    }
    stack.scheduler.invoke(json!({"tick": true})).await.unwrap();
    stack.work_off().await;
    let versions = stack.call("GET", "/routes/spare/versions", json!({})).await;
    assert_eq!(versions["items"][0]["version"], 2, "{versions}");
    assert_eq!(stack.call("POST", "/clean-up", json!({})).await["working"], false);

    stack.call("POST", "/config/rollback", json!({})).await;
    assert_eq!(stack.call("POST", "/routes/spare/purge", json!({})).await["rows"], 2);
    stack.work_off().await;
    assert_eq!(stack.call("GET", "/removed-routes", json!({})).await["items"], json!([]));
    assert!(!stack.aws.services().objects.keys().any(|path| path.contains("spare")));
    ["/clean-up", "/removed-routes", "/routes/{route}/purge"]
}

/// The webhook function takes the code, a worker exchanges it, and the API uses the token. Gives the endpoints used.
async fn use_consent_and_subscriptions(stack: &Stack) -> [&'static str; 3] {
    let exact = ExactOnline::start().unwrap();
    exact.options(|options| options.drops_unvalidated = false);
    let division = exact.division(700_001);
    let (id, secret, url) = (ExactOnline::CLIENT_ID, ExactOnline::CLIENT_SECRET, exact.url());
    let mut config = stack.config();
    let connection = format!(
        "public_url: http://127.0.0.1:9\nconnections:\n  exact: {{type: exact-online, url: '{url}', client_id: '{id}', \
         client_secret: '{secret}', partitions: all, webhook: {{secret: '${{secrets.KEY}}'}}}}\n"
    );
    let route = "routes:\n  accounts: {source: {connection: exact, entity: sync/CRM/Accounts, approach: trickle}}\n";
    config["text"] = text(&config["text"]).replace("connections:\n", &connection).replace("routes:\n", route).into();
    stack.call("PUT", "/config?activate=true", config).await;

    let asked = stack.call("POST", "/connections/exact/consent", json!({})).await;
    let browser = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let sent_back = browser.get(text(&asked["url"])).send().await.unwrap();
    let callback = sent_back.headers()["location"].to_str().unwrap().strip_prefix("http://127.0.0.1:9").unwrap();
    assert_eq!(stack.webhook.invoke(url_request("GET", callback)).await.unwrap()["statusCode"], 200);
    stack.work_off().await;
    let consent = stack.call("GET", &format!("/connections/exact/consent?id={}", text(&asked["id"])), json!({})).await;
    assert_eq!(consent["state"], "connected", "{consent}");

    let subscribed = stack.call("POST", "/connections/exact/subscribe", json!({})).await;
    assert_eq!(subscribed["items"][0]["state"], "created", "{subscribed}");
    assert_eq!(division.rows("WebhookSubscriptions").len(), 1);
    assert!(stack.call("GET", "/connections", json!({})).await.to_string().contains("exact-online"));
    ["/connections", "/connections/{connection}/consent", "/connections/{connection}/subscribe"]
}

/// A function URL carries cookies in a list of their own, and a form in Base64.
async fn use_the_console(stack: &Stack) {
    let ask = async |method, target: &str, cookie: &str, form: String| {
        let mut request = url_request(method, target);
        request["headers"]["content-type"] = "application/x-www-form-urlencoded".into();
        request["headers"]["origin"] = "https://function.example".into();
        (request["cookies"], request["isBase64Encoded"]) = (json!(["other=1", cookie]), true.into());
        request["body"] = BASE64_STANDARD.encode(form).into();
        stack.api.invoke(request).await.unwrap()
    };
    let signed_in = ask("POST", "/sign-in", "none=1", format!("token={}", stack.token)).await;
    let (cookie, attributes) = text(&signed_in["cookies"][0]).split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("Secure"), "{signed_in}");
    let first = ask("GET", "/", cookie, String::new()).await;
    let proof = &text(&first["body"]).split_once(r#"name="proof" value=""#).unwrap().1[..64];

    stack.items.put(json!({"Code": "A-9", "Name": "Awl"}));
    let started = ask("POST", "/start", cookie, format!("proof={proof}&route=items&type=full")).await;
    stack.work_off().await;
    let run = ask("GET", &format!("/{}", text(&started["headers"]["location"])), cookie, String::new()).await;
    assert!(text(&run["body"]).to_lowercase().contains("succeeded"), "{run}");
    assert_eq!(stack.products.get("A-9"), Some(json!({"name": "Awl"})));
    assert_eq!(ask("POST", "/sign-out", cookie, format!("proof={proof}")).await["statusCode"], 303);
}

/// Records this large are stored as files. One is pushed, one is drained, and one is parked.
async fn use_large_records(stack: &Stack) {
    let large = "x".repeat(60_000);
    stack.call("POST", "/routes/orders/records", json!([{"Id": "pushed", "Note": large}])).await;
    stack.aws.services().sqs.send(json!({"Id": "drained", "Note": large}));
    stack.aws.services().sqs.send(&large);
    stack.scheduler.invoke(json!({"route": "orders", "type": "drain"})).await.unwrap();
    stack.work_off().await;

    let rows = stack.call("GET", "/routes/orders/rows", json!({})).await.to_string();
    assert_eq!(rows.matches(&large).count(), 2);
    let listed = stack.call("GET", "/routes/orders/queue", json!({})).await;
    let path = format!("/routes/orders/trace?key={}", text(&listed["items"][0]["key"]));
    let parked = stack.call("GET", &path, json!({})).await.to_string();
    assert!(parked.contains(&large[..1000]), "{parked}");
}

/// The worker stores a new revision of the configuration.
async fn use_a_list_of_companies(stack: &Stack) {
    stack.run("everywhere").await;
    let rows = stack.call("GET", "/routes/everywhere/rows?partition=nl", json!({})).await;
    assert!(rows.to_string().contains("Axe"), "{rows}");
}

/// What Lambda itself does with the function's role.
fn needs_of_lambda(function: &str) -> Vec<Access> {
    let function = properties(function);
    let log_group = format!("{}.Arn", resolve(&function["LoggingConfig"]["LogGroup"]));
    let mut needs = LOGGING.map(|action| Access::new(action, &log_group)).to_vec();
    let events = function["Events"].as_object().into_iter().flat_map(|events| events.values());
    for event in events.filter(|event| event["Type"] == "SQS") {
        needs.extend(POLLING.map(|action| Access::new(action, resolve(&event["Properties"]["Queue"]))));
    }
    if function.get("VpcConfig").is_some() {
        needs.extend(JOINING_SUBNETS.map(|action| Access::new(action, "*")));
    }
    needs
}

/// One for each action, resource and leading key, as if subnets were given, and the queue `orders` to drain.
fn grants_of(function: &str) -> Vec<Access> {
    let role = properties(resolve(&properties(function)["Role"]).trim_end_matches(".Arn"));
    assert_eq!(role.get("ManagedPolicyArns"), None);
    let policies = one_or_many(&role["Policies"]);
    let mut grants = Vec::new();
    for statement in policies.iter().flat_map(|policy| one_or_many(&policy["PolicyDocument"]["Statement"])) {
        let statement = statement.get("!If").map_or(statement, |branches| &branches[1]);
        assert_eq!(statement["Effect"], "Allow");
        let keys = leading_keys(statement);
        for action in one_or_many(&statement["Action"]) {
            for resource in one_or_many(&statement["Resource"]) {
                let is_drained = *resource == json!({"!Split": [",", {"!Ref": "DrainedQueueArns"}]});
                let grant = Access::new(text(action), if is_drained { "orders.Arn".into() } else { resolve(resource) });
                grants.extend(keys.iter().map(|key| Access { key: key.clone(), ..grant.clone() }));
            }
        }
    }
    grants
}

fn leading_keys(statement: &Value) -> Vec<Option<String>> {
    let Some(condition) = statement.get("Condition") else { return vec![None] };
    let keys = &condition["ForAllValues:StringLike"]["dynamodb:LeadingKeys"];
    assert_eq!(*condition, json!({"ForAllValues:StringLike": {"dynamodb:LeadingKeys": keys}}));
    one_or_many(keys).into_iter().map(|key| Some(text(key).to_owned())).collect()
}

/// A wildcard in an action matches nothing here, so none can be granted.
fn allows(grant: &Access, need: &Access) -> bool {
    grant.action == need.action
        && like(&grant.resource, &need.resource)
        && grant.key.as_ref().is_none_or(|pattern| need.key.as_ref().is_some_and(|key| like(pattern, key)))
}

fn like(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(start)
        .is_some_and(|rest| (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|end| like(pattern, end)))
}
