version: 1
connections:
  erp: {type: rest, url: SERVER_URL/nl/rest}
  shop: {type: rest, url: SERVER_URL/shop, limits: {concurrency: 16}}
  reports: {type: postgres, url: "${secrets.URL}"}
routes:
  shop:
    source: {connection: erp, list: GET /Items, rows: data, paging: {type: next_link, path: next}, key: "No"}
    target:
      connection: shop
      id: ${payload.Id}
      upsert: PUT /Items/${id}
      read:
        list: GET /Items
        rows: data
        paging: {type: next_link, path: next}
        get: GET /Items/${key}
  table:
    source: {connection: erp, list: GET /Items, rows: data, paging: {type: next_link, path: next}, key: "No"}
    target: {connection: reports, table: items}
  read:
    source: {connection: erp, list: GET /Items, rows: data, paging: {type: next_link, path: next}, key: "No"}
