package jserr

import (
	"context"
	"fmt"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
)

func TestCodesAreTheServers(t *testing.T) {
	for ours, theirs := range map[jetstream.ErrorCode]server.ErrorIdentifier{
		AccountResourcesExceeded: server.JSAccountResourcesExceededErr,
		NoPeers:                  server.JSClusterNoPeersErrF,
		Unavailable:              server.JSClusterNotAvailErr,
		InsufficientResources:    server.JSInsufficientResourcesErr,
		SequenceNotFound:         server.JSSequenceNotFoundErrF,
		InsufficientStorage:      server.JSStorageResourcesExceededErr,
		InvalidStream:            server.JSStreamInvalidConfigF,
		MessageTooLarge:          server.JSStreamMessageExceedsMaximumErr,
		DeleteFailed:             server.JSStreamMsgDeleteFailedF,
		SubjectsOverlap:          server.JSStreamSubjectOverlapErr,
		NotClustered:             server.JSStreamReplicasNotSupportedErr,
		StoreFailed:              server.JSStreamStoreFailedF,
		WorkQueueUnfiltered:      server.JSConsumerWQMultipleUnfilteredErr,
		WorkQueueOverlap:         server.JSConsumerWQConsumerNotUniqueErr,
		MaxBytesRequired:         server.JSStreamMaxBytesRequired,
		MaxAckPending:            server.JSConsumerMaxPendingAckExcessErrF,
	} {
		assert.EqualValues(t, theirs, ours)
	}
}

func TestFullTellsLackOfRoomFromOtherFailures(t *testing.T) {
	refusal := func(code jetstream.ErrorCode, description string) error {
		return fmt.Errorf("publish: %w", &jetstream.APIError{ErrorCode: code, Description: description})
	}
	assert.True(t, Full(refusal(AccountResourcesExceeded, "")))
	assert.True(t, Full(refusal(StoreFailed, server.ErrMaxBytes.Error())))
	assert.False(t, Full(refusal(StoreFailed, server.ErrStoreClosed.Error())))
	assert.False(t, Full(context.DeadlineExceeded))
	assert.False(t, Full(nil))
}
