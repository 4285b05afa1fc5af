package config

import (
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

type kind uint8

const (
	absent kind = iota // not written, or null
	scalar
	list
	mapping
)

func (k kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[k]
}

// A node is a value in the file, after aliases, merge keys and variables, that still knows where it was written.
// A setting inherited from `defaults` keeps its own parent, so that a problem with it is reported there.
type node struct {
	kind     kind
	rejected bool // a problem has been reported; whatever would follow from it is noise
	fromFile bool // text holds a ${file:PATH}
	tail     bool // a key without a value after an unquoted one inside {...}: perhaps the rest of a secret that holds a comma
	line     int

	parent   *node
	key      string // in a mapping; in a list, the index
	children []*node

	text    string
	written *yaml.Node // the scalar before expansion
	secrets []string   // the parts of text that are never shown
}

// get returns the value of a key. If it was not written, that is an absent node on n's line.
func (n *node) get(key string) *node {
	if child := n.find(key); child != nil {
		return child
	}
	return &node{parent: n, key: key, line: n.line, rejected: n.rejected}
}

func (n *node) find(key string) *node {
	for _, child := range n.children {
		if child.key == key {
			return child
		}
	}
	return nil
}

// has reports whether a key has a value.
func (n *node) has(key string) bool {
	child := n.find(key)
	return child != nil && child.kind != absent
}

// items returns the members of a list. Any other value is a list of one.
func (n *node) items() []*node {
	switch n.kind {
	case absent:
		return nil
	case list:
		return n.children
	}
	return []*node{n}
}

// entries returns the members of a mapping.
func (n *node) entries() []*node {
	if n.kind != mapping {
		return nil
	}
	return n.children
}

// descend follows a path such as tls.cert or statuses[0]. A key on the way may itself hold dots.
func (n *node) descend(path string) *node {
	if path == "" {
		return n
	}
	if child := n.find(path); child != nil {
		return child
	}
	path = strings.NewReplacer("[", ".", "]", "").Replace(path)
	key, rest, _ := strings.Cut(path, ".")
	if key == "0" && n.kind == scalar {
		return n
	}
	return n.get(key).descend(rest)
}

var plainKey = regexp.MustCompile(`^[\pL\pN_$-]{1,80}$`)

func (n *node) path() string {
	if n.parent == nil {
		return ""
	}
	above, key := n.parent.path(), n.key
	if n.parent.kind == list {
		return above + "[" + key + "]"
	}
	if !plainKey.MatchString(key) {
		key = quote(key)
	}
	if above == "" {
		return key
	}
	return above + "." + key
}

// shown names the value in a message, unless it may be a secret.
func (n *node) shown() string {
	if len(n.secrets) > 0 {
		return "(hidden)"
	}
	return quote(n.text)
}

// walk calls visit for n and all below it.
func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, child := range n.children {
		child.walk(visit)
	}
}

// quote makes a user's text short and inert.
func quote(text string) string {
	const most = 80
	if text = hideURLPasswords(text); len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "…"
	}
	return strconv.Quote(text)
}
