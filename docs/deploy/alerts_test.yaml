# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: two replicas in error are one alert
    interval: 1m
    input_series:
      - {series: 'weir_consumer_state{instance="a", group="orders", state="error"}', values: 1x5}
      - {series: 'weir_consumer_state{instance="b", group="orders", state="error"}', values: 1x5}
      - {series: 'weir_consumer_state{instance="a", group="audit", state="error"}', values: 0x5}
    alert_rule_test:
      - {alertname: WeirGroupInError, eval_time: 1m}
      - alertname: WeirGroupInError
        eval_time: 3m
        exp_alerts:
          - exp_labels: {group: orders, severity: critical}
            exp_annotations: {summary: "Group orders can't run until someone acts.", runbook: "docs/runbook.md#error"}

  - name: only the replica that is cut off
    interval: 1m
    input_series:
      - {series: 'weir_consumer_state{instance="a", group="orders", state="disconnected"}', values: 1x5}
      - {series: 'weir_consumer_state{instance="b", group="orders", state="disconnected"}', values: 0 0 0 1 0}
    alert_rule_test:
      - {alertname: WeirDisconnected, eval_time: 1m}
      - alertname: WeirDisconnected
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "Replica a can't reach NATS.", runbook: "docs/runbook.md#disconnected"}

  - name: a stream may come a little late
    interval: 1m
    input_series:
      - {series: 'weir_consumer_state{instance="a", group="orders", state="waiting_for_stream"}', values: 1x15}
    alert_rule_test:
      - {alertname: WeirStreamMissing, eval_time: 9m}
      - alertname: WeirStreamMissing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {group: orders, severity: warning}
            exp_annotations: {summary: "The stream of group orders doesn't exist.", runbook: "docs/runbook.md#waiting_for_stream"}

  - name: a window that stays full
    interval: 1m
    input_series:
      - {series: 'weir_consumer_state{instance="a", group="orders", state="ack_window_full"}', values: 1 1 0 1x10}
    alert_rule_test:
      - {alertname: WeirAckWindowFull, eval_time: 6m}
      - alertname: WeirAckWindowFull
        eval_time: 9m
        exp_alerts:
          - exp_labels: {group: orders, severity: critical}
            exp_annotations: {summary: "Waiting messages keep group orders from getting fresh ones.", runbook: "docs/runbook.md#ack_window_full"}

  - name: probes don't reset the wait, and keys don't page
    interval: 1m
    input_series:
      - {series: 'weir_consumer_circuit_breaker_state{circuit="payments"}', values: 1 2 1 2 1 2 1}
      - {series: 'weir_consumer_circuit_breaker_state{circuit="tenants:acme"}', values: 1x6}
    alert_rule_test:
      - {alertname: WeirCircuitOpen, eval_time: 4m}
      - alertname: WeirCircuitOpen
        eval_time: 6m
        exp_alerts:
          - exp_labels: {circuit: payments, severity: critical}
            exp_annotations: {summary: "The dependency behind circuit payments is down.", runbook: "docs/runbook.md#circuit_open"}

  - name: a forgotten pause
    interval: 1m
    input_series:
      - {series: 'weir_consumer_state{instance="a", group="orders", state="paused"}', values: 1x250}
    alert_rule_test:
      - {alertname: WeirGroupLeftPaused, eval_time: 3h}
      - alertname: WeirGroupLeftPaused
        eval_time: 4h5m
        exp_alerts:
          - exp_labels: {group: orders, severity: warning}
            exp_annotations: {summary: "Group orders has been paused for hours.", runbook: "docs/runbook.md#paused"}

  - name: a message grows old
    interval: 1m
    input_series:
      - {series: 'weir_consumer_oldest_pending_age_seconds{group="orders"}', values: 0+60x70}
    alert_rule_test:
      - {alertname: WeirMessagesWaiting, eval_time: 60m}
      - alertname: WeirMessagesWaiting
        eval_time: 70m
        exp_alerts:
          - exp_labels: {group: orders, severity: warning}
            exp_annotations: {summary: "A message of group orders has waited over an hour.", runbook: "docs/runbook.md#running"}

  - name: a new dead letter, but no old one or retry
    interval: 1m
    input_series:
      - {series: 'weir_consumer_messages_total{group="orders", outcome="dead_letter"}', values: 7x5 8x30}
      - {series: 'weir_consumer_messages_total{group="orders", outcome="retry"}', values: 0+5x35}
    alert_rule_test:
      - {alertname: WeirNewDeadLetters, eval_time: 5m}
      - {alertname: WeirNewDeadLetters, eval_time: 30m}
      - alertname: WeirNewDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {group: orders, severity: warning}
            exp_annotations: {summary: "Group orders has new dead letters.", runbook: "docs/dead-letters.md#replay"}

  - name: a refused reload
    interval: 1m
    input_series:
      - {series: 'weir_config_reloads_total{instance="a", result="failure"}', values: 0x5 1x30}
      - {series: 'weir_config_reloads_total{instance="a", result="success"}', values: 0+1x35}
    alert_rule_test:
      - {alertname: WeirReloadFailed, eval_time: 5m}
      - {alertname: WeirReloadFailed, eval_time: 30m}
      - alertname: WeirReloadFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Replica a refused a changed file, and may not start with it.", runbook: "docs/configuration.md#reloading"}
