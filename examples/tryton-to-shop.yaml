# Keeps a shop's products in step with those of a Tryton ERP.
version: 1

connections:
  tryton:
    type: rest
    url: https://tryton.example.com/erp/rest       # `erp` is the database
    auth: {type: bearer, token: "${secrets.TRYTON_TOKEN}"}
    headers:
      X-Tryton-Context: "${base64url(json({company: 1}))}"   # prices belong to a company
  shop:
    type: rest
    url: https://shop.example.com/api
    auth: {type: bearer, token: "${secrets.SHOP_TOKEN}"}

routes:
  products:
    source:
      connection: tryton
      key: id
      label: code
      # `write_date` is null until the first edit. Both are in UTC.
      changed: ${datetime(write_date ?? create_date)}
      list:
        request: GET /model/product.template
        query:
          f: &fields [code, name, list_price, create_date, write_date]
          o: ${base64url(json([["id", "ASC"]]))}
          # Null, and so left out, when everything is read.
          d: >-
            ${if since != null {
              base64url(json(["OR", ["write_date", ">=", since + "Z"], ["create_date", ">=", since + "Z"]]))
            }}
      paging: {type: offset, param: p, size_param: s, size: 50}
      # A search, because a deactivated product still answers at /model/product.template/ID
      # and would never count as deleted.
      get:
        request: GET /model/product.template
        query:
          f: *fields
          d: ${base64url(json([["id", "=", number(key)]]))}
    map:
      sku: ${code}
      name: ${name}
      price: ${number(list_price.decimal)}
      price_with_tax: ${round(list_price.decimal * 1.21, 2)}
    target:
      connection: shop
      id: ${key}                                   # a product's code is optional and can change
      upsert: PUT /products/${id}
      delete: DELETE /products/${id}
