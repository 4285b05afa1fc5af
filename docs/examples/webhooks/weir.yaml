# yaml-language-server: $schema=../../weir.schema.json
name: webhooks

nats:
  embedded: {listen: "127.0.0.1:4222"} # for your own server, replace this with: url: nats://...
admin:
  listen: 127.0.0.1:8080
streams:
  EVENTS: {subjects: [events.>]} # events.TENANT.TYPE

circuit_breakers:
  tenants:
    key_by: subject:2 # a circuit for each tenant
    failure_threshold: 5
    pause_duration: 1m
    max_pause_duration: 1h
    delay: 5s

groups:
  deliveries:
    stream: EVENTS
    handler: webhook
    options:
      url: "{{ header.Callback-Url }}"
      body: '{"type": {{ subject.3 }}, "timestamp": {{ time }}, "data": {{ body }}}'
      sign:
        secret_file: secrets/{{ subject.2 }}
      # allow_networks: [127.0.0.0/8]
    concurrency: 64
    max_in_flight_per_key: 4 # a tenant that hangs takes 4 workers, not 64
    timeout: 15s
    circuit_breaker: tenants
    retry: {delays: [5s, 5m, 30m, 2h]}
    max_age: 72h
    on_error:
      - {when: [http_410], action: discard} # the tenant has unsubscribed
