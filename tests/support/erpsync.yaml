version: 1
connections:
  erp:
    type: rest
    url: SYSTEMS_URL/erp/${partition}
    partitions: [nl, be]
    webhook: {scheme: token, secret: "${secrets.ERP_HOOK}"}
  shop:
    type: rest
    url: SYSTEMS_URL/shop
routes:
  items:
    source:
      connection: erp
      list: GET /items
      get: GET /items/${key}
      key: Code
      label: Name
      record_url: SYSTEMS_URL/erp/${partition}/items/${key}
    map:
      sku: ${Code}
      name: ${Name}
    target:
      connection: shop
      id: ${payload.sku}
      upsert: PUT /products/${id}
      delete: DELETE /products/${id}
      read: {list: GET /products}
