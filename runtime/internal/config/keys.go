package config

import (
	"reflect"
	"slices"
	"strings"
)

// Key describes a setting to people.
type Key struct {
	Path     string `json:"path"` // such as tls.cert; [] stands for a list's items and * for a mapping's keys
	Type     string `json:"type"` // such as "duration, at least 1ms"
	Default  string `json:"default,omitempty"`
	Doc      string `json:"doc,omitempty"`
	Required bool   `json:"required,omitempty"`
}

// Keys lists the settings of a plugin's options type in the order of its fields, each followed by those inside it.
func Keys(options reflect.Type) []Key { return keysBelow("", options, nil) }

// keysBelow does not enter the struct types in skip, to which it adds those that it is already inside.
func keysBelow(path string, t reflect.Type, skip []reflect.Type) (keys []Key) {
	switch shapeOf(t) {
	case pointerShape:
		return keysBelow(path, t.Elem(), skip)
	case listShape:
		return keysBelow(path+"[]", t.Elem(), skip)
	case mapShape:
		return keysBelow(path+".*", t.Elem(), skip)
	case structShape:
		if slices.Contains(skip, t) {
			return nil
		}
		for _, f := range fieldsOf(t) {
			key := Key{strings.TrimPrefix(path+"."+f.name, "."), describe(f.typ, f.rules), f.fallback, f.doc, f.required}
			keys = append(append(keys, key), keysBelow(key.Path, f.typ, append(slices.Clip(skip), t))...)
		}
	}
	return keys
}

func describe(t reflect.Type, r rules) string {
	var name string
	switch s := shapeOf(t); {
	case s == pointerShape:
		return describe(t.Elem(), r)
	case s == unsupportedShape:
		return "unsupported"
	case s == listShape:
		return "list of " + describe(t.Elem(), r)
	case s == mapShape:
		return "map of " + describe(t.Elem(), r)
	case reflect.PointerTo(t).Implements(reflect.TypeFor[nameable]()):
		return "name or settings"
	case s == structShape || s == optionsShape:
		return "settings"
	case len(r.enum) > 0:
		return series(r.enum, "or")
	case r.oneOf != "":
		return r.oneOf
	case t == secretType:
		return "secret"
	case r.path:
		return "path"
	case r.bytes:
		return "size"
	case s == boolShape:
		return "boolean"
	case s == anyShape:
		return "anything"
	case s == durationShape:
		name = "duration"
	case s == integerShape:
		name = "integer"
	case s == floatShape:
		name = "number"
	default:
		return "text"
	}
	switch {
	case r.min != "" && r.max != "":
		return name + ", " + r.min + " to " + r.max
	case r.min != "":
		return name + ", at least " + r.min
	case r.max != "":
		return name + ", at most " + r.max
	}
	return name
}
