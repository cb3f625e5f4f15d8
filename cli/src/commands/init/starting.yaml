# 1. Put in your own addresses, entity and fields.
# 2. erpsync secret set ERP_TOKEN      (and SHOP_TOKEN)
# 3. erpsync check --connect
# 4. erpsync apply --activate
# 5. erpsync run items
version: 1

connections:
  erp:
    type: odata                      # or rest
    url: https://erp.example.com/odata
    auth: {type: bearer, token: "${secrets.ERP_TOKEN}"}
  shop:
    type: rest
    url: https://shop.example.com/api
    auth: {type: bearer, token: "${secrets.SHOP_TOKEN}"}

routes:
  items:
    source:
      connection: erp
      entity: Items
      key: Code
      changed: ModifiedAt            # without a change timestamp, every run reads everything
    # Leave out `map` and `target` to keep versions only.
    map:
      sku: ${Code}
      name: ${Name}
      price: ${round(Price * 1.21, 2)}
    target:
      connection: shop
      id: ${payload.sku}
      upsert: PUT /products/${id}
      delete: DELETE /products/${id}
