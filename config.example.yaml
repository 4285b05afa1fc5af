# yaml-language-server: $schema=docs/weir.schema.json
#
# `make demo` runs this file. Edit it meanwhile: changes take effect without a restart.
# docs/configuration.md describes every key.

name: shop # replicas with the same name are one fleet

nats:
  # A real nats-server inside the process. For your own, replace this with: url: nats://127.0.0.1:4222
  embedded:
    dir: ${WEIR_DATA:-data}
    listen: ${WEIR_NATS_LISTEN:-127.0.0.1:4222}

admin:
  listen: 127.0.0.1:8080

streams: # created when missing, never altered
  ORDERS:
    subjects: [orders.>]

circuit_breakers:
  payments:
    failure_threshold: 5
    sampling_window: 60s
    pause_duration: 5s # short, for the demo

rate_limits:
  payments:
    token_bucket: { permits_per_second: 20, burst_size: 5 }

groups:
  order-processor:
    stream: ORDERS
    subjects: [orders.placed]
    handler: webhook
    options:
      url: ${PAYMENTS_URL:-http://127.0.0.1:9000/orders}
    concurrency: 4
    timeout: 5s
    circuit_breaker: payments
    rate_limit: payments
    retry: { max_attempts: 5, initial_delay: 1s }
    on_error:
      - { when: [http_410], action: discard } # the order was cancelled

  audit:
    stream: ORDERS
    handler: drop
    retry: { max_attempts: 1 }
