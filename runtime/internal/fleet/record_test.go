package fleet

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/resilience"
)

// openSample decodes a stored sample, and checks that no field of it is lost.
func openSample[T any](t *testing.T, name string) T {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", "..", "..", "testdata", "stored", name))
	require.NoError(t, err)
	record, err := decode[T](Entry{Key: name, Value: data})
	require.NoError(t, err)
	again, err := encode(record)
	require.NoError(t, err)
	assert.JSONEq(t, string(data), string(again))
	return record
}

func TestStoredSamplesOfSharedStateOpen(t *testing.T) {
	t.Parallel()
	assert.Equal(t, resilience.HalfOpen, openSample[circuitRecord](t, "circuit-v1.json").Circuit.State)
	assert.Equal(t, "oncall", openSample[controlRecord](t, "control-v1.json").Pause.Who)
	assert.Equal(t, "tenant-7", openSample[throttleRecord](t, "throttle-v1.json").Key)
	assert.Equal(t, 3, openSample[Attempts](t, "attempt-v1.json").Count)
	limit := openSample[limitRecord](t, "limit-v1.json")
	assert.Equal(t, 70, limit.Meters[0].Available(time.Unix(0, limit.Meters[0].Obeyed)))
	holder := openSample[memberRecord](t, "member-v1.json")
	assert.True(t, openSample[roleRecord](t, "role-v1.json").Lease.Same(holder.Lease))
}

func TestUpdate(t *testing.T) {
	t.Parallel()
	type counter struct{ N int }
	s := newMemoryStore()
	add := func(key string) (counter, error) {
		c, _, err := update(t.Context(), s, key, func(c *counter, _ uint64) error { c.N++; return nil })
		return c, err
	}

	t.Run("loses no write", func(t *testing.T) {
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() {
				_, err := add("shared")
				assert.NoError(t, err)
			})
		}
		wg.Wait()
		e, err := s.Get(t.Context(), "shared")
		require.NoError(t, err)
		assert.JSONEq(t, `{"v":1,"N":20}`, string(e.Value))
	})
	t.Run("mends a malformed record", func(t *testing.T) {
		for _, value := range []string{"", "junk", "{}", `{"v":1,"N":"x"}`} {
			mustPut(t, s, "broken", value)
			c, err := add("broken")
			require.NoError(t, err)
			assert.Equal(t, 1, c.N)
		}
	})
	t.Run("leaves a newer record alone", func(t *testing.T) {
		rev := mustPut(t, s, "newer", `{"v":12,"N":"x"}`)
		_, err := add("newer")
		require.ErrorIs(t, err, ErrNewerVersion)
		e, err := s.Get(t.Context(), "newer")
		require.NoError(t, err)
		assert.Equal(t, rev, e.Revision)
	})
}
