package await

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSleepEndsWithItsTimeOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Minute)
		defer cancel()

		assert.True(t, Sleep(ctx, time.Hour))
		assert.Equal(t, time.Hour, time.Since(began))
		assert.False(t, Sleep(ctx, time.Hour))
		assert.Equal(t, 90*time.Minute, time.Since(began))
	})
}

func TestRaisesMergeIntoOneWake(t *testing.T) {
	s := NewSignal()
	assert.Empty(t, s)
	s.Raise()
	s.Raise()
	assert.Len(t, s, 1)
}
