//! OData's counts and next links.

use serde_json::json;

use super::{Api, ok, reply};

/// Returns ten rows at a time at `/odata/Items`, with links that begin with `inner`. Broken, its links end at 50 rows.
fn service(inner: &'static str, is_v2: bool) -> Api {
    let api = Api::start(54, move |state, asked| {
        if asked.path != "/odata/Items" {
            return reply(404, &json!({}));
        }
        let from = asked.query.get("$skiptoken").and_then(|token| token[1..].parse().ok()).unwrap_or(0);
        let most = if state.is_broken { 50 } else { 54 };
        let (rows, link) =
            (state.slice(from, 10), (from + 10 < most).then(|| format!("{inner}?$skiptoken=t{}", from + 10)));
        ok(&match is_v2 {
            true => json!({"d": {"results": rows, "__count": "54", "__next": link}}),
            false => json!({"value": rows, "@odata.count": 54, "@odata.nextLink": link}),
        })
    });
    api.configure(&format!("type: odata, url: '{}/odata'", api.url), "entity: Items");
    api
}

#[test]
fn links_that_end_before_the_count_delete_nothing() {
    for is_v2 in [false, true] {
        let api = service("Items", is_v2);
        api.assert_reads_all();
        api.state().is_broken = true;
        api.run_full().exits(1).tells(&["count` is 54, but 50 rows came", "`paging"]);
        assert_eq!(api.kept(), 54);
    }
}

#[test]
fn links_that_name_an_inner_host_are_followed_on_the_connections_own() {
    for (inner, is_v2) in [("https://erp.invalid:7048/odata/Items", false), ("http://erp.invalid/sap/opu/Items", true)]
    {
        service(inner, is_v2).assert_reads_all();
    }
}
