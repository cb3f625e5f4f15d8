//! The OpenAPI document against the router. `tests/contracts/test_openapi.py` holds real answers against its schemas.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Project, Serving, create_token};

#[track_caller]
fn document(serving: &Serving) -> Value {
    let answer = serving.request("GET", "/api/v1/openapi.json", &[], "");
    assert_eq!((answer.status, answer.body["openapi"].as_str()), (200, Some("3.1.0")));
    answer.body
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(references).collect(),
        Value::Object(members) => members.values().flat_map(references).chain(value["$ref"].as_str()).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn a_method_is_served_just_if_it_is_described_and_needs_the_described_permission() {
    let project = Project::empty();
    let serving = Serving::start(&project);
    let bearer = format!("Bearer {}", create_token(&project, "none", "none"));
    let document = document(&serving);
    for (path, operations) in document["paths"].as_object().unwrap() {
        let address = format!("{}{}", document["servers"][0]["url"].as_str().unwrap(), path.replace(['{', '}'], ""));
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            let answer = serving.request(method, &address, &[("authorization", &bearer)], "");
            let case = format!("{method} {path}: {}", answer.body["error"]);
            match operations.get(method.to_lowercase()).map(|operation| operation["x-permission"].as_str()) {
                None => assert_eq!(answer.status, 405, "not described: {case}"),
                Some(None) => assert_eq!(answer.status, 200, "{case}"),
                Some(Some(needs)) => {
                    assert_eq!(answer.status, 403, "{case}");
                    assert!(answer.body["error"].as_str().unwrap().ends_with(&format!("permission {needs}")), "{case}");
                }
            }
        }
    }
}

#[test]
fn every_reference_leads_somewhere_and_every_operation_has_its_own_id() {
    let project = Project::empty();
    let document = document(&Serving::start(&project));
    let references = references(&document);
    assert!(references.contains(&"#/components/schemas/Error"));
    for reference in references {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference} is not defined");
    }
    let mut ids = BTreeSet::new();
    for operation in document["paths"].as_object().unwrap().values().flat_map(|it| it.as_object().unwrap().values()) {
        assert!(ids.insert(operation["operationId"].as_str().unwrap()), "{operation}");
    }
}

/// A schema takes its Rust type's name. After a rename, `#[schemars(rename)]` keeps the one that clients know.
#[test]
fn schemas_keep_the_names_that_generated_clients_use() {
    const NAMES: &str = "\
        Applied Approach AssumedLive AuditAction AuditEntry ChangeKind CheckReport CleanUp CollectingRoute ConfigFile \
        ConflictField Connection ConnectionCheck ConnectionType Consent ConsentState CreatedToken DeclaredField \
        Difference DispatchedTo Effect Entry EntryFilter EntryStatus EntryType Error ExportPart ExportedRow \
        FieldChange FieldDifference FieldType Finding FoundRecord IgnoredEvents InboxDepth KeepLinks Lane LaneActivity \
        Level Link Loop LoopState Mended NewLink NewToken OnDifference Partition PartitionResult PartitionRows \
        PartitionState Plan PlanPart PlanSample PlannedRoute Problem PushCheck Pushed Queue QueueDepth RecordState \
        Relinked RemovedRoute ResetLinks Revision RevisionState Route RowChange RowDiff RowPiece Run RunAction \
        RunApproach RunOptions RunProgress RunState RunTotals RunTrigger RunType SchemaChange SchemaChangeKind Secret \
        Side Subscription SubscriptionState Switched TargetAnswer Token Trace Try UnfitRecord Verified VerifiedRecord \
        VerifyCounts VerifyMode Version VersionState";
    let project = Project::empty();
    let document = document(&Serving::start(&project));
    let names: Vec<&String> = document["components"]["schemas"].as_object().unwrap().keys().collect();
    assert_eq!(names, NAMES.split(' ').collect::<Vec<_>>());
}
