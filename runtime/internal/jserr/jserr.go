// Package jserr reads the errors with which JetStream refuses a request.
package jserr

import (
	"errors"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The server's error codes that nats.go has no names for.
const (
	AccountResourcesExceeded jetstream.ErrorCode = 10002
	NoPeers                  jetstream.ErrorCode = 10005
	Unavailable              jetstream.ErrorCode = 10008
	InsufficientResources    jetstream.ErrorCode = 10023
	SequenceNotFound         jetstream.ErrorCode = 10043
	InsufficientStorage      jetstream.ErrorCode = 10047
	InvalidStream            jetstream.ErrorCode = 10052
	MessageTooLarge          jetstream.ErrorCode = 10054
	DeleteFailed             jetstream.ErrorCode = 10057
	SubjectsOverlap          jetstream.ErrorCode = 10065
	NotClustered             jetstream.ErrorCode = 10074
	StoreFailed              jetstream.ErrorCode = 10077
	WorkQueueUnfiltered      jetstream.ErrorCode = 10099
	WorkQueueOverlap         jetstream.ErrorCode = 10100
	MaxBytesRequired         jetstream.ErrorCode = 10113
	MaxAckPending            jetstream.ErrorCode = 10121
)

// Refusal returns the server's own answer within err, or a zero one.
func Refusal(err error) jetstream.APIError {
	if refused, ok := errors.AsType[*jetstream.APIError](err); ok && refused != nil {
		return *refused
	}
	return jetstream.APIError{}
}

// Full reports whether a write was refused for lack of room in its stream, account or server.
func Full(err error) bool {
	switch refused := Refusal(err); refused.ErrorCode {
	case AccountResourcesExceeded, InsufficientResources, InsufficientStorage:
		return true
	case StoreFailed:
		return strings.Contains(refused.Description, "maximum") // bytes, messages, or messages per subject
	}
	return false
}

// Denial returns the connection's last error if that is the denial of a subject with part in it, and otherwise nil.
// The server tells only the connection of a denied request, and leaves the request to time out.
func Denial(conn *nats.Conn, part string) error {
	if last := conn.LastError(); errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), part) {
		return last
	}
	return nil
}
