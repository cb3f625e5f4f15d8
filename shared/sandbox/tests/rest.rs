use erpsync_sandbox::RestPaging;

use super::*;

#[tokio::test]
async fn each_paging_style_reaches_the_second_page() {
    let (erp, _) = five_items();
    let first = format!("{}/nl/rest/Items?limit=2", erp.url());
    use RestPaging::*;
    for paging in [Offset, Page, AfterKey, Cursor, NextLink, LinkHeader] {
        erp.rest(|it| it.paging = paging);
        let reply = reqwest::get(&first).await.unwrap();
        let link = reply.headers().get("link").map(|link| link.to_str().unwrap().to_owned());
        let page: Value = reply.json().await.unwrap();
        let second = match paging {
            Offset => format!("{first}&offset=2"),
            Page => format!("{first}&page=2"),
            AfterKey => format!("{first}&after=2"),
            Cursor => format!("{first}&cursor={}", page["next_cursor"].as_str().unwrap()),
            NextLink => page["next"].as_str().unwrap().to_owned(),
            LinkHeader => link.unwrap().split(['<', '>']).nth(3).unwrap().to_owned(),
        };
        assert_eq!(ids(&get(second).await.1["data"]), [3, 4], "{paging:?}");
    }
}

#[tokio::test]
async fn a_list_can_go_by_timestamp_repeat_its_end_and_hold_bad_keys() {
    let (erp, items) = five_items();
    let url = format!("{}/nl/rest/Items", erp.url());
    erp.rest(|it| (it.wrapper, it.repeat_last_page) = (None, true));
    erp.clock().advance(std::time::Duration::from_secs(1));
    items.edit(1, json!({"Name": "new"}));
    items.delete(3);
    assert_eq!(ids(&get(format!("{url}?order=stamp")).await.1), [2, 4, 5, 1]);
    assert_eq!(ids(&get(format!("{url}?limit=2&offset=40")).await.1), [4, 5]);
    assert_eq!(get(format!("{url}/1")).await.1["Name"], "new");
    assert_eq!(get(format!("{url}/3")).await.0, 404);

    items.append(json!({"Id": 5}));
    assert_eq!(ids(&get(&url).await.1), [1, 2, 4, 5, 5]);
    items.append(json!({"Name": "no key"}));
    assert_eq!(get(&url).await.1[0]["Name"], "no key");
}
