package config

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// The forms of scalars, shared with the schema. A scalar is read by the type that is wanted, never by how YAML would
// take it: "16" is a number where a number goes, and 007 keeps its zeros where text does.
const (
	numberPattern   = `^[-+]?([0-9][0-9_]*(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?$`
	sizePattern     = `^[0-9]+(\.[0-9]+)? ?([kKmMgGtT][iI]?)?[bB]?$`
	durationPattern = `^(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+)$`
)

var (
	numberForm = regexp.MustCompile(numberPattern)
	sizeForm   = regexp.MustCompile(sizePattern)
)

func (l *loader) decodeScalar(n *node, v reflect.Value, r rules) bool {
	if v.Type() == secretType {
		n.secrets = append(n.secrets[:len(n.secrets):len(n.secrets)], n.text)
	}
	if r.oneOf != "" {
		if names, remedy := l.names(r.oneOf); !slices.Contains(names, n.text) {
			l.unknown(n, names, remedy)
			return false
		}
	}
	if len(r.enum) > 0 && !slices.Contains(r.enum, n.text) {
		l.reject(n, "unknown value %s; %s", n.shown(), suggest(n.text, r.enum, "use "+series(r.enum, "or")))
		return false
	}

	text := n.text
	if r.path && text != "" {
		text = l.absolute(text)
		l.noteFile(n, text, r)
	}
	switch err := parseScalar(text, v, r); {
	case err != nil && shapeOf(v.Type()) == textShape:
		l.reject(n, "%s", scrub(err, n))
	case err != nil:
		l.reject(n, "%s %v", n.shown(), err)
	case compareTo(v, r.min, r) < 0:
		l.reject(n, "%s is too small; use at least %s", n.shown(), r.min)
	case compareTo(v, r.max, r) > 0:
		l.reject(n, "%s is too large; use at most %s", n.shown(), r.max)
	}
	return !n.rejected
}

// parseScalar sets v from text. Its own errors read on from the value, and don't repeat it.
func parseScalar(text string, v reflect.Value, r rules) error {
	word := strings.TrimSpace(text)
	switch shapeOf(v.Type()) {
	case textShape:
		return guarded(func() error { return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text)) })
	case stringShape:
		v.SetString(text)
	case boolShape:
		word = strings.ToLower(word)
		v.SetBool(word == "true" || word == "yes" || word == "on")
		if !v.Bool() && word != "false" && word != "no" && word != "off" {
			return errors.New("is neither true nor false; write one of those")
		}
	case durationShape:
		d, err := parseDuration(word)
		v.SetInt(int64(d))
		return err
	case integerShape:
		if r.bytes {
			size, err := humanize.ParseBytes(word)
			if err != nil || !sizeForm.MatchString(word) {
				return errors.New("is not a size; write bytes, or a number with a unit such as 512MiB or 1GB")
			}
			word = strconv.FormatUint(size, 10)
		}
		return parseInteger(word, v)
	case floatShape:
		f, err := strconv.ParseFloat(strings.ReplaceAll(word, "_", ""), v.Type().Bits())
		if err != nil || !numberForm.MatchString(word) {
			return errors.New("is not a number; write one such as 10 or 0.5")
		}
		v.SetFloat(f)
	}
	return nil
}

func parseDuration(word string) (time.Duration, error) {
	d, err := time.ParseDuration(word)
	switch {
	case err == nil:
		return d, nil
	case numberForm.MatchString(word):
		return 0, errors.New("has no unit; add ms, s, m or h, as in 30s")
	case strings.HasSuffix(word, "d"):
		return 0, errors.New("is not a duration; write days as hours, as in 72h")
	}
	return 0, errors.New("is not a duration; write one such as 500ms, 30s, 5m or 1h30m")
}

// parseInteger also takes 1_000, 1e3 and 1000.0, which programs that write JSON and YAML produce.
func parseInteger(word string, v reflect.Value) error {
	const longest = 64
	var number big.Rat
	if len(word) > longest || !numberForm.MatchString(word) {
		return errors.New("is not a whole number; write digits only")
	}
	if _, ok := number.SetString(strings.ReplaceAll(word, "_", "")); !ok || !number.IsInt() {
		return errors.New("is not a whole number; round it")
	}
	switch n := number.Num(); {
	case v.CanInt() && n.IsInt64() && !v.OverflowInt(n.Int64()):
		v.SetInt(n.Int64())
	case v.CanUint() && n.IsUint64() && !v.OverflowUint(n.Uint64()):
		v.SetUint(n.Uint64())
	case n.Sign() < 0:
		return errors.New("is too small; use a larger number")
	default:
		return errors.New("is too large; use a smaller number")
	}
	return nil
}

// compareTo compares a number with a bound from a tag. Without a bound, or a number, it returns 0.
func compareTo(v reflect.Value, bound string, r rules) int {
	if bound == "" {
		return 0
	}
	limit := reflect.New(v.Type()).Elem()
	switch {
	case parseScalar(bound, limit, r) != nil:
	case v.CanInt():
		return cmp.Compare(v.Int(), limit.Int())
	case v.CanUint():
		return cmp.Compare(v.Uint(), limit.Uint())
	case v.CanFloat():
		return cmp.Compare(v.Float(), limit.Float())
	}
	return 0
}

// guarded calls a plugin's code. A panic there must fail the reload, not the process.
func guarded(call func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the plugin panicked while checking this: %v; report it to the plugin's author", r)
		}
	}()
	return call()
}
