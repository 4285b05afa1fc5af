name: shop
streams:
  JOBS: {subjects: jobs.>, retention: workqueue}
circuit_breakers:
  orders:
    pause_duration: 1m
    max_pause_duration: 30s
    trip_on: []
    overrides: {eu: {failure_threshold: 0}}
rate_limits:
  none: {scope: process}
  both: {token_bucket: {}, fixed_window: {permits: 1, window: 1s}}
groups:
  orders:
    stream: JOBS
    ack: cumulative
    handler: drop
    circuit_breaker: {}
    max_in_flight_per_key: 2
    max_ack_pending: 100
    batch: {size: 500}
    retry: {delays: [1s], multiplier: 2, jitter: 0.5}
    on_error:
      - {when: permanent, action: hold}
      - {when: timeout, action: discard, then: dead_letter}
      - {when: [], action: retry, retry: {initial_delay: 1m, max_delay: 1s}}
  routed:
    stream: JOBS
    options: {ledger: main}
    routes:
      - {handler: drop}
      - {header: {"Job Type": a, Region: null}}
