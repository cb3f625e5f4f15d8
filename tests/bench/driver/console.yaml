version: 1
connections:
  erp:
    type: odata
    url: ERP_URL/${partition}/odata/v4
    partitions: [NAMES]
    webhook: {scheme: token, secret: "${secrets.HOOK}"}
  # Nothing is ever sent to these two.
  shop: {type: rest, url: ERP_URL/shop}
  shops:
    type: rest
    url: ERP_URL/shops/${partition}
    partitions: [NAMES]
routes:
  # Nearly all of its entries are in the last partition. They fail, since no row has a price.
  heaped:
    priority: 10
    source: {connection: erp, entity: Heaped, key: Code, label: Name, approach: trickle}
    map: {sku: "${Code}", price: "${Price}"}
    required: [price]
    target: {connection: shop, id: "${partition}-${key}", upsert: "PUT /products/${id}"}
  # Its entries are spread evenly, and each partition has a lane of its own.
  spread:
    priority: 20
    source: {connection: erp, entity: Spread, key: Code, label: Name, approach: trickle}
    map: {sku: "${Code}", name: "${Name}"}
    target: {connection: shops, partition: "${partition}", id: "${key}", upsert: "PUT /products/${id}"}
