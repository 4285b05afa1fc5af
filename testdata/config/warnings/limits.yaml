name: shop
defaults: {stream: A, handler: drop, retry: {max_attempts: 1}}
groups:
  two:
    rate_limit: [{token_bucket: {burst_size: 1}}, {token_bucket: {burst_size: 24}, key_by: subject}]
  one:
    rate_limit: [{token_bucket: {burst_size: 1}}, {token_bucket: {burst_size: 25}, key_by: subject}]
  local:
    rate_limit: [{token_bucket: {burst_size: 1}}, {token_bucket: {burst_size: 1}, scope: process}]
