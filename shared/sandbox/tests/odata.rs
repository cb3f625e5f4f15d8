use erpsync_sandbox::{Continuation, LinkForm, LinkMember};
use reqwest::Url;

use super::*;

#[tokio::test]
async fn filters_follow_precedence_and_null_rules() {
    let (erp, items) = five_items();
    items.edit_keeping_timestamp(2, json!({"At": null}));
    items.put_at(json!({"Id": 3, "Name": "it's (3)"}), "2031-05-06T13:00:00Z");
    for (filter, expected) in [
        ("Id eq 5 or Id gt 1 and Id lt 3", vec![2, 5]),
        ("not (Id le 3) and 5 ne Id", vec![4]),
        ("At eq null", vec![2]),
        ("At lt 2031-05-06T15:00:00%2B02:00", vec![1, 4, 5]),
        ("Name eq 'it''s (3)'", vec![3]),
    ] {
        let (_, page) = get(format!("{}/nl/odata/v4/Items?$orderby=Id&$filter={filter}", erp.url())).await;
        assert_eq!(ids(&page["value"]), expected, "{filter}");
    }
}

#[tokio::test]
async fn what_the_dialect_or_the_type_forbids_gets_400() {
    let (erp, _) = five_items();
    for (query, v2, v4) in [
        ("$filter=At ge 2031-05-06T12:00:00Z", 400, 200),
        ("$filter=At ge datetimeoffset'2031-05-06T12:00:00Z'", 200, 400),
        ("$filter=At ge 2031-05-06T12:00:00", 400, 400),
        ("$filter=At ge 2031-05-06T12:00:00+02:00", 400, 400),
        ("$filter=Id eq 9007199254740993", 400, 200),
        ("$filter=Id eq 9007199254740993L", 200, 400),
        ("$filter=Id eq '1'", 400, 400),
        ("$filter=Name eq 'O'B'", 400, 400),
        ("$filter=not Id eq 1", 400, 400),
        ("$filter=(Id eq 1", 400, 400),
        ("$filter=Nope eq 1", 400, 400),
        ("$select=Nope", 400, 400),
        ("$top=1&$top=2", 400, 400),
        ("$count=true", 400, 200),
        ("$inlinecount=allpages", 200, 400),
    ] {
        for (version, status) in [("v2", v2), ("v4", v4)] {
            let (got, body) = get(format!("{}/nl/odata/{version}/Items?{query}", erp.url())).await;
            assert_eq!(got, status, "{version} {query}: {body}");
        }
    }
}

#[tokio::test]
async fn every_form_of_next_link_leads_through_all_rows() {
    let (erp, _) = five_items();
    let members = [
        ("v4", LinkMember::Annotation, "/value", "/@odata.nextLink"),
        ("v4", LinkMember::Bare, "/value", "/odata.nextLink"),
        ("v2", LinkMember::Bare, "/d/results", "/d/__next"),
    ];
    let queries = [
        ("", vec![5, 4, 3, 2, 1]),
        ("$orderby=Id&$skip=1&$top=3", vec![2, 3, 4]),
        ("$orderby=At,Name", vec![1, 2, 3, 4, 5]),
    ];
    for continuation in [Continuation::SkipToken, Continuation::Skip] {
        for (form, (version, member, rows, link)) in
            [LinkForm::Absolute, LinkForm::RootRelative, LinkForm::Relative].into_iter().zip(members)
        {
            erp.odata(|it| {
                (it.page_cap, it.continuation, it.link_form, it.link_member) = (2, continuation, form, member)
            });
            for (query, expected) in &queries {
                let mut next = Url::parse(&format!("{}/nl/odata/{version}/Items?{query}", erp.url())).ok();
                let mut seen = Vec::new();
                while let Some(url) = next {
                    let (_, page) = get(&url).await;
                    seen.extend(ids(page.pointer(rows).unwrap()));
                    next = page.pointer(link).map(|link| url.join(link.as_str().unwrap()).unwrap());
                }
                assert_eq!(&seen, expected, "{continuation:?} {form:?} {query}");
            }
        }
    }
    erp.odata(|it| it.continuation = Continuation::Silent);
    let (_, page) = get(format!("{}/nl/odata/v2/Items?$inlinecount=allpages", erp.url())).await;
    assert_eq!(
        (ids(&page["d"]["results"]), page["d"].get("__next"), &page["d"]["__count"]),
        (vec![5, 4], None, &json!("5"))
    );
}

