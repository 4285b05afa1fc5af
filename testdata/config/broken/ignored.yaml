name: shop
groups:
  orders:
    stream: ORDERS
    handler: drop
    max_age: 1h
    on_error:
      - {when: throttled, action: retry, retry: {max_attempts: 2}, then: discard}
      - {when: [expired, unrouted], action: retry, then: discard}
      - {when: crash, action: retry}
