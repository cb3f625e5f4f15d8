//! Errors that come with the status 200, and the reasons in them.

use erpsync_sandbox::{Fault, QueueStyle};
use serde_json::{Value, json};

use crate::support::{FIND_CREATE_UPDATE, ODATA, REST, Scene, Setup, code, is_page};

const SOAP_11: &str = r#"<?xml version="1.0"?><s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>
    <s:Fault><faultcode>s:Client</faultcode><faultstring>Price &lt; 0</faultstring></s:Fault></s:Body></s:Envelope>"#;
const SOAP_12: &str = r#"<e:Envelope xmlns:e="http://www.w3.org/2003/05/soap-envelope"><e:Body><e:Fault>
    <e:Reason><e:Text xml:lang="en">No such group</e:Text></e:Reason></e:Fault></e:Body></e:Envelope>"#;
const XML_RPC: &str = "<methodResponse><fault><value><struct>
    <member><name>faultCode</name><value><int>4</int></value></member>
    <member><name>faultString</name><value><string>Access denied</string></value></member>
    </struct></value></fault></methodResponse>";

/// Runs once, with one item for each answer. Returns each item's error, if it is still queued.
fn errors_after(setup: Setup, status: u16, answers: &[&str]) -> Vec<Option<String>> {
    let scene = Scene::new(setup);
    for (number, answer) in answers.iter().enumerate() {
        scene.items.put(json!({"Code": code(number), "Name": "Anvil"}));
        scene.shop.when(move |request| request.path.ends_with(&code(number))).then(Fault::reply(status, &[], answer));
    }
    scene.run(&[]);
    assert_eq!(scene.take_writes().len(), answers.len());
    let queue = scene.list(&["queue", "list"]);
    let entry = |number| queue.iter().find(|entry| entry["key"] == code(number));
    (0..answers.len()).map(|number| Some(entry(number)?["error"].as_str().expect("an error").to_owned())).collect()
}

#[track_caller]
fn assert_refused(status: u16, cases: &[(&str, &str)]) {
    let answers: Vec<_> = cases.iter().map(|(answer, _)| *answer).collect();
    for ((answer, reason), error) in cases.iter().zip(errors_after(ODATA, status, &answers)) {
        assert!(error.as_ref().is_some_and(|error| error.contains(reason)), "{answer:.300} gave {error:?}");
    }
}

