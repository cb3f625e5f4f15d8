# Keeps the parties and products of a Tryton ERP in step with an OData service.
version: 1

connections:
  erp:
    type: odata
    url: https://erp.example.com/odata
  tryton:
    type: rest
    url: https://tryton.example.com/erp/rest       # `erp` is the database
    auth: {type: bearer, token: "${secrets.TRYTON_TOKEN}"}
    headers:
      # Prices belong to a company. Without `active_test`, a deactivated record would not be found.
      X-Tryton-Context: "${base64url(json({company: 1, active_test: false}))}"

routes:
  customers:
    source: {connection: erp, entity: Customers, key: Id, label: Name, changed: ModifiedAt}
    map:
      code: ${Id}
      name: ${Name}
    target:
      connection: tryton
      find: GET /model/party.party?d=${base64url(json([["code", "=", payload.code]]))}
      create: POST /model/party.party
      update: PUT /model/party.party/${id}
      delete: DELETE /model/party.party/${id}
      create_only: code                            # Tryton refuses an update that holds it
      read:                                        # for `erpsync verify`
        list: GET /model/party.party?f=name&o=${base64url(json([["id", "ASC"]]))}
        paging: {type: offset, param: p, size: 500, size_param: s}
        get: GET /model/party.party/${id}?f=name

  products:
    source:
      connection: erp
      entity: Products
      key: Code
      changed: ModifiedAt
      filter: Released eq true
    map:
      code: ${Code}
      name: ${Name}
      list_price: ${text(Price)}                   # Tryton would read a JSON number as a float
      default_uom: 1                               # Unit
    target:
      connection: tryton
      find: GET /model/product.template?d=${base64url(json([["code", "=", payload.code]]))}
      create: POST /model/product.template
      update: PUT /model/product.template/${id}
      delete: DELETE /model/product.template/${id}
      create_only: default_uom                     # Tryton's users may choose another
      read:
        list: GET /model/product.template?f=code&f=name&f=list_price&o=${base64url(json([["id", "ASC"]]))}
        paging: {type: offset, param: p, size: 500, size_param: s}
        get: GET /model/product.template/${id}?f=code&f=name&f=list_price
        map:
          list_price: ${list_price.decimal}        # Tryton shows a decimal as an object
