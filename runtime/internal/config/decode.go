package config

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/weir/weir/handlers"
)

// decode fills v from n, reports all that is wrong with it, and returns whether nothing was.
// A list keeps one element for each item, good or bad, so that later checks can pair them up.
func (l *loader) decode(n *node, v reflect.Value, r rules) bool {
	switch shapeOf(v.Type()) {
	case optionsShape:
		return true
	case pointerShape:
		v.Set(reflect.New(v.Type().Elem()))
		return l.decode(n, v.Elem(), r)
	case structShape:
		return l.decodeStruct(n, v)
	case listShape:
		items, ok := n.items(), true
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			if item.kind == absent && shapeOf(v.Type().Elem()) != anyShape {
				l.reject(item, "the item is empty; give it a value, or remove it")
			}
			ok = l.decode(item, v.Index(i), r) && ok
		}
		return ok
	case mapShape:
		return l.expect(n, mapping) && l.decodeMap(n, v, r)
	case anyShape:
		ok := true
		n.walk(func(n *node) { ok = ok && !n.rejected })
		if value := untyped(n); value != nil {
			v.Set(reflect.ValueOf(value))
		}
		return ok
	case unsupportedShape:
		l.reject(n, "the plugin declares this as %s, which no file can fill; change the type in its options", v.Type())
		return false
	}
	return l.expect(n, scalar) && l.decodeScalar(n, v, r)
}

func (l *loader) expect(n *node, want kind) bool {
	if n.kind == want || n.kind == absent && want == mapping {
		return !n.rejected
	}
	remedy := "write key: value pairs, indented below it or inside {...}"
	if want == scalar {
		remedy = "write one value, in quotes if it starts with [ or { or holds a colon and a space"
	}
	l.reject(n, "expected %s, found %s; %s", want, n.kind, remedy)
	return false
}

func (l *loader) decodeMap(n *node, v reflect.Value, r rules) bool {
	t, ok := v.Type(), true
	v.Set(reflect.MakeMapWithSize(t, len(n.children)))
	for _, child := range n.children {
		if s := shapeOf(t.Elem()); child.kind == absent && s != structShape && s != anyShape {
			ok = !l.cutAtComma(child) && !l.missesSpace(child) && ok
			continue
		}
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		if !l.decode(keyOf(child), key, rules{}) {
			ok = false
			continue
		}
		if v.MapIndex(key).IsValid() {
			l.reject(child, "duplicate key, spelled another way; keep one of them")
		}
		ok = l.decode(child, value, r) && ok
		v.SetMapIndex(key, value)
	}
	return ok
}

// keyOf returns an entry's key as a value.
func keyOf(entry *node) *node {
	return &node{kind: scalar, parent: entry.parent, key: entry.key, line: entry.line, text: entry.key}
}

func (l *loader) decodeStruct(n *node, v reflect.Value) bool {
	if ref, ok := v.Addr().Interface().(nameable); ok && n.kind == scalar {
		name, oneOf := ref.nameField()
		return l.decode(n, reflect.ValueOf(name).Elem(), rules{oneOf: oneOf})
	}
	if !l.expect(n, mapping) {
		return false
	}
	fields := fieldsOf(v.Type())
	meant, ok := l.checkKeys(n, fields)
	for _, f := range fields {
		if f.required && slices.Contains(meant, f.name) && !n.has(f.name) {
			continue // misspelled, which has been said
		}
		ok = l.decodeField(n.get(f.name), v.FieldByIndex(f.index), f) && ok
	}
	return ok && l.validate(n, v)
}

func (l *loader) decodeField(n *node, v reflect.Value, f field) bool {
	if f.partial {
		l.partial = true
		defer func() { l.partial = false }()
	}
	if n.kind == absent && f.fallback != "" {
		n = f.defaultAt(n)
	}
	switch required := f.required && !l.partial; {
	case required && n.kind == absent:
		l.add(n, "missing; %s", strings.TrimSuffix("add it: "+lowerFirst(f.doc), ": "))
		return false
	case required && n.text == "" && len(n.children) == 0 && (n.kind != mapping || shapeOf(f.typ) == mapShape):
		l.reject(n, "empty; %s", strings.TrimSuffix("fill it in: "+lowerFirst(f.doc), ": "))
		return false
	case n.kind == absent && shapeOf(f.typ) != structShape:
		return true
	}
	return l.decode(n, v, f.rules)
}

