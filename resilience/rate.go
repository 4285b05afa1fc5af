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

// Rate is a limit: an algorithm and its numbers, which must be positive. Those of the other algorithms are ignored.
type Rate struct {
	Algorithm Algorithm `json:"algorithm"`

	PermitsPerSecond float64 `json:"permits_per_second,omitempty"` // TokenBucket
	Burst            int     `json:"burst,omitempty"`              // TokenBucket

	Permits int           `json:"permits,omitempty"` // FixedWindow and SlidingWindow
	Window  time.Duration `json:"window,omitempty"`  // FixedWindow and SlidingWindow

	// Segments is the least number of parts in which a SlidingWindow remembers its permits. A part comes free one
	// Window after its last permit, so coarse parts cost throughput and never break the limit. At least 128 are
	// used, which keeps that cost under 1%.
	Segments int `json:"segments,omitempty"`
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
