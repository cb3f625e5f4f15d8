# Has each kind of place that a configuration can have, and each key at least once. test_schema.py varies it.
version: 1
public_url: https://sync.example.com
connections:
  erp:
    type: odata
    url: https://erp.example.com/${partition}/odata
    partitions: {all: true, url: https://erp.example.com/companies, rows: value, field: Name, except: [demo]}
    auth: {type: basic, username: sync, password: "${secrets.A}"}
    headers: {X-Client: erpsync}
    limits: {concurrency: 4, per_minute: 60, per_day: 900, per_partition: {concurrency: 1, per_minute: 6, per_day: 90}}
    timezone: Europe/Amsterdam
    settle: 10m
    timeout: 60s
    tls: {insecure: true}
    enabled: true
    active_until: 2131-05-06
    webhook:
      scheme: hmac
      secret: ${secrets.A}
      header: X-Signature
      grace: 15m
      events: {list: /events, key: /id, entity: /type, operation: /action, partition: /company}
  shop: {type: rest, url: https://shop.example.com, auth: {type: bearer, token: "${secrets.A}"}, tls: {ca_file: ca.pem}}
  keyed:
    type: rest
    url: https://keyed.example.com
    auth: {type: header, name: X-Key, value: "${secrets.A}"}
    tls: {fingerprint: abababababababababababababababababababababababababababababababab}
  granted:
    type: rest
    url: https://granted.example.com
    auth: {type: oauth2, token_url: https://id.example.com, client_id: a, client_secret: "${secrets.A}", scope: all}
  bus: {type: sqs, url: https://sqs.example.com/123456789012/orders}
  sap:
    type: sap-b1
    url: https://sap.example.com/b1s/v2
    partitions: [ACME]
    username: sync
    password: ${secrets.A}
    webhook: {secret: "${secrets.A}", grace: 15m, check_every: 1h}
  exact:
    type: exact-online
    url: https://exact.example.com
    partitions: {all: true, except: [123]}
    client_id: a
    client_secret: ${secrets.A}
    refresh_token: ${secrets.A}
  bc:
    type: business-central
    url: https://bc.example.com/api/v2.0
    partitions: all
    tenant: contoso.example.com
    client_id: a
    client_secret: ${secrets.A}
  magento:
    type: magento
    url: https://magento.example.com
    consumer_key: a
    consumer_secret: ${secrets.A}
    access_token: ${secrets.A}
    token_secret: ${secrets.A}
  reports: {type: postgres, url: "postgres://sync@db.example.com/reports"}
routes:
  items:
    source:
      connection: erp
      entity: Items
      key: Code
      label: Name
      changed: ModifiedAt
      overlap: 5m
      approach: incremental
      fields: [Name]
      expand: [Prices]
      filter: Active eq true
      ignore: [Viewed]
      max_deletes: 20%
      record_url: https://erp.example.com/items/${key}
      paging: {size: 500}
    map: {sku: "${Code}", name: "${Name}"}
    required: [name]
    released: ${Active}
    skip: ${Hidden}
    priority: 10
    lane: catalog
    keep: {versions: 10, days: 7}
    target:
      connection: shop
      partition: default
      find: GET /products?sku=${payload.sku}
      rows: data
      create: POST /products
      update: PUT /products/${id}
      delete: DELETE /products/${id}
      id: ${response.id}
      create_only: [sku]
      on_delete: delete
      on_unreleased: {set: {status: 2}}
      remember: {url: "${response.url}"}
      read:
        list: GET /products
        get: GET /products/${id}
        rows: data
        paging: {type: page, param: page}
        id: ${id}
        map: {name: "${title}"}
      on_mismatch: repair
    triggers:
      - {event: [changed], entity: Items, keys: "${event.key}", when: "${row.Active}"}
      - {cron: "0 2 * * *", timezone: UTC, run: incremental, approach: copy, spread: 5m}
      - {cron: "0 4 * * 0", run: verify}
    refresh:
      - {route: ledger, keys: "${Account}"}
  items-back:
    source: {connection: shop, key: id, list: GET /products}
    target: {connection: erp, partition: nl, entity: Items, match: Code, on_delete: keep}
    pair: items
    conflicts: target
  ledger:
    source: {connection: sap, entity: JournalEntries, changed: [UpdateDate, UpdateTime]}
    target: {connection: reports, table: ledger, columns: {Amount: "numeric(19,2)"}, partition_column: company}
  orders:
    source: {connection: shop, key: id, next: GET /queue, ack: "DELETE /queue/${key}"}
    triggers:
      - {every: 5m, max_items: 100}
    dispatch:
      - {when: "${paid}", to: products}
      - {otherwise: true, to: [pushed]}
  products:
    map: {sku: "${id}"}
    target:
      connection: magento
      entity: products
      match: sku
      on_delete: keep
      batch: {size: 20, async: true, deadline: 2m}
      store: all
      stores: {en: {name: "${name}"}}
  pushed:
    source: {push: true}
    target: {connection: shop, upsert: "PUT /orders/${id}"}
  by-offset:
    source:
      connection: shop
      key: id
      list: {request: POST /search, query: {sort: id}, headers: {X-View: all}, body: {all: true}, ok: "${response.ok}"}
      get: GET /items/${key}
      rows: data
      paging: {type: offset, param: skip, size_param: limit, size: 50, total: "${response.found}"}
  by-page: {source: {connection: shop, key: id, list: GET /items, paging: {type: page, param: page, start: 0}}}
  by-key: {source: {connection: shop, key: id, list: GET /items, paging: {type: key, param: after}}}
  by-cursor: {source: {connection: shop, key: id, list: GET /items, paging: {type: cursor, param: at, path: next}}}
  by-link: {source: {connection: shop, key: id, list: GET /items, paging: {type: next_link, path: next}}}
