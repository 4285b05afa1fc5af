package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
)

// explainJSON words the error of decoding a B without Go's names, and says what would have been right.
func explainJSON[B body](err error) string {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return fmt.Sprintf("field %.60q needs a JSON %s, not a JSON %.60s", field, jsonType(wrong.Type), wrong.Value)
	}
	if wrong, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Sprintf("since and until are times such as 2026-01-02T15:04:05Z, not %.60q", wrong.Value)
	}
	problem := fmt.Sprintf("%.200s", strings.TrimPrefix(err.Error(), "json: "))
	if strings.HasPrefix(problem, "unknown field") {
		problem += "; this route takes " + strings.Join(jsonFields(reflect.TypeFor[B]()), ", ")
	}
	return problem
}

func jsonType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.String, t == reflect.TypeFor[[]byte]():
		return "string"
	case kind == reflect.Bool:
		return "bool"
	case kind == reflect.Slice:
		return "array"
	case kind == reflect.Map:
		return "object"
	}
	return "integer"
}

func jsonFields(t reflect.Type) (names []string) {
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}
