//! Bodies that are not JSON in UTF-8.

use erpsync_sandbox::Fault;
use serde_json::json;

use crate::support::{ODATA, REST, Scene, Setup, is_page};

#[test]
fn a_text_body_is_sent_as_written_and_its_values_stay_text() {
    let scene = Scene::new(ODATA);
    scene.items.put(json!({"Code": "A", "Name": "Nüt & <b>\"M8\"]]>"}));
    scene.shop.when(|_| true).then(Fault::reply(200, &[], "<done/>"));
    let cases = [
        (
            "text/xml",
            r#"<a n="${payload.Code}">${payload.Name}</a>"#,
            r#"<a n="A">Nüt &amp; &lt;b&gt;&quot;M8&quot;]]&gt;</a>"#,
        ),
        (
            "application/soap+xml; charset=ISO-8859-1",
            "<a><![CDATA[${payload.Code} ${payload.Name}]]></a>",
            "<a><![CDATA[A ]]>N&#252;t &amp; &lt;b&gt;&quot;M8&quot;]]&gt;<![CDATA[]]></a>",
        ),
        ("application/x-www-form-urlencoded", "n=${payload.Name}", "n=N%C3%BCt+%26+%3Cb%3E%22M8%22%5D%5D%3E"),
        ("text/csv", "${payload.Code};${payload.Name}", r#"A;"Nüt & <b>""M8""]]>""#),
        ("application/graphql", r#"{set(n: "${payload.Name}")}"#, r#"{set(n: "Nüt & <b>\"M8\"]]>")}"#),
        ("application/xml", "${payload.Name}", "Nüt & <b>\"M8\"]]>"),
        ("application/json", "code ${payload.Code}", r#""code A""#),
    ];
    let mut config = scene.config(Setup { target: "", ..ODATA });
    for (number, (content_type, body, _)) in cases.iter().enumerate() {
        config += &format!(
            "  r{number}:
    source: {{connection: erp, entity: Items, key: Code}}
    target:
      connection: shop
      upsert: {{request: 'PUT /{number}/${{id}}', headers: {{Content-Type: '{content_type}'}}, body: '{body}'}}\n"
        );
    }
    scene.activate(&config);
    scene.call(&["run", "--all"]).exits(0);
    let log = scene.shop.log();
    for (number, (content_type, _, expected)) in cases.iter().enumerate() {
        let sent = &log.iter().find(|line| line.request.path == format!("/api/{number}/A")).unwrap().request;
        assert_eq!((sent.header("content-type"), &*sent.body), (Some(*content_type), *expected));
    }
}

#[test]
fn a_reply_is_decoded_as_it_declares() {
    let scene = Scene::new(Setup { source: "list: GET /Items", ..REST });
    let page = |name: &str| format!(r#"[{{"Code": "A", "ModifiedAt": "2031-01-02T08:09:10Z", "Name": "{name}"}}]"#);
    let with_bytes = |name: &[u8]| page("|").split('|').map(str::as_bytes).collect::<Vec<_>>().join(name);
    for (charset, body, name) in [
        ("ISO-8859-1", with_bytes(b"M\xfcller"), "Müller"),
        ("\"windows-1250\"", with_bytes(b"\xa3\xf3d\x9f"), "Łódź"),
        ("Shift_JIS", with_bytes(b"\x95\x5c"), "表"),
        ("utf-16", page("Café").encode_utf16().flat_map(u16::to_be_bytes).collect(), "Café"),
        ("ISO-8859-1", page("Mislabelled é").into_bytes(), "Mislabelled é"),
    ] {
        let headers = vec![("content-type".to_owned(), format!("application/json; charset={charset}"))];
        scene.erp.clear_faults();
        scene.erp.when(is_page).then(Fault::Reply { status: 200, headers, body });
        scene.run_full().exits(0);
        assert_eq!(scene.products.get("A").unwrap()["Name"], name);
    }
}
