version: 1
connections:
  erp:
    type: odata
    url: ERP_URL/${partition}/odata/v4
    partitions: [COMPANIES]
    webhook: {scheme: token, secret: "${secrets.HOOK}"}
routes:
  items:
    source: {connection: erp, entity: Items, key: Code, changed: At, approach: trickle}
