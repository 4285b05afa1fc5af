# Prometheus alert rules. They take one job to be one fleet.
groups:
  - name: weir
    rules:
      - alert: WeirGroupInError
        expr: max by (job, group) (weir_consumer_state{state="error"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Group {{ $labels.group }} can't run until someone acts."
          runbook: docs/runbook.md#error

      - alert: WeirDisconnected
        expr: max by (job, instance) (weir_consumer_state{state="disconnected"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Replica {{ $labels.instance }} can't reach NATS."
          runbook: docs/runbook.md#disconnected

      - alert: WeirStreamMissing
        expr: max by (job, group) (weir_consumer_state{state="waiting_for_stream"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The stream of group {{ $labels.group }} doesn't exist."
          runbook: docs/runbook.md#waiting_for_stream

      - alert: WeirAckWindowFull
        expr: max by (job, group) (weir_consumer_state{state="ack_window_full"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Waiting messages keep group {{ $labels.group }} from getting fresh ones."
          runbook: docs/runbook.md#ack_window_full

      # Half-open counts, or each probe would reset the wait. A key's circuit is one tenant's trouble, and doesn't.
      - alert: WeirCircuitOpen
        expr: max by (job, circuit) (weir_consumer_circuit_breaker_state{circuit!~".*:.*"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The dependency behind circuit {{ $labels.circuit }} is down."
          runbook: docs/runbook.md#circuit_open

      - alert: WeirGroupLeftPaused
        expr: max by (job, group) (weir_consumer_state{state="paused"}) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} has been paused for hours."
          runbook: docs/runbook.md#paused

      - alert: WeirMessagesWaiting
        expr: max by (job, group) (weir_consumer_oldest_pending_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message of group {{ $labels.group }} has waited over an hour."
          runbook: docs/runbook.md#running

      - alert: WeirNewDeadLetters
        expr: sum by (job, group) (increase(weir_consumer_messages_total{outcome="dead_letter"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} has new dead letters."
          runbook: docs/dead-letters.md#replay

      - alert: WeirReloadFailed
        expr: sum by (job, instance) (increase(weir_config_reloads_total{result="failure"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Replica {{ $labels.instance }} refused a changed file, and may not start with it."
          runbook: docs/configuration.md#reloading
