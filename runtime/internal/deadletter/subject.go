package deadletter

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
)

// layout names the stream's subjects, and is their common prefix:
//
//	<prefix>.dead.<group>.<classes>.<error pattern>.<number of parts>   a letter
//	<prefix>.part.<group>.data                                          a part of a large letter's body
//
// The server counts messages by subject, so it can answer for any of these tokens without reading a letter.
type layout string

// shelf is what a letter's subject says of it. As a filter, a shelf's empty fields match anything.
type shelf struct {
	group   string
	classes classList
	pattern string
	parts   int
}

// classList is a subject token: a letter's class and then its other classes, joined by "+".
type classList string

func classListOf(l *Letter) classList {
	tokens := []string{token(l.Class)}
	for _, class := range l.Classes {
		if t := token(class); !slices.Contains(tokens, t) {
			tokens = append(tokens, t)
		}
	}
	return classList(strings.Join(tokens, "+"))
}

func (c classList) first() string {
	first, _, _ := strings.Cut(string(c), "+")
	return untoken(first)
}

func (c classList) has(class string) bool {
	return strings.Contains("+"+string(c)+"+", "+"+token(class)+"+")
}

// letter is the subject of a letter on sh.
func (p layout) letter(sh shelf) string { return p.dead(sh) + strconv.Itoa(sh.parts) }

// letters matches the letters on sh, with any number of parts.
func (p layout) letters(sh shelf) string { return p.dead(sh) + "*" }

func (p layout) dead(sh shelf) string {
	return string(p) + ".dead." + tokenOrAny(sh.group) + "." + cmp.Or(string(sh.classes), "*") + "." + tokenOrAny(sh.pattern) + "."
}

func (p layout) part(group string) string { return string(p) + ".part." + token(group) + ".data" }

// partOf returns the group of a part's subject, and reports whether it is one.
func (p layout) partOf(subject string) (group string, ok bool) {
	rest, ok := strings.CutPrefix(subject, string(p)+".part.")
	return untoken(strings.TrimSuffix(rest, ".data")), ok
}

// everything matches a group's letters and parts; every group's, if group is empty.
func (p layout) everything(group string) string { return string(p) + ".*." + tokenOrAny(group) + ".>" }

// shelf reads a letter's subject, and reports whether it is one.
func (p layout) shelf(subject string) (shelf, bool) {
	rest, ok := strings.CutPrefix(subject, string(p)+".dead.")
	tokens := strings.Split(rest, ".")
	if !ok || len(tokens) != 4 {
		return shelf{}, false
	}
	parts, _ := strconv.Atoi(tokens[3])
	return shelf{group: untoken(tokens[0]), classes: classList(tokens[1]), pattern: untoken(tokens[2]), parts: parts}, true
}

// token makes one subject token of any text: a plain name stays as it is, and the rest is "=" and base64.
func token(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "=" + base64.RawURLEncoding.EncodeToString([]byte(text))
}

func tokenOrAny(text string) string {
	if text == "" {
		return "*"
	}
	return token(text)
}

func untoken(tok string) string {
	if encoded, ok := strings.CutPrefix(tok, "="); ok {
		if text, err := base64.RawURLEncoding.DecodeString(encoded); err == nil {
			return string(text)
		}
	}
	return tok
}
