name: shop
defaults: {stream: ORDERS, handler: invoice}
groups:
  missing: {}
  mistyped:
    options:
      leger: main
      timeout: 5
      retries: 10
      headers: [a]
  invalid:
    options:
      ledger: ${WEIR_TEST_UNSET:-/hunter22}
      headers:
        X-Api.Version: ""
  panics:
    options: {ledger: panic}
  template:
    options:
      ledger: {{ subject }}
