use erpsync_sandbox::{Entity, Erp, Type};
use serde_json::{Value, json};

use super::Run;
use super::server::Server;
use crate::support::Project;

#[tokio::test]
async fn an_odata_service_takes_writes_one_by_one_and_in_batches() {
    for batch in ["", "batch: {size: 10}"] {
        let (erp, books) = (Erp::start().unwrap(), Server::start("fe-mockserver"));
        let lines = erp.table("nl", Entity::new("Lines").key("No", Type::Int32));
        lines.fill(12, |number| json!({"No": number, "Order": "SO-9", "Count": 1}));
        // The service has this one already.
        lines.put(json!({"No": 10, "Order": "SO-2", "Count": 77}));
        let project = Project::with(&format!(
            "version: 1
connections:
  erp: {{type: odata, url: '{}/nl/odata/v4'}}
  books: {{type: odata, url: '{}'}}
routes:
  lines:
    source: {{connection: erp, entity: Lines, key: 'No'}}
    map: {{OrderNo: '${{Order}}', LineNo: '${{No}}', Quantity: '${{Count}}'}}
    target: {{connection: books, entity: OrderLines, match: [OrderNo, LineNo], on_delete: delete, {batch}}}
",
            erp.url(),
            books.url()
        ));
        let before = held(&books, "").await.len();
        let (run, requests) = books.during(|| Run::full(&project));
        assert_eq!(run.counts(), [12, 0, 0, 12]);
        assert_eq!(requests.iter().any(|request| request.url.path().ends_with("$batch")), !batch.is_empty());
        assert_eq!(held(&books, "").await.len(), before + 11);
        assert_eq!(held(&books, "?$filter=Quantity eq 77").await[0]["OrderNo"], "SO-2");

        (0..3).for_each(|number| lines.edit(number, json!({"Count": 55})));
        (3..5).for_each(|number| lines.delete(number));
        assert_eq!(Run::full(&project).counts(), [0, 3, 2, 5]);
        assert_eq!(held(&books, "").await.len(), before + 9);
        assert_eq!(held(&books, "?$filter=Quantity eq 55").await.len(), 3);
    }
}

async fn held(books: &Server, query: &str) -> Vec<Value> {
    serde_json::from_value(books.get(&format!("OrderLines{query}")).await["value"].take()).expect("a list of rows")
}
