apiVersion: v1
kind: ConfigMap
metadata:
  name: weir
data:
  weir.yaml: |
    name: shop
    nats:
      url: nats://nats:4222
    admin:
      listen: 0.0.0.0:8080
      tokens:
        - {name: oncall, role: operator, token: "${file:/run/secrets/weir/token}"}
    log: {format: json}
    shutdown_timeout: 25s

    groups:
      order-processor:
        stream: ORDERS
        subjects: [orders.placed]
        handler: webhook
        options: {url: "http://payments/orders"}
        circuit_breaker: {}
