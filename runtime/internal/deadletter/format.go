package deadletter

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	version     = 1
	labelHeader = "Weir-Letter"

	maxInline    = 16 << 10 // a larger body goes into parts, so that listing a letter never moves much
	maxLabelText = 1024     // of a subject, error or key in a label
)

// label is the JSON in a stored letter's header: all that listing and filtering need.
type label struct {
	V int `json:"v"`
	Entry
	Clipped bool     `json:"clipped,omitempty"` // the body holds the exact subject, error and key
	CRC     uint32   `json:"crc"`               // of the body
	Parts   []uint64 `json:"parts,omitempty"`   // the sequences of the messages that hold the body
}

// record is a letter as the stream holds it.
type record struct {
	label
	seq    uint64
	shelf  shelf
	inline []byte // the body, unless it is in parts or only headers were read
}

// encode splits a letter into its label, with texts of at most textBytes, and its body.
//
// The body is a run of strings, each after its length as a uvarint, and then the payload. The strings are the subject,
// error and key (all empty unless clipped), the number of header lines in decimal, and a name and a value for each.
func encode(l *Letter, textBytes int) (label, []byte) {
	lb := label{V: version, Entry: l.Entry()}
	lb.ID, lb.Group, lb.DeadAt = "", "", time.Time{} // the stream knows these
	lb.Subject, lb.Error, lb.Key = clip(l.Subject, textBytes), clip(l.Error, textBytes), clip(l.Key, textBytes)
	lb.Clipped = lb.Subject != l.Subject || lb.Error != l.Error || lb.Key != l.Key

	fields := make([]string, 4, 4+2*len(l.Header))
	if lb.Clipped {
		fields[0], fields[1], fields[2] = l.Subject, l.Error, l.Key
	}
	for name, value := range headerLines(l.Header) {
		fields = append(fields, name, value)
	}
	fields[3] = strconv.Itoa((len(fields) - 4) / 2)

	var body []byte
	for _, f := range fields {
		body = append(binary.AppendUvarint(body, uint64(len(f))), f...)
	}
	body = append(body, l.Data...)
	lb.CRC = crc32.ChecksumIEEE(body)
	return lb, body
}

// header renders the label as a header's value.
func (lb *label) header() (string, error) {
	text, err := json.Marshal(lb)
	// Servers find their own headers by searching the whole block for the name.
	return strings.ReplaceAll(string(text), "Nats-", `Nats\u002d`), err
}

// record reads a stored message. One that cannot be understood is still a record, with a Problem.
func (p layout) record(m *jetstream.RawStreamMsg) *record {
	r := &record{seq: m.Sequence, inline: m.Data}
	r.shelf, _ = p.shelf(m.Subject)
	err := json.Unmarshal([]byte(m.Header.Get(labelHeader)), &r.label)
	switch {
	case r.V > version:
		r.label = label{Entry: Entry{Problem: newerVersion(r.V)}}
	case err != nil || r.V != version:
		r.label = label{Entry: Entry{Problem: "its " + labelHeader + " header is missing or damaged"}}
	}
	r.ID, r.Group, r.Class, r.DeadAt = formatID(m.Sequence, m.Time), r.shelf.group, r.shelf.classes.first(), m.Time.UTC()
	return r
}

func newerVersion(v int) string {
	return fmt.Sprintf("a newer Weir stored it (format %d; this one reads %d): upgrade this replica", v, version)
}

// decode joins a record and its body into the letter that was stored.
func (r *record) decode(body []byte) (*Letter, error) {
	if crc32.ChecksumIEEE(body) != r.CRC {
		return nil, r.unreadable("its body does not match its checksum")
	}
	ok := true
	field := func() string {
		size, n := binary.Uvarint(body)
		if ok = ok && n > 0 && size <= uint64(len(body)-n); !ok {
			return ""
		}
		text := string(body[n:][:size])
		body = body[n:][size:]
		return text
	}

	l := r.letter()
	if subject, errorText, key := field(), field(), field(); r.Clipped {
		l.Subject, l.Error, l.Key = subject, errorText, key
	}
	lines, err := strconv.Atoi(field())
	if lines > 0 {
		l.Header = nats.Header{}
	}
	for i := 0; i < lines && ok; i++ {
		l.Header.Add(field(), field())
	}
	if !ok || err != nil || len(body) != r.Size {
		return nil, r.unreadable("its body is malformed")
	}
	if len(body) > 0 {
		l.Data = body
	}
	return l, nil
}

func (r *record) unreadable(why string) error {
	return fmt.Errorf("dead letter %s is %w: %s", r.ID, ErrUnreadable, why)
}

// formatID names a letter by its sequence and the time it was stored, so that an ID from a stream that has since been
// made anew names nothing.
func formatID(seq uint64, stored time.Time) string {
	return strconv.FormatUint(seq, 10) + "-" + strconv.FormatInt(stored.UnixMilli(), 36)
}

func parseID(id string) (seq uint64, err error) {
	number, stamp, _ := strings.Cut(id, "-")
	seq, err = strconv.ParseUint(number, 10, 63)
	if _, stampErr := strconv.ParseUint(stamp, 36, 63); err != nil || stampErr != nil || seq == 0 || len(id) > 32 {
		return 0, fmt.Errorf("%w: %q is not a dead letter's id", ErrInvalid, clip(id, 64))
	}
	return seq, nil
}

// headerLines yields every name and value, sorted by name.
func headerLines(h nats.Header) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, name := range slices.Sorted(maps.Keys(h)) {
			for _, value := range h[name] {
				if !yield(name, value) {
					return
				}
			}
		}
	}
}

// clip returns text as valid UTF-8, cut to about limit bytes.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return strings.ToValidUTF8(text, "\uFFFD")
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
