package fleet

import (
	"strings"
	"unicode/utf8"
)

// Bounds, in bytes, on users' text in memory and in records.
const (
	maxKeyLength  = 200
	maxTextLength = 512
)

// shortKey returns the name under which a message key is kept and shown: the key itself, or for one that is long
// or not UTF-8, its start and a digest. The name of a name is that name, so operators can use what they are shown.
func shortKey(key string) string {
	if len(key) <= maxKeyLength && utf8.ValidString(key) {
		return key
	}
	return clip(key, maxKeyLength-32) + "~" + digest(key)
}

// clip returns at most n bytes of text as valid UTF-8, in memory of its own.
func clip(text string, n int) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), n)], "?"))
}
