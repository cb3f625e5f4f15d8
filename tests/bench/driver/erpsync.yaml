version: 1
connections:
  odata: {type: odata, url: ERP_URL/nl/odata/v4}
  rest: {type: rest, url: ERP_URL/nl/rest}
routes:
  ordered:
    source: {connection: odata, entity: Items, key: "No", changed: ModifiedAt, paging: {size: PAGE_SIZE}}
  random:
    source:
      connection: rest
      list: {request: GET /Items, query: {since: "${since}"}}
      rows: data
      paging: {type: next_link, path: next}
      key: Id
      changed: ModifiedAt
  listed:
    source:
      connection: rest
      list: {request: GET /Items, query: {since: "${since}"}}
      rows: data
      paging: {type: next_link, path: next}
      key: "No"
      changed: ModifiedAt
