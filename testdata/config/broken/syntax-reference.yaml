name: shop
log: {level: info}
nats: {url: ${NATS_URL}}
groups: {}
