name: my shop
storage:
  state: {bucket: a.b}
  dead_letters: {stream: DEAD}
streams:
  OR.DERS: {subjects: [orders.>, "*.placed"]}
circuit_breakers:
  payments: {trip_on: [timout, http_600, outage]}
  "a:b": {}
rate_limits:
  api: {token_bucket: {}}
  a/b: {token_bucket: {}}
groups:
  orders.eu:
    stream: ORDERS EU
    subjects: [orders..placed, "orders.>.eu", orders*, orders.*, orders.placed]
    handler: invoce
    middleware: [audti]
    circuit_breaker: payment
    rate_limit: [api, apis, api]
  "tab\there":
    stream: DEAD
    handler: mailer
    order_by: header:Job Type
