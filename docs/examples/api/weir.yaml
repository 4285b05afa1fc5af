# yaml-language-server: $schema=../../weir.schema.json
name: notices

nats:
  embedded: {listen: "127.0.0.1:4222"} # for your own server, replace this with: url: nats://...
admin:
  listen: 127.0.0.1:8080
streams:
  ORDERS: {subjects: [orders.>]}

groups:
  shipping-notices:
    stream: ORDERS
    subjects: [orders.shipped]
    handler: webhook
    options:
      url: ${CHAT_URL}/v1/channels/{{ header.Channel | default "orders" }}/messages
      headers:
        Authorization: Bearer ${CHAT_TOKEN}
      body: '{"text": "Order {{ body.id }} is on its way to {{ body.customer.name }}", "items": {{ body.items }}}'
      expect_json: {ok: true} # this API reports failures in a 200
      statuses: {404: permanent} # no such channel: retrying won't help
    concurrency: 4
    timeout: 10s
    rate_limit: # the provider's quotas, for all replicas together
      - token_bucket: {permits_per_second: 10, burst_size: 1}
      - fixed_window: {permits: 50000, window: 24h}
    circuit_breaker: {failure_threshold: 5, pause_duration: 30s}
    retry: {max_attempts: 8, initial_delay: 1s}
