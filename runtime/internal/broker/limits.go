package broker

import (
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// capped cuts a value to a limit of the server's, where zero or less is no limit.
func capped[T ~int | ~int64](value, limit T) T {
	if limit > 0 {
		return min(value, limit)
	}
	return value
}

// tierOf returns the limits that hold for streams with so many replicas.
func tierOf(account *jetstream.AccountInfo, replicas int) (tier jetstream.Tier, tiered bool) {
	if tier, tiered = account.Tiers[fmt.Sprint("R", max(replicas, 1))]; tiered {
		return tier, true
	}
	return account.Tier, false
}
