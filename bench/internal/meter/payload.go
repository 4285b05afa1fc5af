package meter

import (
	"bytes"
	"fmt"
	"time"
)

// Payload returns a JSON order of exactly size bytes, 100 or more. Its id and the time it was sent lie at fixed
// offsets, so that reading them costs a contender next to nothing. A backlog's messages have the zero time.
func Payload(id, size int, sent time.Time) []byte {
	var at int64
	if !sent.IsZero() {
		at = sent.UnixNano()
	}
	p := fmt.Appendf(make([]byte, 0, size), `{"id":%10d,"at":%19d,"customer":"acme","total":12.5,"note":"`, id, at)
	p = append(p, bytes.Repeat([]byte("x"), size-len(p)-2)...)
	return append(p, `"}`...)
}

// ID returns a payload's id.
func ID(payload []byte) int { return int(digits(payload[6:16])) }

// Sent returns the time that [Payload] was given.
func Sent(payload []byte) time.Time {
	if at := digits(payload[22:41]); at != 0 {
		return time.Unix(0, at)
	}
	return time.Time{}
}

func digits(text []byte) (n int64) {
	for _, c := range text {
		n = n*10 + int64(c&0xf) // a leading space counts as a zero
	}
	return n
}
