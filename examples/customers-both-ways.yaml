# Keeps the parties of a Tryton ERP and the customers of a shop equal, wherever they are edited.
# Each route writes what the other reads, so they form a pair.
version: 1

connections:
  tryton:
    type: rest
    url: https://tryton.example.com/erp/rest       # `erp` is the database
    auth: {type: bearer, token: "${secrets.TRYTON_TOKEN}"}
    headers:
      X-Tryton-Context: "${base64url(json({company: 1}))}"   # a party has a language for each company
  shop:
    type: rest
    url: https://shop.example.com/api
    auth: {type: bearer, token: "${secrets.SHOP_TOKEN}"}

routes:
  to_shop:
    source:
      connection: tryton
      key: id
      label: name
      list:
        request: GET /model/party.party
        query:
          f: &fields [code, name, email, lang]
          o: ${base64url(json([["id", "ASC"]]))}
      paging: {type: offset, param: p, size_param: s, size: 50}
      get:
        request: GET /model/party.party
        query:
          f: *fields
          d: ${base64url(json([["id", "=", number(key)]]))}
    map:
      number: ${code}                              # Tryton gives each new party one
      display_name: ${name}
      contact:
        mail: ${email}
        language: ${lang}
    target:
      connection: shop
      find: GET /customers?number=${payload.number}
      create: POST /customers
      update: PUT /customers/${id}
      delete: DELETE /customers/${id}

  to_tryton:
    source:
      connection: shop
      key: id
      label: display_name
      list: GET /customers
      get: GET /customers/${key}
    map:
      name: ${display_name}
      email: ${contact.mail}
      lang: ${contact.language}
    target:
      connection: tryton
      find: GET /model/party.party?d=${base64url(json([["contact_mechanisms.value", "=", payload.email]]))}
      create: POST /model/party.party
      update: PUT /model/party.party/${id}
      delete: DELETE /model/party.party/${id}
      create_only: email                           # Tryton refuses to change it through the party
