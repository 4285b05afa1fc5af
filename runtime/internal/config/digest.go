package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"reflect"
)

// revision digests a plan's settings, without its secrets.
func revision(p *Plan) string {
	h := sha256.New()
	nats := p.NATS
	nats.URLs, nats.Token, nats.Password = nil, "", ""
	for _, url := range p.NATS.URLs {
		nats.URLs = append(nats.URLs, hideURLPasswords(url))
	}
	write(h, p.Name, nats, p.Admin.Listen, p.Admin.TLS, p.Log, p.ShutdownTimeout, p.Storage, p.Streams)
	for _, token := range p.Admin.Tokens {
		write(h, token.Name, token.Role)
	}
	for _, breaker := range p.Breakers() {
		write(h, breaker)
	}
	for _, limit := range p.Limits() {
		write(h, limit)
	}
	for _, g := range p.Groups {
		plain := *g
		plain.Routes, plain.Middleware, plain.Breaker, plain.Limits = nil, nil, nil, nil
		write(h, plain)
		for _, route := range g.Routes {
			write(h, route.Subject, route.Headers, route.Handler.Name, route.Handler.publicDigest)
		}
		for _, middleware := range g.Middleware {
			write(h, middleware.Name, middleware.publicDigest)
		}
		write(h, g.breakerName(), g.limitNames())
	}
	return hex.EncodeToString(h.Sum(nil)[:6])
}

// write adds values to a digest. They are plain data, which JSON spells the same way in every process.
func write(h hash.Hash, values ...any) {
	if err := json.NewEncoder(h).Encode(values); err != nil {
		fmt.Fprint(h, values...) // an untyped option may be .nan or .inf
	}
}

// An optionsDigest sums up decoded options twice: with their secrets, to notice any change, and without.
// Options that decode alike have the same digests, however they were spelled.
type optionsDigest struct{ full, public hash.Hash }

func digestOptions(v reflect.Value, n *node) (full, public string) {
	d := optionsDigest{sha256.New(), sha256.New()}
	d.add(v, n)
	return string(d.full.Sum(nil)), string(d.public.Sum(nil))
}

func (d optionsDigest) add(v reflect.Value, n *node) {
	switch shapeOf(v.Type()) {
	case pointerShape, anyShape:
		if d.mark(v.IsNil()); !v.IsNil() {
			d.add(v.Elem(), n)
		}
	case structShape:
		for _, f := range fieldsOf(v.Type()) {
			child := n.get(f.name)
			if child.kind == absent && f.fallback != "" {
				child = f.defaultAt(child)
			}
			d.add(v.FieldByIndex(f.index), child)
		}
	case listShape:
		d.mark(v.Len())
		for i, item := range n.items()[:min(v.Len(), len(n.items()))] {
			d.add(v.Index(i), item)
		}
	case mapShape:
		d.mark(v.Len())
		entries := map[string]*node{}
		for _, entry := range n.entries() {
			entries[entry.key] = entry
		}
		for _, entry := range valuesByKey(entries) {
			key := reflect.New(v.Type().Key()).Elem()
			if key.Kind() == reflect.Interface {
				key.Set(reflect.ValueOf(entry.key))
			}
			if parseScalar(entry.key, key, rules{}) == nil && v.MapIndex(key).IsValid() {
				d.mark(entry.key)
				d.add(v.MapIndex(key), entry)
			}
		}
	case textShape, stringShape:
		d.addText(v, n)
	case unsupportedShape:
	default:
		d.mark(v.Interface())
	}
}

func (d optionsDigest) addText(v reflect.Value, n *node) {
	write(d.full, []byte(n.text)) // as bytes, because a key from a file need not be UTF-8
	switch {
	case v.Type() == secretType:
	case len(n.secrets) > 0 && n.written != nil:
		write(d.public, hideURLPasswords(n.written.Value))
	default:
		write(d.public, hideURLPasswords(n.text))
	}
}

func (d optionsDigest) mark(value any) {
	write(d.full, value)
	write(d.public, value)
}