#[tokio::test]
async fn composite_keys_are_sought_and_served_digit_for_digit() {
    let erp = Erp::start().unwrap();
    let lines = erp.table("nl", Entity::new("Lines").key("Code", Type::String).key("No", Type::Int64));
    for (code, no) in [("A", 9), (HOSTILE, 9007199254740992_u64), (HOSTILE, 9007199254740993), ("Z", 1)] {
        lines.put(json!({"Code": code, "No": no}));
    }
    let code = HOSTILE_IN_URL.replace('\'', "''");
    let (_, row) = get(format!("{}/nl/odata/v2/Lines(No=9007199254740993L,Code='{code}')", erp.url())).await;
    assert_eq!((&row["d"]["Code"], &row["d"]["No"]), (&json!(HOSTILE), &json!("9007199254740993")));
    assert_eq!(get(row["d"]["__metadata"]["uri"].as_str().unwrap()).await.1, row);

    let after = format!("Code gt '{code}' or (Code eq '{code}' and No gt 9007199254740992)");
    let (_, page) = get(format!("{}/nl/odata/v4/Lines?$orderby=Code,No&$filter={after}", erp.url())).await;
    let numbers: Vec<_> = page["value"].as_array().unwrap().iter().map(|row| row["No"].to_string()).collect();
    assert_eq!(numbers, ["9007199254740993", "1"]);
}

#[tokio::test]
async fn timestamps_are_written_and_filtered_in_their_style() {
    let (erp, _) = five_items();
    let zone = "Europe/Amsterdam";
    for (style, written, v2_filter) in [
        (
            TimestampStyle::Local(zone),
            json!({"Id": 1, "At": "2031-05-06T14:00:00"}),
            "At eq datetime'2031-05-06T14:00'",
        ),
        (
            TimestampStyle::Epoch(zone),
            json!({"Id": 1, "At": "/Date(1935842400000)/"}),
            "At eq datetime'2031-05-06T14:00'",
        ),
        (
            TimestampStyle::Split { time_field: "T", zone },
            json!({"Id": 1, "At": "2031-05-06", "T": "14:00:00"}),
            "T eq time'PT14H'",
        ),
    ] {
        let table = erp.table("nl", Entity::new("E").key("Id", Type::Int32).timestamp("At", style));
        table.put(json!({"Id": 1}));
        assert_eq!(table.get(1), Some(written));
        table.put_at(json!({"Id": 2}), "2031-05-06T11:59:59Z");
        let (_, page) = get(format!("{}/nl/odata/v2/E?$filter={v2_filter}", erp.url())).await;
        assert_eq!(ids(&page["d"]["results"]), [1]);
        let (_, page) = get(format!("{}/nl/rest/E?since=2031-05-06T14:00:00", erp.url())).await;
        assert_eq!(ids(&page["data"]), [1]);
    }
}

#[tokio::test]
async fn formats_metadata_and_preferences_are_negotiated() {
    let (erp, _) = five_items();
    let url = |path: &str| format!("{}/nl/odata/{path}", erp.url());
    let text = async |path| reqwest::get(url(path)).await.unwrap().text().await.unwrap();
    assert!(text("v2/Items").await.contains("<d:Name>item 1</d:Name>"));
    assert!(text("v4/$metadata").await.contains(r#"<Property Name="Id" Type="Edm.Int32" Nullable="false"/>"#));
    assert_eq!(get(url("v4/")).await.1["value"][0]["name"], "Items");
    let preferring = reqwest::Client::new().get(url("v4/Items")).header("prefer", "odata.maxpagesize=1");
    assert_eq!(ids(&preferring.send().await.unwrap().json::<Value>().await.unwrap()["value"]), [5]);

    let (_, before) = get(url("v4/Items(1)?$select=Name")).await;
    erp.odata(|it| (it.metadata, it.etag_generation) = (false, 1));
    let (_, after) = get(url("v4/Items(1)?$select=Name")).await;
    assert_ne!(before["@odata.etag"], after["@odata.etag"]);
    assert_eq!((&after["Name"], after.get("At")), (&json!("item 1"), None));
    assert_eq!(get(url("v4/$metadata")).await.0, 404);
}