#[test]
fn a_write_that_is_refused_inside_a_200_fails_with_the_reason() {
    assert_refused(
        200,
        &[
            (r#"{"success": false, "message": "SKU is locked"}"#, "SKU is locked"),
            (r#"{"Success": "false", "id": 7, "Code": "A-001", "Name": "Anvil"}"#, "`Success` is false"),
            (r#"{"ok": false, "description": "Too long"}"#, "Too long"),
            (r#"{"status": "error", "msg": "No stock"}"#, "No stock"),
            (r#"{"code": 422, "message": "No tax class"}"#, "No tax class"),
            (
                r#"{"data": {"set": {"product": null, "userErrors": [{"field": ["input", "sku"], "message": "is taken"}]}}}"#,
                "input.sku: is taken",
            ),
            (r#"{"data": {"set": {"errorCode": "LANGUAGE_ERROR", "message": "Not available"}}}"#, "Not available"),
            (
                r#"{"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "Invalid params"}}"#,
                "Invalid params",
            ),
            (r#"{"jsonrpc": "2.0", "id": 1, "result": {"success": false, "reason": "Archived"}}"#, "Archived"),
            (r#"{"results": [{"id": 3, "status": "FAILED", "message": "No unit"}]}"#, "No unit"),
            (r#"[{"success": false, "errors": [{"message": "Bad value"}]}]"#, "Bad value"),
            (r#"{"errors": {"name": ["is reserved"]}}"#, "name: is reserved"),
            ("<fault>Unknown item</fault>", "Unknown item"),
            (r#"<reply status="error"><message>Closed period</message></reply>"#, "Closed period"),
            (SOAP_11, "Price < 0"),
            (SOAP_12, "No such group"),
            (XML_RPC, "Access denied"),
            ("ERROR: no licence", "no licence"),
            ("Fatal error: Uncaught PDOException", "PDOException"),
            (r#"{"failedCount": 1, "successCount": 0}"#, "`failedCount` is 1"),
            (r#"{"exception": "LockException", "message": "Row is locked"}"#, "Row is locked"),
            (
                r#"{"RETURN": [{"TYPE": "S", "MESSAGE": "Read"}, {"TYPE": "E", "ID": "M3", "MESSAGE": "No plant"}]}"#,
                "No plant",
            ),
            (r#"{"success": true, "errorCode": "E1", "errorMessage": "Not saved"}"#, "Not saved"),
        ],
    );
}

#[test]
fn an_answer_that_repeats_the_record_or_reports_no_error_is_a_success() {
    let setup = Setup { map: "name: '${Name}', status: failed, check: {success: false, errorCode: E7}", ..ODATA };
    let answers = [
        r#"{"id": 1, "name": "Anvil", "status": "failed", "check": {"success": false, "errorCode": "E7"}}"#,
        r#"{"success": true, "data": {"status": "FAILED", "check": {"error_code": "E7"}}}"#,
        r#"{"id": 1, "total": 5, "currency": "EUR", "payments": [{"status": "rejected", "errorCode": "DECLINED"}]}"#,
        r#"{"data": {"set": {"product": {"id": 1}, "userErrors": []}}, "errors": null}"#,
        r#"{"errorCode": "0", "errorMessage": "Success", "errors": {"name": []}, "failed": 0, "code": 200}"#,
        "<item><name>Anvil</name><status>failed</status><errors/></item>",
        "<methodResponse><params><param><value><int>7</int></value></param></params></methodResponse>",
        "OK",
        "Failed: 0, imported: 1",
        r#"{"success": true, "errorCode": "S000", "errors": [{"severity": "Warning", "message": "No image"}]}"#,
        r#"{"errorCode": 200, "errorMessage": "Success"}"#,
        r#"{"id": 5, "payment": {"status": "rejected"}}"#,
        r#"{"RETURN": [{"TYPE": "S", "MESSAGE": "Saved"}], "failedCount": 0}"#,
    ];
    assert_eq!(errors_after(setup, 200, &answers), [const { None }; 13]);
}

#[test]
fn ok_has_the_last_word() {
    let target = "upsert: {request: 'PUT /products/${id}', ok: '${response.message == \"Unchanged\"}'}";
    let answers = [r#"{"success": false, "message": "Unchanged"}"#, r#"{"success": true, "message": "Queued"}"#];
    let errors = errors_after(Setup { target, ..ODATA }, 200, &answers);
    assert_eq!(errors.iter().map(Option::is_some).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn the_reason_is_found_behind_a_long_traceback() {
    let frames = "  File \"/srv/models.py\", line 12, in write\n    return check(values)\n".repeat(80);
    let traceback = format!("Traceback (most recent call last):\n{frames}ValueError: The barcode is taken\n");
    let data = json!({"name": "ValidationError", "debug": frames, "message": "The barcode is taken"});
    let answers = [
        json!({"jsonrpc": "2.0", "error": {"code": 200, "message": "Server Error", "data": data}}),
        json!({"error": {"message": traceback}}),
        json!({"trace": frames, "success": false, "message": "The barcode is taken"}),
    ];
    let answers = answers.each_ref().map(Value::to_string);
    let cases = answers.each_ref().map(|answer| (answer.as_str(), "The barcode is taken"));
    assert_refused(200, &cases);
    assert_refused(422, &[&cases[..], &[(&traceback, "The barcode is taken")]].concat());
}

#[test]
fn a_find_that_fails_inside_a_200_creates_nothing() {
    let target = format!("{FIND_CREATE_UPDATE}, rows: data");
    let scene = Scene::with_items(Setup { target: &target, ..ODATA }, 1);
    let answer = r#"{"success": false, "message": "The index is down", "data": []}"#;
    scene.shop.when(|request| request.method == "GET").then(Fault::reply(200, &[], answer));
    scene.run(&[]).exits(3);
    assert_eq!(scene.orders.len(), 0);
    assert!(scene.json(&["queue", "list"])[0]["error"].as_str().unwrap().contains("The index is down"));
}

#[test]
fn a_list_that_fails_inside_a_200_deletes_nothing() {
    let scene = Scene::new(Setup { source: "list: 'GET /Items?status=failed', rows: data", ..REST });
    let answer = |body: &str| {
        scene.erp.clear_faults();
        scene.erp.when(is_page).then(Fault::reply(200, &[], body));
        scene.run_full()
    };
    let row = json!({"Code": "A", "ModifiedAt": "2031-01-02T08:09:10Z", "success": false});
    answer(&json!({"status": "failed", "errorCode": 200, "counts": {"errors": 1}, "data": [row]}).to_string()).exits(0);
    for (body, reason) in [
        (r#"{"success": false, "message": "Session ended", "data": []}"#, "Session ended"),
        (r#"{"meta": {"status": "error", "message": "Try later"}, "data": []}"#, "Try later"),
        (r#"{"RETURN": [{"TYPE": "E", "MESSAGE": "No plant"}], "data": []}"#, "No plant"),
        (SOAP_11, "Price < 0"),
    ] {
        answer(body).exits(1).tells(&[reason]);
    }
    assert_eq!(scene.products.len(), 1);
}

#[test]
fn an_ack_that_fails_inside_a_200_fails_the_drain() {
    let scene = Scene::new(ODATA);
    scene.erp.queue("nl", "orders", QueueStyle::Head).push(json!({"id": "A", "total": 5}));
    scene.activate(&format!(
        "version: 1
connections:
  erp: {{type: rest, url: '{}/nl/rest/queues/orders'}}
routes:
  orders:
    source: {{connection: erp, key: id, next: GET /next, ack: 'DELETE /items/${{key}}'}}",
        scene.erp.url()
    ));
    let answer = r#"{"id": "A", "success": false, "message": "The item is locked"}"#;
    scene.erp.when(|request| request.method == "DELETE").then(Fault::reply(200, &[], answer));
    scene.call(&["run", "orders", "--type", "drain"]).exits(1).tells(&["The item is locked"]);
}
