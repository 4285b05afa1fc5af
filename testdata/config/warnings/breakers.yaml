name: shop
defaults: {stream: ORDERS, handler: drop}
circuit_breakers:
  shared: {}
  unused: {}
groups:
  unprotected: {}
  never-retries: {retry: {max_attempts: 1}}
  hangs: {concurrency: 1, circuit_breaker: {}}
  limited: {circuit_breaker: {}, rate_limit: {fixed_window: {permits: 1, window: 1h}}}
  refused: {circuit_breaker: {trip_on: [timeout, http_5xx]}}
  half-of-enough: {concurrency: 2, circuit_breaker: shared}
  other-half: {concurrency: 2, circuit_breaker: shared}
