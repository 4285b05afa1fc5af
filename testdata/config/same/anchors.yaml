x-small: &small {concurrency: 1, adopt: false}
x-common: &common
  stream: ORDERS
  concurrency: 1000
  circuit_breaker: &breaker {failure_threshold: 3}
name: shop
groups:
  refunds:
    <<: *common
    handler: drop
  orders:
    adopt: true
    <<: [*common, *small]
    subjects: [orders.placed]
    handler: invoice
    options: {ledger: "Zürich/🧾", timeout: 90s}
    circuit_breaker: *breaker
