# Keeps versions of three OData entities, and sends them nowhere. Read them with `erpsync rows ROUTE`.
version: 1

connections:
  erp:
    type: odata
    url: https://erp.example.com/odata

routes:
  products:
    source:
      connection: erp
      entity: Products
      key: Code
      changed: ModifiedAt
      paging: {size: 10}                           # leave this out for 5,000
  customers:
    source:
      connection: erp
      entity: Customers
      key: Id
      fields: [Name]                               # no `changed`, so each run reads everything
  order-lines:
    source:
      connection: erp
      entity: OrderLines
      key: [OrderNo, LineNo]
      changed: ModifiedAt
      paging: {size: 5}
