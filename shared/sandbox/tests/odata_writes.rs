use erpsync_sandbox::{Erp, Etags};
use serde_json::json;

use super::five_items;

/// The status, the headers as text, and the body.
async fn send(erp: &Erp, line: &str, headers: &[(&str, &str)], body: &str) -> (u16, String, String) {
    let (method, path) = line.split_once(' ').unwrap();
    let mut request = reqwest::Client::new().request(method.parse().unwrap(), format!("{}/nl/odata/{path}", erp.url()));
    let content_type = if path.ends_with("$batch") { "multipart/mixed; boundary=b" } else { "application/json" };
    for (name, value) in headers.iter().chain(&[("content-type", content_type)]) {
        request = request.header(*name, *value);
    }
    let reply = request.body(body.to_owned()).send().await.unwrap();
    (reply.status().as_u16(), format!("{:?}", reply.headers()), reply.text().await.unwrap())
}

/// Change sets of deletes.
fn batch(sets: &[&[u32]]) -> String {
    let delete = |id: &u32| {
        format!(
            "--c\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\nContent-ID: {id}\r\n\r\n\
             DELETE Items({id}) HTTP/1.1\r\n\r\n\r\n"
        )
    };
    let set = |ids: &&[u32]| {
        let deletes: String = ids.iter().map(delete).collect();
        format!("--b\r\nContent-Type: multipart/mixed; boundary=c\r\n\r\n{deletes}--c--\r\n")
    };
    sets.iter().map(set).collect::<String>() + "--b--\r\n"
}

#[tokio::test]
async fn writes_are_checked_against_the_entity_and_the_dialect() {
    let (erp, items) = five_items();
    for (line, body, status) in [
        ("POST v4/Items", r#"{"Id":6}"#, 201),
        ("POST v4/Items", r#"{"Id":6}"#, 409),
        ("POST v4/Items", r#"{"Id":"7"}"#, 400),
        ("POST v4/Items", r#"{"Id":7,"Colour":"red"}"#, 400),
        ("POST v4/Items", r#"{"Name":"no key"}"#, 400),
        ("POST v2/Items", r#"{"Id":7,"At":"2031-05-06T12:00:00Z"}"#, 400),
        ("PATCH v4/Items(6)", r#"{"Id":8,"Name":"six"}"#, 204),
        ("MERGE v2/Items(6)", "{}", 204),
        ("MERGE v4/Items(6)", "{}", 405),
        ("PATCH v2/Items(6)", "{}", 405),
        ("PATCH v4/Items(7)", "{}", 404),
        ("DELETE v2/Items(1)", "", 204),
        ("DELETE v4/Items", "", 405),
    ] {
        assert_eq!(send(&erp, line, &[], body).await.0, status, "{line} {body}");
    }
    assert_eq!((items.rows().len(), &items.get(6).unwrap()["Name"]), (5, &json!("six")));

    erp.odata(|options| options.no_content = true);
    let (status, headers, _) = send(&erp, "POST v4/Items", &[], r#"{"Id":7}"#).await;
    assert!(status == 204 && headers.contains("odata-entityid") && headers.contains("/v4/Items(7)"), "{headers}");
}

#[tokio::test]
async fn if_match_is_demanded_as_the_options_say() {
    let (erp, _) = five_items();
    for (etags, line, tag, status) in [
        (Etags::Optional, "DELETE v2/Items(1)", Some("*"), 400),
        (Etags::Optional, "DELETE v4/Items(1)", Some("W/\"stale\""), 412),
        (Etags::Required, "DELETE v4/Items(1)", None, 428),
        (Etags::Required, "DELETE v2/Items(1)", Some("*"), 204),
        (Etags::Exact, "DELETE v4/Items(2)", Some("*"), 412),
        (Etags::Exact, "DELETE v4/Items(2)", Some("W/\"0-2\""), 204),
    ] {
        erp.odata(|options| options.etags = etags);
        assert_eq!(
            send(&erp, line, tag.map(|tag| ("if-match", tag)).as_slice(), "").await.0,
            status,
            "{etags:?} {tag:?}"
        );
    }
}

#[tokio::test]
async fn a_change_set_is_all_or_nothing_and_v4_stops_at_a_failed_one_unless_asked() {
    let goes_on = [("prefer", "odata.continue-on-error")];
    for (version, headers, stops, status, answers, left) in [
        ("v4", &[][..], false, 200, &["204", "404"][..], 4),
        ("v4", &goes_on, false, 200, &["204", "404", "204"], 3),
        ("v4", &goes_on, true, 200, &["204", "404"], 4),
        ("v2", &[], false, 202, &["204", "404", "204"], 3),
    ] {
        let (erp, items) = five_items();
        erp.odata(|options| options.batch_stops_at_error = stops);
        let reply = send(&erp, &format!("POST {version}/$batch"), headers, &batch(&[&[1], &[2, 9], &[3]])).await;
        let statuses: Vec<_> = reply.2.split("HTTP/1.1 ").skip(1).map(|rest| &rest[..3]).collect();
        assert_eq!((reply.0, &statuses[..], items.rows().len()), (status, answers, left), "{}", reply.2);
        assert!(items.get(2).is_some());
    }
}

#[tokio::test]
async fn a_malformed_batch_changes_nothing() {
    let (erp, items) = five_items();
    let good = batch(&[&[1], &[2]]);
    for body in [good.replace("\r\n", "\n"), good.replace("--b--", ""), good.replace("ID: 2", "ID: 1")] {
        assert_eq!(send(&erp, "POST v4/$batch", &[], &body).await.0, 400, "{body}");
    }
    assert_eq!(items.rows().len(), 5);
}
