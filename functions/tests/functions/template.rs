//! Mistakes in `template.yaml` that would fail on AWS, and that no emulator notices.

use serde_json::{Value, json};

use crate::support::template::{FUNCTIONS, TEMPLATE, one_or_many, properties, resolve, text};

fn number(node: &Value) -> u64 {
    text(node).parse().unwrap()
}

fn mapping() -> &'static Value {
    &properties("Worker")["Events"]["Jobs"]["Properties"]
}

#[test]
fn only_the_worker_may_chain_past_sixteen_invocations() {
    for function in FUNCTIONS {
        assert_eq!(properties(function)["RecursiveLoop"] == "Allow", function == "Worker", "{function}");
    }
}

#[test]
fn a_quota_of_ten_deploys_and_leaves_half_for_the_other_functions() {
    let whole = TEMPLATE.to_string();
    assert!(!whole.contains("ReservedConcurrent") && !whole.contains("ProvisionedConcurrency"));
    let choice = &mapping()["ScalingConfig"]["MaximumConcurrency"]["!If"];
    let default = number(&TEMPLATE["Parameters"][resolve(&choice[2])]["Default"]);
    assert!((2..=5).contains(&default));
    assert_eq!(number(&choice[1]), default);
    assert_eq!(number(&TEMPLATE["Conditions"][text(&choice[0])]["!Equals"][1]), default);
}

#[test]
fn an_account_that_allows_512_mb_can_deploy() {
    for function in FUNCTIONS {
        let size = &properties(function)["MemorySize"];
        let parameter = &TEMPLATE["Parameters"][resolve(size)];
        assert!(number(parameter.get("MinValue").unwrap_or(size)) <= 512, "{function}");
        assert!(number(parameter.get("Default").unwrap_or(size)) <= 3008, "{function}");
    }
}

#[test]
fn the_build_and_the_stack_have_one_architecture_on_any_machine() {
    let default = text(&TEMPLATE["Parameters"]["Architecture"]["Default"]);
    let for_both = format!("[default.global.parameters]\nparameter_overrides = [\"Architecture={default}\"]");
    assert!(include_str!("../../../samconfig.toml").contains(&for_both));
    assert!(include_str!("../../Cargo.toml").contains(&format!("[package.metadata.lambda.build]\n{default} = true")));
}

#[test]
fn one_statement_allows_all_writes_of_a_transaction() {
    for function in FUNCTIONS {
        let statements = &properties(&format!("{function}Role"))["Policies"][0]["PolicyDocument"]["Statement"];
        let writes = |statement: &&Value| {
            one_or_many(&statement["Action"]).iter().any(|it| *it == "dynamodb:PutItem" || *it == "dynamodb:DeleteItem")
        };
        assert_eq!(one_or_many(statements).into_iter().filter(writes).count(), 1, "{function}");
    }
}

#[test]
fn a_webhook_that_is_answered_with_503_raises_an_alarm() {
    let alarm = properties("FailingWebhookAlarm");
    assert_eq!([&alarm["MetricName"], &alarm["Threshold"]], ["Url5xxCount", "1"]);
    assert_eq!(resolve(&alarm["Dimensions"][0]["Value"]), "Webhook");
}

#[test]
fn only_webhook_and_api_have_urls_and_sam_gives_them_both_permissions() {
    for function in FUNCTIONS {
        let expected = matches!(function, "Webhook" | "Api").then(|| json!({"AuthType": "NONE"}));
        assert_eq!(properties(function).get("FunctionUrlConfig"), expected.as_ref(), "{function}");
    }
}

#[test]
fn failed_messages_come_back_soon_and_end_among_the_dead_letters() {
    assert_eq!(mapping()["FunctionResponseTypes"], json!(["ReportBatchItemFailures"]));
    assert_eq!(mapping()["BatchSize"], "1");
    let (timeout, queue) = (number(&properties("Worker")["Timeout"]), properties("Queue"));
    assert!((timeout..timeout + 60).contains(&number(&queue["VisibilityTimeout"])));
    assert!(timeout * 5 / 6 > 4 * 60, "a step's four tries of a minute must fit after the slice");
    assert!(number(&queue["RedrivePolicy"]["maxReceiveCount"]) >= 5);
    assert_eq!(resolve(&queue["RedrivePolicy"]["deadLetterTargetArn"]), "DeadLetters.Arn");
    assert_eq!(number(&properties("DeadLetters")["MessageRetentionPeriod"]), 14 * 24 * 3600);
}

#[test]
fn data_is_private_and_outlives_any_stack_that_was_created() {
    for resource in ["Table", "Bucket"].map(|id| &TEMPLATE["Resources"][id]) {
        assert_eq!([&resource["DeletionPolicy"], &resource["UpdateReplacePolicy"]], ["RetainExceptOnCreate", "Retain"]);
    }
    let (table, bucket) = (properties("Table"), properties("Bucket"));
    assert_eq!(table["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"], "true");
    let blocks: Vec<&Value> = bucket["PublicAccessBlockConfiguration"].as_object().unwrap().values().collect();
    assert_eq!(blocks, ["true"; 4]);
    assert!(bucket["BucketEncryption"].is_object());
}

#[test]
fn removed_files_stay_for_as_long_as_the_table_can_go_back_and_no_live_file_expires() {
    let bucket = properties("Bucket");
    assert_eq!(bucket["VersioningConfiguration"]["Status"], "Enabled");
    let rule = json!({
        "Id": "forget-removed-files",
        "Status": "Enabled",
        "NoncurrentVersionExpiration": {"NoncurrentDays": "35"},
        "ExpiredObjectDeleteMarker": "true",
    });
    assert_eq!(bucket["LifecycleConfiguration"]["Rules"], json!([rule]));
    assert!(!TEMPLATE.to_string().contains("s3:DeleteObjectVersion"));
}

#[test]
fn nothing_depends_on_an_index_or_an_expiry_that_can_lag() {
    for lagging in ["GlobalSecondaryIndexes", "TimeToLiveSpecification"] {
        assert_eq!(properties("Table").get(lagging), None);
    }
}

#[test]
fn logs_expire() {
    for function in FUNCTIONS {
        let group = properties(&resolve(&properties(function)["LoggingConfig"]["LogGroup"]));
        assert_eq!(resolve(&group["RetentionInDays"]), "LogRetentionDays");
    }
}

#[test]
fn a_scheduler_that_reports_nothing_raises_its_alarm() {
    let alarm = properties("SilentSchedulerAlarm");
    assert_eq!([&alarm["TreatMissingData"], &alarm["ComparisonOperator"]], ["breaching", "LessThanThreshold"]);
}

#[test]
fn no_queue_may_be_drained_by_default() {
    assert_eq!(TEMPLATE["Parameters"]["DrainedQueueArns"]["Default"], "");
    let is_given = json!({"!Not": [{"!Equals": [{"!Ref": "DrainedQueueArns"}, ""]}]});
    assert_eq!(TEMPLATE["Conditions"]["HasDrainedQueues"], is_given);
    for role in ["WorkerRole", "ApiRole"] {
        let statements = properties(role)["Policies"][0]["PolicyDocument"]["Statement"].as_array().unwrap();
        let draining = statements.iter().filter(|statement| statement.to_string().contains("DrainedQueueArns"));
        assert_eq!(Vec::from_iter(draining.map(|statement| &statement["!If"][0])), ["HasDrainedQueues"]);
    }
}
