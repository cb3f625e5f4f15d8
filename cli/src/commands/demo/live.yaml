# A trading firm's day. The ERP, the shop and Exact Online are simulated on this machine.
version: 1
public_url: https://sync.example.com

connections:
  erp:
    type: odata
    url: ERP_URL/${partition}/odata/v4
    partitions: [nl]
    webhook: {scheme: token, secret: "${secrets.ERP_HOOK}"}
  branches:
    type: odata
    url: ERP_URL/${partition}/odata/v4
    partitions: {all: true, url: ERP_URL/odata/v4/Companies, field: Code, except: [nl]}
    webhook: {scheme: token, secret: "${secrets.ERP_HOOK}", grace: 5s}
  counter:
    type: rest
    url: ERP_URL/nl/rest/queues
  shop:
    type: rest
    url: SHOP_URL/api
  exact:
    type: exact-online
    url: EXACT_URL
    client_id: ${secrets.EXACT_CLIENT_ID}
    client_secret: ${secrets.EXACT_CLIENT_SECRET}
    partitions: [700001]

routes:
  categories:
    priority: 10
    source: {connection: erp, entity: Categories, key: Code, label: Name}
    map: {name: "${Name}"}
    target: {connection: shop, upsert: "PUT /categories/${id}", delete: "DELETE /categories/${id}"}
    triggers:
      - every: 1m

  products:
    priority: 20
    source:
      connection: erp
      entity: Items
      key: Code
      label: Name
      changed: ModifiedAt
      record_url: ERP_URL/nl/rest/Items/${Code}
    required: [name]
    map:
      name: ${Name}
      price: ${round(Price * 1.21, 2)}
      category: ${link("categories", Category)}
    target: {connection: shop, upsert: "PUT /products/${id}", delete: "DELETE /products/${id}"}
    triggers:
      - event: [created, changed, deleted]
      - &nightly {cron: "0 2 * * *", run: full}

  customers:
    lane: people
    source: {connection: erp, entity: Customers, key: Code, label: Name}
    map: {name: "${Name}", email: "${Email}"}
    target: {connection: shop, upsert: "PUT /customers/${id}", delete: "DELETE /customers/${id}"}
    triggers:
      - every: 5m

  stock:
    source: {connection: branches, entity: Stock, key: Item, changed: ModifiedAt, approach: trickle}
    triggers:
      - every: 1m
      - *nightly

  receipts:
    lane: sales
    source:
      connection: counter
      key: id
      label: customer
      next: GET /receipts/next
      ack: DELETE /receipts/items/${key}
    target: {connection: shop, upsert: "PUT /receipts/${id}"}
    triggers:
      - {every: 1m, run: drain}

  ledger:
    source: {connection: exact, entity: sync/Financial/TransactionLines}
    triggers:
      - every: 15m
      - *nightly
