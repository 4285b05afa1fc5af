package cli

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestATableFitsItsTerminal(t *testing.T) {
	rows := [][]string{{"日本", "circuit_open", "circuit payments is open; next probe in 12 s"}, {"audit", "idle", "no messages"}}
	for width, want := range map[int]string{
		0: `
GROUP  STATE         REASON
日本   circuit_open  circuit payments is open; next probe in 12 s
audit  idle          no messages
`,
		46: `
GROUP  STATE         REASON
日本   circuit_open  circuit payments is open;
                     next probe in 12 s
audit  idle          no messages
`,
		34: `
GROUP  STATE         REASON
日本   circuit_open
    circuit payments is open; next
    probe in 12 s
audit  idle          no messages
`,
	} {
		s := &sheet{width: width}
		s.table([]string{"group", "state", "reason"}, rows)
		assert.Equal(t, want[1:], s.text.String())
	}
}

func TestALongOrBinaryPayloadIsCutShort(t *testing.T) {
	for payload, want := range map[string]string{
		strings.Repeat("\xff", 1024): "Payload (binary, 1.0 KiB)\n  00000000  ff ff",
		strings.Repeat("a\n", 1<<19): "Payload (text, 1.0 MiB)\n  a\n  a\n",
	} {
		var s sheet
		s.payload([]byte(payload))
		assert.Contains(t, s.text.String(), want)
		assert.Contains(t, s.text.String(), "--raw")
		assert.Less(t, s.text.Len(), 64<<10)
	}
}

func TestAnyTextIsMadeInertAndJSONKeepsItsValue(t *testing.T) {
	isInert := func(text string) bool {
		return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) })
	}
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		assert.True(t, isInert(inert(text+string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))))

		encoded, err := json.Marshal(text)
		require.NoError(t, err)
		encoded = inertJSON(encoded)
		assert.True(t, isInert(string(encoded)))
		var back string
		require.NoError(t, json.Unmarshal(encoded, &back))
		assert.Equal(t, text, back)
	})
}