// lowerFirst makes the first sentence of a description fit in the middle of a message.
func lowerFirst(doc string) string {
	doc, _, _ = strings.Cut(strings.TrimSuffix(doc, "."), ". ")
	if len(doc) > 1 && doc[0] >= 'A' && doc[0] <= 'Z' && (doc[1] < 'A' || doc[1] > 'Z') {
		return strings.ToLower(doc[:1]) + doc[1:]
	}
	return doc
}

// decodeOver changes the fields of *target that n has values for, and leaves the rest.
func (l *loader) decodeOver(n *node, target any) {
	v := reflect.ValueOf(target).Elem()
	for _, f := range fieldsOf(v.Type()) {
		if n.has(f.name) {
			l.decode(n.get(f.name), v.FieldByIndex(f.index), f.rules)
		}
	}
}

// consumerFields are the remedies for fields of a JetStream consumer's config that a group has by another name.
// A group does take ack_wait and max_ack_pending, so people try these too.
var consumerFields = map[string]string{
	"durable_name":    "the group's name is the durable's",
	"filter_subject":  "use subjects",
	"filter_subjects": "use subjects",
	"deliver_policy":  "use start_at",
	"ack_policy":      "use ack",
	"max_deliver":     "use retry.max_attempts",
	"backoff":         "use retry.delays",
}

// checkKeys reports the keys of n that are no field, and returns the fields that they were likely meant for.
func (l *loader) checkKeys(n *node, fields []field) (meant []string, ok bool) {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	for _, child := range n.children {
		switch key, _, _ := strings.Cut(child.key, ":"); {
		case slices.Contains(names, child.key):
		case !slices.Contains(names, key) && l.cutAtComma(child):
			meant = append(meant, "")
		case l.missesSpace(child):
			meant = append(meant, key)
		case len(names) == 0:
			l.add(keyOf(child), "unknown key; remove it: this plugin has no options")
			meant = append(meant, "")
		case consumerFields[child.key] != "" && slices.Contains(names, "max_ack_pending"):
			l.add(keyOf(child), "unknown key; %s", consumerFields[child.key])
			meant = append(meant, "")
		default:
			l.add(keyOf(child), "unknown key; %s", suggest(child.key, names, "check its indentation, or look it up in `weir schema`"))
			meant = append(meant, nearest(child.key, names))
		}
	}
	return meant, len(meant) == 0
}

// missesSpace reports {key:value}, which YAML reads as one key. The value may be a secret.
func (l *loader) missesSpace(entry *node) bool {
	key, _, found := strings.Cut(entry.key, ":")
	if !found || entry.kind != absent {
		return false
	}
	l.add(&node{parent: entry.parent, key: key, line: entry.line}, "no space follows the colon; write key: value")
	return true
}

// cutAtComma reports {key: a,b}, in which YAML reads b as a key. It may be the rest of a secret.
func (l *loader) cutAtComma(entry *node) bool {
	if entry.tail {
		l.add(&node{parent: entry.parent.parent, key: entry.parent.key, line: entry.line},
			"what follows a comma is not a setting; write key: value there, or quote a value that holds a comma")
		entry.rejected = true
	}
	return entry.tail
}

// validate runs a plugin's own checks on a struct that decoded cleanly.
func (l *loader) validate(n *node, v reflect.Value) bool {
	validator, ok := v.Addr().Interface().(interface{ Validate() error })
	if !ok || l.partial {
		return true
	}
	err := guarded(validator.Validate)
	l.addPluginError(n, n, err)
	return err == nil
}

// addPluginError reports each of the errors joined in err, on the line of the key that it names below at.
func (l *loader) addPluginError(options, at *node, err error) {
	switch err := err.(type) { //nolint:errorlint // this walks the tree of errors, one level at a time
	case nil:
	case interface{ Unwrap() []error }:
		for _, each := range err.Unwrap() {
			l.addPluginError(options, at, each)
		}
	default:
		if keyed, ok := errors.AsType[handlers.OptionError](err); ok {
			l.addPluginError(options, at.descend(keyed.Key), keyed.Err)
		} else {
			l.add(at, "%s", scrub(err, options))
		}
	}
}

// untyped returns n as maps, slices and scalars. A value from a variable is always a string.
func untyped(n *node) any {
	switch n.kind {
	case mapping:
		m := make(map[string]any, len(n.children))
		for _, child := range n.children {
			m[child.key] = untyped(child)
		}
		return m
	case list:
		items := make([]any, len(n.children))
		for i, child := range n.children {
			items[i] = untyped(child)
		}
		return items
	case scalar:
		var value any
		if y := n.written; y != nil && slices.Contains([]string{"!!int", "!!float", "!!bool"}, y.ShortTag()) && y.Decode(&value) == nil {
			return value
		}
		return n.text
	}
	return nil
}
