name: shop
name: store
shutdown_timout: 5s
nats: {user: weir, password:hunter22}
circuit_breakers:
  payments: {threshold: 3}
groups:
  orders:
    stram: ORDERS
    Handler: drop
    url: http://127.0.0.1:9000
    retry: {attempts: 3, bogus: 1}
    rate_limit: {token_bucket: {burst: 5}}
  refunds:
    stream: ORDERS
    handler: drop
    options: {level: info}
    <<: 5
  refunds: {}
