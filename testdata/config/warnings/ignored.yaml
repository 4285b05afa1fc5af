name: shop
storage:
  create: false
  state: {replicas: 3}
  dead_letters: {max_bytes: 1GiB, max_age: 720h}
defaults:
  stream: ORDERS
  handler: drop
  circuit_breaker: {}
  start_at: new
  retry: {delays: [1s, 2s, 3s]}
  on_error: [{when: expired, action: discard}]
groups:
  inherits: {create: false, retry: {max_attempts: 2}}
  rules:
    on_error:
      - {when: [timeout, crash], action: retry}
      - {when: [panic, throttled], action: retry, then: discard}
      - {when: http_429, action: retry, retry: {max_attempts: 2}}
      - {when: expired, action: discard}
      - {when: decode, action: retry, retry: {max_attempts: 2, delays: [1s, 1m]}}
  breaker:
    circuit_breaker:
      trip_on: [network, expired]
      trip_immediately_on: [crash]
      key_by: subject:2
      overrides: {acme: {failure_threshold: 2}, jobs.acme: {failure_threshold: 2}}
    rate_limit: {key_by: subject, token_bucket: {}, overrides: {jobs.acme: {token_bucket: {}}, jobs.*: {token_bucket: {}}}}
  settings:
    create: false
    start_at: new
    allow_narrowing: true
    order_by: subject
    max_in_flight_per_key: 2
    batch: {size: 1, wait: 1s}
    retry: {max_attempts: 3, delays: [1s, 1m, 1h]}
