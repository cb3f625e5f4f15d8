use super::*;

#[tokio::test]
async fn two_thousand_companies_are_listed_in_pages() {
    let erp = Erp::start().unwrap();
    for number in 0..2000 {
        erp.table(&format!("c{number:04}"), Entity::new("Items").key("Id", Type::Int32));
    }
    erp.odata(|it| it.page_cap = 600);
    for (version, rows, link) in [("v4", "/value", "/@odata.nextLink"), ("v2", "/d/results", "/d/__next")] {
        let (mut next, mut pages) = (Some(format!("{}/odata/{version}/Companies", erp.url())), Vec::new());
        while let Some(url) = next {
            let page = get(url).await.1;
            pages.push(page.pointer(rows).unwrap().as_array().unwrap().len());
            next = page.pointer(link).map(|link| link.as_str().unwrap().to_owned());
        }
        assert_eq!(pages, [600, 600, 600, 200]);
    }
    assert_eq!(get(format!("{}/c1999/rest/Items", erp.url())).await.0, 200);
}

#[tokio::test]
async fn a_removed_company_is_neither_listed_nor_served() {
    let (erp, _) = five_items();
    erp.table("be", Entity::new("Items").key("Id", Type::Int32));
    erp.remove_company("nl");
    let listed = get(format!("{}/rest/Companies", erp.url())).await.1;
    assert_eq!(listed, json!({"data": [{"Code": "be", "Name": "Company be"}]}));
    assert_eq!(get(format!("{}/nl/rest/Items", erp.url())).await.0, 404);
}
