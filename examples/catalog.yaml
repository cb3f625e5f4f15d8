# A catalog whose records need each other. Each waits for what it links to, whichever route runs first.
version: 1

connections:
  erp:
    type: odata
    url: https://erp.example.com/odata
    auth: {type: bearer, token: "${secrets.ERP_TOKEN}"}
  shop:
    type: rest
    url: https://shop.example.com/api
    auth: {type: bearer, token: "${secrets.SHOP_TOKEN}"}

routes:
  brands:                            # no target: it is only looked up
    source: {connection: erp, entity: Brands, key: Code}

  categories:
    priority: 10
    source: {connection: erp, entity: Categories, key: Code, label: Name}
    map:
      code: ${Code}
      name: ${Name}
      parent_id: ${link("categories", ParentCode)}   # null for the root
    target:                          # the shop assigns ids
      connection: shop
      find: GET /categories?code=${payload.code}
      create: POST /categories
      update: PUT /categories/${id}
      delete: DELETE /categories/${id}
      remember: {url: "${response.url}"}

  products:
    priority: 20
    source:
      connection: erp
      entity: Items
      key: Code
      label: Name
      changed: ModifiedAt
      record_url: https://erp.example.com/items/${Code}
    required: [name]
    map:
      name: ${Name}
      brand: ${lookup("brands", BrandCode).Name}
      category_id: ${link("categories", CategoryCode)}
      category_url: ${link("categories", CategoryCode, "url")}
    target:                          # the record's key is its id
      connection: shop
      upsert: PUT /products/${id}
      delete: DELETE /products/${id}

  variants:
    priority: 30
    source: {connection: erp, entity: Variants, key: Code, changed: ModifiedAt}
    map:
      product_sku: ${link("products", ItemCode)}
      size: ${Size}
      price: ${round(Price * 1.21, 2)}
    target:
      connection: shop
      upsert: PUT /variants/${id}
      delete: DELETE /variants/${id}

  bundles:                           # a parent that needs all of its children
    priority: 40
    source: {connection: erp, entity: Bundles, key: Code, label: Name}
    map:
      name: ${Name}
      children: ${links("variants", pluck(Parts, "VariantCode"))}
    target:
      connection: shop
      upsert: PUT /bundles/${id}
      delete: DELETE /bundles/${id}
