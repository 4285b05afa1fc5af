package config

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// extensionPrefix starts the top-level keys that are ignored, to give anchors a place.
const extensionPrefix = "x-"

// resolve fills n from y, following aliases and merge keys and expanding variables.
func (l *loader) resolve(n *node, y *yaml.Node, depth int) {
	if y = unalias(y); !l.enter(n, y, depth) {
		return
	}
	switch tag := y.ShortTag(); {
	case !strings.HasPrefix(tag, "!!") || tag == "!!binary":
		n.kind = scalar
		l.reject(n, "YAML tags are not supported; quote a value that starts with !")
	case y.Kind == yaml.MappingNode:
		n.kind = mapping
		l.resolveKeys(n, y, depth, map[string]bool{})
	case y.Kind == yaml.SequenceNode:
		n.kind = list
		for i := 0; i < len(y.Content) && !l.overLimit; i++ {
			item := &node{parent: n, key: strconv.Itoa(i), line: y.Content[i].Line}
			n.children = append(n.children, item)
			l.resolve(item, y.Content[i], depth+1)
		}
	case tag != "!!null":
		n.kind, n.written = scalar, y
		value, err := l.expand(y.Value)
		if err != nil {
			l.reject(n, "%v", err)
		}
		n.text, n.secrets, n.fromFile = value.text, value.inserted, value.fromFile
		l.spend(n, 0, len(n.text))
	}
}

// resolveKeys adds to n those keys of y that are not yet taken: y's own first, then the ones that it merges in.
func (l *loader) resolveKeys(n *node, y *yaml.Node, depth int, taken map[string]bool) {
	var merges []*yaml.Node
	firstLine := map[string]int{}
	for i := 0; i < len(y.Content) && !l.overLimit; i += 2 {
		key, value := unalias(y.Content[i]), unalias(y.Content[i+1])
		child := &node{parent: n, key: key.Value, line: y.Content[i].Line}
		child.tail = y.Style&yaml.FlowStyle != 0 && i > 0 && unquoted(y.Content[i-1]) && unquoted(value) && value.Value == ""
		switch first, repeated := firstLine[key.Value]; {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merges = append(merges, value.Content...)
		case key.ShortTag() == "!!merge":
			merges = append(merges, value)
		case key.Kind != yaml.ScalarNode:
			l.reject(n, "a key must be plain text; quote a value that starts with {{")
		case repeated:
			l.add(child, "duplicate key, first written on line %d; keep one of them", first)
		case taken[key.Value], n.parent == nil && strings.HasPrefix(key.Value, extensionPrefix):
		default:
			firstLine[key.Value], taken[key.Value] = child.line, true
			n.children = append(n.children, child)
			l.resolve(child, value, depth+1)
			continue
		}
		l.spend(child, 1, len(key.Value))
	}
	for _, merged := range merges {
		if merged = unalias(merged); !l.enter(n, merged, depth+1) {
			return
		}
		if merged.Kind != yaml.MappingNode {
			l.add(n, "<< merges only mappings; point it at the anchor of one")
			continue
		}
		l.resolveKeys(n, merged, depth+1, taken)
	}
}

// enter reports whether there is room within the limits to resolve y.
func (l *loader) enter(n *node, y *yaml.Node, depth int) bool {
	if depth > maxDepth {
		l.tooDeep(n)
	}
	return l.spend(n, 1, len(n.key)+len(y.Value))
}

func (l *loader) tooDeep(n *node) {
	l.giveUp(n, "nested more than %d levels deep; flatten it, and see that no alias is inside its own anchor", maxDepth)
}

func unquoted(y *yaml.Node) bool { return y.Kind == yaml.ScalarNode && y.Style == 0 }

func unalias(y *yaml.Node) *yaml.Node {
	if y.Kind == yaml.AliasNode {
		return y.Alias
	}
	return y
}
