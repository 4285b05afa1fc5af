%YAML 1.1
---
# Réglages de la boutique — 注文
"name": 'shop'   # the fleet
nats:
log: {}
groups:
    orders:
        stream: >-
            ORDERS
        subjects: orders.placed
        handler: ${WEIR_TEST_UNSET:-invoice}
        options: {timeout: 1m30s, ledger: "Z\u00fcrich/\U0001F9FE", retries: 3}
        concurrency: "1000"
        adopt: Yes
        circuit_breaker: {failure_threshold: 3.0, sampling_window: 1m}
    refunds:
        stream: ORDERS
        subjects: []
        handler: drop
        options:
        concurrency: 1_000
        circuit_breaker:
            failure_threshold: ${WEIR_TEST_UNSET:-3}
...
