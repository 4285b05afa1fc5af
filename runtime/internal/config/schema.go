package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Schema returns the file's JSON Schema, with the options of every plugin in this binary.
func Schema() ([]byte, error) { return schemaFor(registered()) }

// A schema is the part of JSON Schema draft 7 that is used here; that draft is the one that editors know best.
type schema struct {
	Dialect              string             `json:"$schema,omitempty"`
	Title                string             `json:"title,omitempty"`
	Description          string             `json:"description,omitempty"`
	Ref                  string             `json:"$ref,omitempty"`
	Type                 any                `json:"type,omitempty"` // a name, or several
	Enum                 []any              `json:"enum,omitempty"`
	Const                string             `json:"const,omitempty"`
	Default              any                `json:"default,omitempty"`
	Pattern              string             `json:"pattern,omitempty"`
	Minimum              json.Number        `json:"minimum,omitempty"`
	Maximum              json.Number        `json:"maximum,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	Required             []string           `json:"required,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	PatternProperties    map[string]*schema `json:"patternProperties,omitempty"`
	AdditionalProperties any                `json:"additionalProperties,omitempty"` // false, or a schema
	AnyOf                []*schema          `json:"anyOf,omitempty"`
	AllOf                []*schema          `json:"allOf,omitempty"`
	If                   *schema            `json:"if,omitempty"`
	Then                 *schema            `json:"then,omitempty"`
	Definitions          map[string]*schema `json:"definitions,omitempty"`
}

// referencePattern matches text that is not known until it is expanded.
const referencePattern = `\$\{`

func schemaFor(c catalog) ([]byte, error) {
	b := schemaBuilder{catalog: c, definitions: map[string]*schema{}, defined: map[definitionKey]string{}}
	root := b.object(reflect.TypeFor[fileSpec](), false)
	root.Dialect, root.Title, root.Type = "http://json-schema.org/draft-07/schema#", "Weir configuration", "object"
	root.PatternProperties = map[string]*schema{"^" + extensionPrefix: {Description: "Ignored: a place for YAML anchors."}}
	root.Definitions = b.definitions
	data, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("write the schema: %w", err)
	}
	return append(data, '\n'), nil
}

type schemaBuilder struct {
	catalog
	definitions map[string]*schema
	defined     map[definitionKey]string
}

type definitionKey struct {
	typ     reflect.Type
	partial bool
}

// of describes a type. Below a partial one no key is required, because `defaults` may supply it.
func (b *schemaBuilder) of(t reflect.Type, r rules, partial bool) *schema {
	switch shapeOf(t) {
	case pointerShape:
		return b.of(t.Elem(), r, partial)
	case listShape:
		item := b.of(t.Elem(), r, false)
		return &schema{AnyOf: []*schema{{Type: []string{"array", "null"}, Items: item}, item}}
	case mapShape:
		return &schema{Type: []string{"object", "null"}, AdditionalProperties: b.of(t.Elem(), r, partial)}
	case structShape:
		object := b.define(t, partial || t == reflect.TypeFor[groupSpec]())
		if ref, ok := reflect.New(t).Interface().(nameable); ok {
			_, oneOf := ref.nameField()
			return &schema{AnyOf: []*schema{b.scalar(reflect.TypeFor[string](), rules{oneOf: oneOf}), object}}
		}
		return object
	case anyShape, optionsShape, unsupportedShape:
		return &schema{}
	}
	return b.scalar(t, r)
}

// define describes a struct once and refers to it, so that a type may contain itself.
func (b *schemaBuilder) define(t reflect.Type, partial bool) *schema {
	key := definitionKey{t, partial}
	name, ok := b.defined[key]
	if !ok {
		base, _, _ := strings.Cut(cmp.Or(t.Name(), "options"), "[")
		if pkg, _, named := strings.Cut(t.String(), "."); named && t.Name() != "" {
			base = pkg + "." + base
		}
		name = base
		for i := 2; b.definitions[name] != nil; i++ {
			name = fmt.Sprint(base, i)
		}
		b.defined[key], b.definitions[name] = name, &schema{}
		b.definitions[name] = b.object(t, partial)
	}
	return &schema{Ref: "#/definitions/" + name}
}

func (b *schemaBuilder) object(t reflect.Type, partial bool) *schema {
	s := &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, AdditionalProperties: false}
	for _, f := range fieldsOf(t) {
		property := b.of(f.typ, f.rules, partial)
		property.Description, property.Default = f.doc, defaultValue(f)
		s.Properties[f.name] = property
		if f.required && !partial {
			s.Required = append(s.Required, f.name)
		}
		switch f.oneOf {
		case "handler":
			s.AllOf = b.optionsByPlugin(f.name, b.handlers)
		case "middleware":
			s.AllOf = b.optionsByPlugin(f.name, b.middleware)
		}
	}
	return s
}

// optionsByPlugin ties `options` to the plugin that key names.
func (b *schemaBuilder) optionsByPlugin(key string, plugins map[string]reflect.Type) (cases []*schema) {
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		cases = append(cases, &schema{
			If:   &schema{Required: []string{key}, Properties: map[string]*schema{key: {Const: name}}},
			Then: &schema{Properties: map[string]*schema{"options": b.of(plugins[name], rules{}, true)}},
		})
	}
	return cases
}

// scalar also admits what the decoder does: null, a ${reference}, and a number in quotes.
func (b *schemaBuilder) scalar(t reflect.Type, r rules) *schema {
	typed := func(name, pattern string) *schema {
		return &schema{Type: []string{name, "string", "null"}, Pattern: pattern + "|" + referencePattern}
	}
	switch s := shapeOf(t); {
	case r.oneOf != "":
		names, _ := b.names(r.oneOf)
		b.definitions[r.oneOf] = choice(names, stringShape)
		return &schema{Ref: "#/definitions/" + r.oneOf}
	case len(r.enum) > 0:
		return choice(r.enum, s)
	case s == boolShape:
		return typed("boolean", "^([Tt]rue|[Ff]alse|[Yy]es|[Nn]o|[Oo]n|[Oo]ff)$") //nolint:misspell // It is a pattern.
	case s == durationShape:
		return &schema{Type: []string{"string", "null"}, Pattern: durationPattern + "|" + referencePattern}
	case s == integerShape && r.bytes:
		return typed("integer", sizePattern)
	case s == integerShape || s == floatShape:
		number := typed("number", numberPattern)
		if s == integerShape {
			number = typed("integer", numberPattern)
		}
		number.Minimum, number.Maximum = json.Number(r.min), json.Number(r.max)
		return number
	}
	return &schema{Type: []string{"string", "number", "boolean", "null"}}
}

func choice(words []string, s shape) *schema {
	options := []*schema{{Type: []string{"string", "null"}, Pattern: referencePattern}}
	if len(words) > 0 {
		options = slices.Insert(options, 0, &schema{Enum: literals(words, s)})
	}
	return &schema{AnyOf: options}
}

func defaultValue(f field) any {
	t := f.typ
	for shapeOf(t) == pointerShape {
		t = t.Elem()
	}
	switch {
	case f.fallback == "":
		return nil
	case shapeOf(t) == listShape:
		return literals(splitList(f.fallback), shapeOf(t.Elem()))
	}
	return literals([]string{f.fallback}, shapeOf(t))[0]
}

// literals turns words from a tag into JSON values.
func literals(words []string, s shape) []any {
	values := make([]any, len(words))
	for i, word := range words {
		if values[i] = word; (s == boolShape || s == integerShape || s == floatShape) && json.Valid([]byte(word)) {
			values[i] = json.RawMessage(word)
		}
	}
	return values
}
