package resilience

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// Algorithm is a way to limit a rate.
type Algorithm uint8

// The algorithms.
const (
	// TokenBucket grants at most PermitsPerSecond*t + Burst permits in any span of t seconds.
	TokenBucket Algorithm = iota
	// FixedWindow grants at most Permits in each Window. Windows are aligned to the Unix epoch, so a day starts at
	// midnight UTC.
	FixedWindow
	// SlidingWindow grants at most Permits in any span as long as Window.
	SlidingWindow
)

var algorithmNames = []string{"token_bucket", "fixed_window", "sliding_window"}

// String returns the algorithm's name in a configuration file.
func (a Algorithm) String() string {
	if int(a) < len(algorithmNames) {
		return algorithmNames[a]
	}
	return fmt.Sprintf("algorithm(%d)", a)
}

// MarshalText returns the algorithm's name.
func (a Algorithm) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads an algorithm's name.
func (a *Algorithm) UnmarshalText(text []byte) error {
	i := slices.Index(algorithmNames, string(text))
	if i < 0 {
		return fmt.Errorf("unknown rate limit algorithm %q", text)
	}
	*a = Algorithm(i)
	return nil
}

// Rate is a limit: an algorithm and its numbers. Those of the other algorithms are ignored.
type Rate struct {
	Algorithm Algorithm `json:"algorithm"`

	PermitsPerSecond float64 `json:"permits_per_second,omitempty"` // TokenBucket
	Burst            int     `json:"burst,omitempty"`              // TokenBucket

	Permits int           `json:"permits,omitempty"` // FixedWindow and SlidingWindow
	Window  time.Duration `json:"window,omitempty"`  // FixedWindow and SlidingWindow

	// Segments is the number of parts in which a SlidingWindow remembers its permits. A part comes free one Window
	// after its last permit, so coarse parts never break the limit, but they cost throughput. To keep that cost under
	// 1%, at least 128 are used; to keep the state small, at most 1024.
	Segments int `json:"segments,omitempty"`
}

// Valid reports whether the algorithm is known and has the numbers that it needs. No other method may be used if not.
func (r Rate) Valid() bool {
	if r.Algorithm == TokenBucket {
		return r.PermitsPerSecond > 0 && r.Burst > 0
	}
	return r.Algorithm <= SlidingWindow && r.Permits > 0 && r.Window > 0
}

// PerSecond returns the rate that the limit sustains.
func (r Rate) PerSecond() float64 {
	if r.Algorithm == TokenBucket {
		return r.PermitsPerSecond
	}
	return float64(r.Permits) / r.Window.Seconds()
}

// Capacity returns the most permits that can be granted at one instant.
func (r Rate) Capacity() int {
	if r.Algorithm == TokenBucket {
		return r.Burst
	}
	return r.Permits
}

// Period returns the time in which the whole Capacity comes back.
func (r Rate) Period() time.Duration {
	if r.Algorithm == TokenBucket {
		return time.Duration(min(float64(r.Burst)*1e9/r.PermitsPerSecond, century))
	}
	return r.Window
}

// Resolution divides time, from the Unix epoch, into parts. The permits of one part can be recorded together, at the
// time of the last, for under 1% of the limit.
func (r Rate) Resolution() time.Duration {
	if r.Algorithm == FixedWindow {
		return r.Window
	}
	return max(r.Period()/time.Duration(min(max(r.Segments, 128), 1024)), 1)
}

// Within returns the most permits that can be granted in any span d.
func (r Rate) Within(d time.Duration) int {
	d = max(d, 0)
	if r.Algorithm == TokenBucket {
		return whole(r.PermitsPerSecond*d.Seconds() + float64(r.Burst))
	}
	windows := math.Ceil(float64(d) / float64(r.Window))
	if r.Algorithm == FixedWindow {
		windows++ // the span may start in a window's last instant
	}
	return whole(max(windows, 1) * float64(r.Permits))
}

// whole rounds a count down, into the range in which counts can be added without overflow.
func whole(x float64) int {
	return int(min(max(x, 0), math.MaxInt/4))
}
