version: 1
connections:
  erp:
    type: odata
    url: ERP_URL/${partition}/odata/v4
    partitions: [nl]
  shop:
    type: rest
    url: SHOP_URL/api
routes:
  items:
    source: {connection: erp, entity: Items, key: Code, changed: ModifiedAt}
    map:
      sku: ${Code}
      name: ${Name}
      price: ${round(Price * 1.21, 2)}
    target:
      connection: shop
      upsert: PUT /products/${id}
      delete: DELETE /products/${id}
