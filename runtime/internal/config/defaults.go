package config

import (
	"errors"
	"slices"

	"github.com/knadh/koanf/v2"
)

// applyDefaults lays each group over `defaults`. Mappings merge by key; anything else replaces.
func (l *loader) applyDefaults(root *node) {
	defaults, groups := root.get("defaults"), root.get("groups").entries()
	var values, text int
	defaults.walk(func(n *node) { values, text = values+1, text+len(n.key)+len(n.text) })
	if !l.spend(defaults, values*len(groups), text*len(groups)) {
		return
	}
	for i, group := range groups {
		if group.kind != mapping && group.kind != absent {
			continue
		}
		merged, err := overlay(inherited(defaults, group), group)
		if err != nil {
			l.reject(group, "cannot apply defaults: %v", err)
			continue
		}
		groups[i] = merged
	}
}

// inherited returns the defaults without those that would clash with the group's own settings.
func inherited(defaults, group *node) *node {
	if handler := group.find("handler"); handler != nil && handler.text != defaults.get("handler").text || !defaults.has("handler") {
		defaults = without(defaults, "options")
	}
	if group.has("rate_limit") { // half of one rate and half of another is no rate that anyone chose
		defaults = without(defaults, "rate_limit")
	}
	retry := defaults.get("retry")
	switch own := group.get("retry"); {
	case retry.kind != mapping:
		return defaults
	case own.has("delays"):
		retry = without(without(retry, exponentialKeys...), "jitter")
	case slices.ContainsFunc(exponentialKeys, own.has):
		retry = without(retry, "delays")
	}
	defaults = without(defaults, "retry")
	defaults.children = append(defaults.children, retry)
	return defaults
}

// without returns a copy of a mapping that lacks some keys.
func without(n *node, keys ...string) *node {
	rest := *n
	rest.children = slices.DeleteFunc(slices.Clone(n.entries()), func(child *node) bool { return slices.Contains(keys, child.key) })
	return &rest
}

// overlay merges mappings with koanf, the later over the earlier.
func overlay(mappings ...*node) (*node, error) {
	var table nodeTable
	k := koanf.New(".")
	for _, n := range mappings {
		if err := k.Load(table.layer(n), nil); err != nil {
			return nil, err
		}
	}
	return table.mapping(k.Raw()), nil
}

// A nodeTable lets nodes pass through koanf as numbers, so that they come back with their lines.
type nodeTable []*node

// A layer is a mapping as a koanf.Provider. Its key "" is the mapping's own number; the file's keys have a prefix.
type layer map[string]any

func (l layer) Read() (map[string]any, error) { return l, nil }
func (layer) ReadBytes() ([]byte, error)      { return nil, errors.ErrUnsupported }

func (t *nodeTable) add(n *node) int {
	*t = append(*t, n)
	return len(*t) - 1
}

func (t *nodeTable) layer(n *node) layer {
	m := layer{"": t.add(n)}
	for _, child := range n.entries() {
		if child.kind == mapping {
			m["_"+child.key] = map[string]any(t.layer(child))
		} else {
			m["_"+child.key] = t.add(child)
		}
	}
	return m
}

func (t *nodeTable) mapping(m map[string]any) *node {
	merged := *(*t)[m[""].(int)]
	merged.kind, merged.children = mapping, nil
	delete(m, "")
	for _, value := range valuesByKey(m) {
		if nested, ok := value.(map[string]any); ok {
			merged.children = append(merged.children, t.mapping(nested))
		} else {
			merged.children = append(merged.children, (*t)[value.(int)])
		}
	}
	return &merged
}
