use erpsync_core::connector::Fault;
use erpsync_core::source_time::{Position, TimeFormat};
use serde_json::{Value, json};

use super::odata_service::{NextLinks, Service, metadata};
use super::support::*;

const GUID: &str = "0b5e7a10-4c2d-4f6e-9a31-7d8c9e0f1a2b";
const ALL_LINKS: [NextLinks; 3] = [NextLinks::Never, NextLinks::Skip, NextLinks::Token];

fn setup(server: &Server, source: &str) -> Setup {
    let key = if source.contains("key:") { "" } else { "key: id," };
    Setup::new("odata", &server.url, "timezone: Europe/Amsterdam", &format!("entity: Items, {key} {source}"), "")
}

fn last_filter(server: &Server) -> String {
    server.seen().last().unwrap().param("$filter").unwrap()
}

async fn empty_service(metadata: String) -> Server {
    Server::start(move |seen| reply(200, if seen.uri.path() == "/$metadata" { &metadata } else { r#"{"value":[]}"# }))
        .await
}

#[tokio::test]
async fn key_paging_gives_each_row_once_whatever_the_page_sizes() {
    let texts = ["b", "A", HOSTILE_KEY, "C", "d", "10", "9", "Z"];
    for links in ALL_LINKS {
        for (total, cap, size) in
            [(0, 9, 3), (1, 9, 3), (2, 9, 3), (6, 9, 3), (8, 2, 5), (8, 2, 50), (8, 1, 3), (3, 9, 1)]
        {
            for service in [Service::of((0..total).rev()), Service::of(texts[..total].to_vec())] {
                let service = Service { cap: Some(cap), links, ..service };
                let server = service.clone().start().await;
                let read = setup(&server, &format!("paging: {{size: {size}}}")).read().await.unwrap();
                assert!(
                    read.rows.len() == total && service.rows.iter().all(|row| read.rows.contains(row)),
                    "{service:?}"
                );
                assert!(links == NextLinks::Token || !read.may_skip, "{service:?}");
                assert!(server.seen().iter().all(|seen| seen.param("$skip").is_none()));
            }
        }
    }
}

#[tokio::test]
async fn a_service_that_ignores_or_refuses_options_is_still_read_whole() {
    let shortcomings: [(&[&str], &[&str]); 9] = [
        (&["$orderby"], &[]),
        (&["$filter"], &[]),
        (&["$top"], &[]),
        (&["$filter", "$orderby"], &[]),
        (&["$filter", "$orderby", "$skip"], &[]),
        (&["$filter", "$orderby", "$skip", "$top"], &[]),
        (&[], &["$filter"]),
        (&[], &["$orderby"]),
        (&[], &["$filter", "$skip="]),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (ignores, refuses) in shortcomings {
        let skips = !ignores.contains(&"$skip") && !refuses.contains(&"$skip=");
        for round in 0..24 {
            let mut ids: Vec<_> = (0..random.u8(1..12)).collect();
            random.shuffle(&mut ids);
            let service =
                if round % 2 == 0 { Service::of(ids) } else { Service::of(ids.iter().map(|id| format!("k{id}"))) };
            let links = if skips { ALL_LINKS[round % 3] } else { NextLinks::Token };
            let service =
                Service { cap: [None, Some(1), Some(2)][random.usize(..3)], links, ignores, refuses, ..service };
            let read = setup(&service.clone().start().await, "paging: {size: 3}").read().await;
            let read = read.unwrap_or_else(|error| panic!("{error}: {service:?}"));
            assert!(service.rows.iter().all(|row| read.rows.contains(row)), "{service:?} gave {:?}", read.ids());
        }
    }
}

#[tokio::test]
async fn unordered_text_keys_that_look_ordered_do_not_end_the_read_early() {
    let server = Service { ignores: &["$orderby"], ..Service::of(["m", "z", "a", "b"]) }.start().await;
    let read = setup(&server, "paging: {size: 2}").read().await.unwrap();
    assert!(read.has("a") && read.has("b") && read.may_skip);
}

#[tokio::test]
async fn deletes_during_a_read_by_key_lose_nothing() {
    let mut service = Service { cap: Some(3), links: NextLinks::Skip, ..Service::of(0..30) };
    let server = Server::start(move |seen| {
        if seen.index > 1 {
            service.rows.remove(0);
        }
        service.answer(seen)
    })
    .await;
    let read = setup(&server, "").read().await.unwrap();
    assert_eq!((read.ids(), read.may_skip), ((0..30).map(Value::from).collect(), false));
}

#[tokio::test]
async fn two_rows_with_one_key_meet_on_a_page() {
    let source = setup(&Service::of([1, 2, 2, 3]).start().await, "paging: {size: 2}").source().await;
    let first = source.read_page(None, None).await.unwrap();
    assert_eq!(source.read_page(None, first.next.as_ref()).await.unwrap().rows, [r#"{"id":2}"#; 2]);
}

#[tokio::test]
async fn composite_keys_page_within_the_scope() {
    let rows = (0..12).map(|n| json!({"order": n / 3, "line": format!("{}|", n % 3), "open": n % 4})).collect();
    let server = Service { rows, ..Service::default() }.start().await;
    let setup = setup(&server, "key: [order, line], paging: {size: 2}, filter: open eq 0 or open eq 1");
    assert_eq!(setup.read().await.unwrap().rows.len(), 6);
    let filter = "(open eq 0 or open eq 1) and (order gt 0 or (order eq 0 and line ge '1|'))";
    assert_eq!(server.seen()[2].param("$filter").unwrap(), filter);
    let found = setup.read_keys(&[r"0|1\|", r"0|2\|"]).await.unwrap();
    assert_eq!((found[0].is_some(), found[1].is_some()), (true, false));
}

#[tokio::test]
async fn links_are_followed_as_written_in_every_envelope() {
    let envelopes: [fn(Value, Option<String>) -> Value; 4] = [
        |rows, link| json!({"value": rows, "@odata.nextLink": link}),
        |rows, link| json!({"value": rows, "odata.nextLink": link}),
        |rows, link| json!({"d": {"results": rows, "__next": link}}),
        |rows, link| if link.is_some() { json!({"d": {"results": rows, "__next": link}}) } else { json!({"d": rows}) },
    ];
    for (envelope, absolute) in envelopes.into_iter().zip([false, true, true, false]) {
        let server = Server::start(move |seen| {
            let root = if absolute { format!("http://{}/odata/", seen.header("host")) } else { String::new() };
            match seen.param("$skiptoken") {
                None => {
                    reply(200, envelope(json!([{"id": "a b"}]), Some(format!("{root}Items?$skiptoken=%27a%20b%27"))))
                }
                Some(_) => reply(200, envelope(json!([{"id": "c"}]), None)),
            }
        })
        .await;
        let setup = Setup::new("odata", &format!("{}/odata", server.url), "", "entity: Items, key: id", "");
        let read = setup.read().await.unwrap();
        assert_eq!((read.ids(), read.may_skip), (vec![json!("a b"), json!("c")], false));
        let last = server.seen().pop().unwrap();
        assert_eq!(
            (&*last.uri.to_string(), last.header("accept")),
            ("/odata/Items?$skiptoken=%27a%20b%27", "application/json")
        );
    }
}

#[tokio::test]
async fn links_that_loop_are_refused() {
    for (length, with_rows) in [(1, true), (2, true), (9, true), (3, false)] {
        let server = Server::start(move |seen| {
            let at = seen.param("$skiptoken").map_or(0, |token| token.len());
            let rows = if with_rows { json!([{"id": at}]) } else { json!([]) };
            reply(
                200,
                json!({"value": rows, "@odata.nextLink": format!("Items?$skiptoken={}", "x".repeat(at % length + 1))}),
            )
        })
        .await;
        assert_fails(setup(&server, "").read().await, Fault::Malformed, "loops");
    }
}

#[tokio::test]
async fn key_literals_follow_the_metadata() {
    for (version, edm_type, key, literal) in [
        ("1.0", "Edm.Guid", GUID, format!("guid'{GUID}'")),
        ("4.0", "self.Ref", GUID, GUID.into()),
        ("4.0", "Edm.String", GUID, format!("'{GUID}'")),
        ("1.0", "Edm.Int64", "9007199254740993", "9007199254740993L".into()),
        ("4.0", "Edm.Int64", "12", "12".into()),
        ("1.0", "Edm.Decimal", "1.5", "1.5M".into()),
        ("1.0", "Edm.DateTime", "/Date(1751380200000)/", "datetime'2025-07-01T14:30:00'".into()),
        ("4.0", "Edm.Date", "2031-05-06", "2031-05-06".into()),
        ("4.0", "self.Colour", "Red", "Erp.Model.Colour'Red'".into()),
        ("4.0", "Edm.String", HOSTILE_KEY, "'O''B/1 #2+ä%'".into()),
        ("4.0", "Edm.Int32", "1 or true", "'1 or true'".into()),
    ] {
        let server = empty_service(metadata(version, edm_type, "")).await;
        assert_eq!(setup(&server, "").read_keys(&[key]).await.unwrap(), [None]);
        assert_eq!(last_filter(&server), format!("id eq {literal}"));
    }
}

#[tokio::test]
async fn changes_are_asked_for_in_the_timestamps_type() {
    for (version, stamp, form, filter) in [
        ("4.0", r#"Type="Edm.DateTimeOffset""#, TimeFormat::Zoned, "(at ge 2031-05-06T12:00:00Z or at eq null)"),
        ("4.0", r#"Type="Edm.DateTimeOffset" Nullable="false""#, TimeFormat::Local, "at ge 2031-05-06T12:00:00Z"),
        ("4.0", r#"Type="Edm.Date" Nullable="false""#, TimeFormat::Date, "at ge 2031-05-06"),
        ("1.0", r#"Type="Edm.DateTime" Nullable="false""#, TimeFormat::Local, "at ge datetime'2031-05-06T14:00:00'"),
        (
            "1.0",
            r#"Type="Edm.DateTimeOffset" Nullable="false""#,
            TimeFormat::Zoned,
            "at ge datetimeoffset'2031-05-06T12:00:00Z'",
        ),
    ] {
        let server = empty_service(metadata(version, "Edm.Int32", stamp)).await;
        let setup = setup(&server, "changed: at");
        for _ in 0..2 {
            setup.read_since(Some(&Position::Time { at: setup.after(0), form })).await.unwrap();
        }
        assert_eq!((&*last_filter(&server), server.seen().len()), (filter, 3), "metadata is fetched once");
    }
}

#[tokio::test]
async fn without_metadata_the_envelope_and_a_row_give_the_literals() {
    let server = Server::start(|seen| {
        reply(200, json!({"d": Vec::from_iter(seen.param("$filter").is_none().then(|| json!({"id": GUID})))}))
    })
    .await;
    let setup = setup(&server, "changed: at");
    setup.read_keys(&[GUID]).await.unwrap();
    assert_eq!(last_filter(&server), format!("id eq guid'{GUID}'"));
    setup.read_since(Some(&Position::Time { at: setup.after(0), form: TimeFormat::Local })).await.unwrap();
    assert_eq!(last_filter(&server), "(at ge datetime'2031-05-06T14:00:00' or at eq null)");
}

#[tokio::test]
async fn an_outage_of_the_metadata_is_an_error_and_is_not_remembered() {
    let server = Server::start(|seen| reply(if seen.index < 4 { 503 } else { 200 }, r#"{"value":[]}"#)).await;
    let setup = setup(&server, "");
    assert_fails(setup.read().await, Fault::Unreachable, "$metadata");
    setup.read().await.unwrap();
    assert_eq!(server.seen()[4].uri.path(), "/$metadata");
}

#[tokio::test]
async fn rows_without_a_timestamp_count_as_changed_unless_the_service_refuses_that() {
    for (refuses, ids) in [(&[][..], &[2, 3, 4][..]), (&["null"], &[3, 4])] {
        let rows =
            vec![json!({"id": 1, "at": 1}), json!({"id": 2}), json!({"id": 3, "at": 5}), json!({"id": 4, "at": 6})];
        let setup =
            setup(&Service { rows, refuses, ..Service::default() }.start().await, "changed: at, paging: {size: 2}");
        let read = setup.read_since(Some(&Position::Counter(5))).await.unwrap();
        assert!(read.ids() == ids && !read.may_skip);
    }
}

#[tokio::test]
async fn a_refused_scope_is_reported() {
    let server = Service { refuses: &["Typo"], ..Service::of([1]) }.start().await;
    assert_fails(setup(&server, "filter: Typo eq 1").read().await, Fault::Refused, "Not supported");
}

#[tokio::test]
async fn select_holds_key_timestamp_and_in_v2_what_is_expanded() {
    for (version, select) in [("4.0", "name,id,at"), ("1.0", "name,id,at,Lines")] {
        let server = empty_service(metadata(version, "Edm.Int32", "")).await;
        setup(&server, "fields: [name], expand: [Lines], changed: at").read().await.unwrap();
        let seen = &server.seen()[1];
        assert_eq!([seen.param("$select").unwrap(), seen.param("$expand").unwrap()], [select, "Lines"]);
    }
}

#[tokio::test]
async fn an_expanded_collection_that_is_cut_short_is_refused() {
    for row in [
        json!({"id": 1, "Lines": [], "Lines@odata.nextLink": "x"}),
        json!({"id": 1, "Lines": {"results": [], "__next": "x"}}),
    ] {
        let setup = setup(&Service { rows: vec![row], ..Service::default() }.start().await, "expand: [Lines]");
        assert_fails(setup.read().await, Fault::Malformed, "`Lines` short");
        assert_fails(setup.read_keys(&["1"]).await, Fault::Malformed, "`Lines` short");
    }
}

#[tokio::test]
async fn reading_by_key_finds_what_is_there_on_any_service() {
    let ids: Vec<_> = (0..40).map(|n| format!("{n}-{}", "ä".repeat(12))).collect();
    let plain = Service::of(ids[..30].to_vec());
    for service in [
        plain.clone(),
        Service { cap: Some(2), ..plain.clone() },
        Service { cap: Some(2), links: NextLinks::Token, ..plain.clone() },
        Service { refuses: &[" or "], ..plain.clone() },
        Service { refuses: &["$filter"], ..plain.clone() },
        Service { cap: Some(7), ignores: &["$filter"], ..plain.clone() },
    ] {
        let server = service.start().await;
        let found =
            setup(&server, "").read_keys(&ids.iter().rev().map(String::as_str).collect::<Vec<_>>()).await.unwrap();
        assert_eq!(found, (0..40).rev().map(|n| plain.rows.get(n).map(Value::to_string)).collect::<Vec<_>>());
        assert!(server.seen().iter().all(|seen| seen.uri.to_string().len() < 2_048));
    }
}

#[tokio::test]
async fn a_key_in_another_case_gives_the_row_under_its_own_key_and_a_doubled_one_is_refused() {
    let setup = setup(&Service::of(["ABC", "x", "x"]).start().await, "");
    let found = setup.read_keys(&["abc"]).await.unwrap();
    assert!(found[0].is_some() && found == setup.read_keys(&["ABC"]).await.unwrap());
    assert_fails(setup.read_keys(&["x"]).await, Fault::Malformed, "two rows have the key `x`");
}

#[tokio::test]
async fn a_read_by_key_whose_empty_pages_never_end_is_an_error() {
    let server = Server::start(|seen| {
        reply(200, format!(r#"{{"value": [], "@odata.nextLink": "?$skiptoken=x{}"}}"#, seen.index))
    })
    .await;
    assert_fails(setup(&server, "").read_keys(&["x"]).await, Fault::Malformed, "does not end");
}

#[tokio::test]
async fn field_types_follow_the_metadata_and_what_the_route_selects() {
    let document = r#"<edmx:Edmx Version="4.0"><edmx:DataServices><Schema Namespace="N" Alias="self">
        <EntityType Name="Item" BaseType="self.Base">
          <Property Name="weight" Type="Edm.Double"/><Property Name="price" Type="Edm.Decimal"/>
          <Property Name="day" Type="Edm.Date"/><Property Name="local" Type="Edm.DateTime"/>
          <Property Name="at" Type="Edm.DateTimeOffset"/><Property Name="colour" Type="self.Colour"/>
          <Property Name="ref" Type="N.Ref"/><Property Name="address" Type="N.Address"/>
          <Property Name="tags" Type="Collection(Edm.String)"/><Property Name="photo" Type="Edm.Stream"/>
          <Property Name="foreign" Type="Other.Type"/><NavigationProperty Name="lines" Type="Collection(N.Base)"/>
        </EntityType>
        <EntityType Name="Base"><Property Name="id" Type="Edm.Int64"/></EntityType>
        <ComplexType Name="Address"><Property Name="city" Type="Edm.String"/></ComplexType>
        <EnumType Name="Colour"/><TypeDefinition Name="Ref" UnderlyingType="Edm.Guid"/>
        <EntityContainer><EntitySet Name="Items" EntityType="N.Item"/></EntityContainer>
        </Schema></edmx:DataServices></edmx:Edmx>"#;
    let server = empty_service(document.to_owned()).await;
    let all = "id integer, weight float, price decimal, day date, local date and time, at timestamp, colour text, \
               ref UUID, address JSON, tags JSON";
    let some = "id integer, at timestamp, address JSON, lines JSON";
    for (source, expected) in [("", all), ("fields: [address/city], changed: at, expand: ['lines($top=1)']", some)] {
        let types = setup(&server, source).source().await.field_types(jiff::Timestamp::MIN).await.unwrap();
        assert_eq!(Vec::from_iter(types.iter().map(|(name, kind)| format!("{name} {kind}"))).join(", "), expected);
    }
}
