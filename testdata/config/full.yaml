name: shop
nats:
  url: [nats://10.0.0.1:4222, "tls://10.0.0.2:4222"]
  user: weir
  password: ${WEIR_TEST_PASSWORD:-hunter22}
  tls: {ca: certs/ca.pem, cert: certs/weir.pem, key: certs/weir.key}
  domain: hub
  inbox_prefix: _INBOX_weir
admin:
  listen: 0.0.0.0:8443
  tls: {cert: certs/admin.pem, key: certs/admin.key}
  tokens:
    - {name: oncall, role: operator, token: t0ps3cret}
log: {level: debug, format: json}
shutdown_timeout: 1m
storage:
  create: false
  state: {bucket: state, max_bytes: 1GiB, replicas: 3}
  dead_letters: {stream: DEAD, max_bytes: 10GB, max_age: 720h, replicas: 3}
streams:
  ORDERS: {subjects: [orders.>], retention: interest, storage: memory, replicas: 3, max_age: 24h, max_bytes: 1048576}

circuit_breakers:
  payments:
    failure_threshold: 7
    sampling_window: 2m
    pause_duration: 10s
    max_pause_duration: 10m
    half_open_probes: 2
    failure_rate: 0.5
    delay: 3s
    ramp_up: 20s
    trip_on: [timeout, network, http_5xx]
    trip_immediately_on: [http_401]
    scope: process
    key_by: header:Job-Type
    overrides:
      Eu.Refund: {failure_threshold: 2}

rate_limits:
  payments:
    token_bucket: {permits_per_second: 2.5}
    key_by: subject:2
    overrides:
      BigTenant: {fixed_window: {permits: 1000, window: 1m}}

groups:
  orders:
    stream: ORDERS
    subjects: [orders.placed, orders.refund.*]
    handler: invoice
    options:
      ledger: Zürich
      headers: {X-Api.Version: "2", x-api.version: "3"}
    routes:
      - {subject: orders.refund.*, header: {Region: eu}, handler: drop}
    middleware: [audit, {name: audit, options: {sample: 0.5}}]
    concurrency: 8
    timeout: 5s
    ack_wait: 10s
    max_ack_pending: 5000
    start_at: 2026-01-31T10:00:00+01:00
    ack: cumulative
    circuit_breaker: payments
    rate_limit: [payments, {sliding_window: {permits: 100, window: 1h}}]
    retry: {max_attempts: 4, initial_delay: 2s, max_delay: 1m, multiplier: 3, jitter: 0}
    on_error:
      - {when: [http_410], action: discard}
      - {when: [timeout], action: retry, retry: {max_attempts: 3}, then: hold}
    max_age: 72h
    batch: {size: 500, wait: 50ms}
    order_by: subject
    max_in_flight_per_key: 4
    adopt: true
    create: false
    allow_narrowing: true
