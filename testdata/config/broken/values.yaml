name: shop
log: {level: INFO, format: xml}
shutdown_timeout: 25
storage:
  state: {max_bytes: "1,5GB", replicas: 7}
  dead_letters: {max_age: 7d}
groups:
  orders:
    stream: [ORDERS]
    handler: drop
    concurrency: 0
    timeout: -5s
    ack_wait: 50ms
    max_ack_pending: 99999999999999999999
    start_at: yesterday
    adopt: maybe
    order_by: subject:0
    max_in_flight_per_key: 1.5
    retry: 5
    circuit_breaker: {failure_rate: 50%, key_by: tenant, pause_duration: 5 minutes}
    rate_limit:
      - token_bucket: {permits_per_second: 0, burst_size: -1}
      - token_bucket: {permits_per_second: .inf}
      - fixed_window: {permits: 10}
      -
  refunds: drop
