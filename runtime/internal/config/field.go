package config

import (
	"cmp"
	"encoding"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/handlers"
)

// A field is a key of a mapping, as a struct's tags describe it.
type field struct {
	name     string
	index    []int
	typ      reflect.Type
	doc      string
	fallback string // the default, as it would be written
	required bool
	partial  bool // nothing below it is required
	rules
}

// rules bound a scalar, or each scalar in a list or map.
type rules struct {
	enum     []string
	oneOf    string // a kind of name in the catalog
	min, max string
	bytes    bool // a size, such as 1GiB
	path     bool // relative to the file's folder
	folder   bool // a path that is no file to read
}

var fieldCache sync.Map // of []field, by reflect.Type

// fieldsOf returns the keys of a struct type, those of embedded and inline structs included.
func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for f := range t.Fields() {
		name, flags, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		inline := f.Anonymous && name == "" || strings.Contains(flags, "inline")
		switch {
		case name == "-", !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct):
		case inline && shapeOf(f.Type) == structShape:
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
		case f.IsExported():
			fields = append(fields, newField(cmp.Or(name, snakeCase(f.Name)), f))
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func newField(name string, f reflect.StructField) field {
	tag := f.Tag.Get
	return field{
		name: name, index: f.Index, typ: f.Type,
		doc: tag("doc"), fallback: tag("default"), required: tag("required") == "true", partial: tag("partial") == "true",
		rules: rules{
			enum: splitList(tag("enum")), oneOf: tag("oneof"), min: tag("min"), max: tag("max"),
			bytes: tag("unit") == "bytes", path: tag("path") == "true" || tag("path") == "folder", folder: tag("path") == "folder",
		},
	}
}

// defaultAt returns the field's default as if it had been written at n.
func (f field) defaultAt(n *node) *node {
	value := &node{kind: scalar, parent: n.parent, key: n.key, line: n.line, text: f.fallback}
	if shapeOf(f.typ) == listShape {
		value.kind = list
		for _, item := range splitList(f.fallback) {
			value.children = append(value.children, &node{kind: scalar, parent: n.parent, key: n.key, line: n.line, text: item})
		}
	}
	return value
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z](?:[a-z]{2}|[a-rt-z]))`)

// snakeCase turns MaxIdleConns into max_idle_conns, APIKey into api_key and URLs into urls.
func snakeCase(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(name, "${1}${3}_${2}${4}"))
}

// A shape is how a Go type is written in the file. The decoder, the schema and the reference all go by it.
type shape uint8

const (
	unsupportedShape shape = iota
	textShape              // an encoding.TextUnmarshaler
	stringShape
	boolShape
	durationShape
	integerShape
	floatShape
	pointerShape
	listShape
	mapShape
	structShape
	anyShape
	optionsShape // pluginOptions
)

var secretType = reflect.TypeFor[handlers.Secret]()

func shapeOf(t reflect.Type) shape {
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return durationShape
	case t == reflect.TypeFor[pluginOptions]():
		return optionsShape
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return textShape
	case t == reflect.TypeFor[url.URL](), t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]():
		return unsupportedShape // nobody writes these as their fields or their bytes
	}
	switch k := t.Kind(); {
	case k == reflect.String:
		return stringShape
	case k == reflect.Bool:
		return boolShape
	case k >= reflect.Int && k <= reflect.Uint64:
		return integerShape
	case k == reflect.Float32 || k == reflect.Float64:
		return floatShape
	case k == reflect.Pointer:
		return pointerShape
	case k == reflect.Slice:
		return listShape
	case k == reflect.Map:
		return mapShape
	case k == reflect.Struct:
		return structShape
	case k == reflect.Interface && t.NumMethod() == 0:
		return anyShape
	}
	return unsupportedShape
}
