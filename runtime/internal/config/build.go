package config

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// plan makes the Plan from a decoded file, and checks what a key's tags cannot: names, references and combinations.
// It goes on past values that failed to decode, so that one run finds every problem.
func (l *loader) plan(root *node, spec *fileSpec) *Plan {
	nats := root.get("nats")
	p := &Plan{
		Name:            spec.Name,
		NATS:            l.nats(nats, spec.NATS),
		Admin:           l.admin(root.get("admin"), spec.Admin),
		Log:             spec.Log,
		ShutdownTimeout: spec.ShutdownTimeout,
		Storage:         l.storage(root.get("storage"), spec.Storage, spec.Name),
		tokenInFile:     nats.get("token").fromFile,
		passwordInFile:  nats.get("password").fromFile,
	}
	p.Streams = l.streams(root.get("streams"), spec.Streams, reservedSubjects(p))
	l.checkIdentifier(root.get("name"), 64)
	l.checkDefaultOptions(root.get("defaults"), spec.Defaults.Handler)

	named := l.namedPolicies(root, spec)
	for _, n := range root.get("groups").entries() {
		g := l.group(n, spec.Groups[n.key], named)
		if g.Cumulative && spec.Streams[g.Stream].Retention == "workqueue" {
			l.add(n.get("ack"), "a workqueue stream allows no cumulative acks; use ack: explicit, or another retention")
		}
		if g.Stream == p.Storage.DeadLetters.Stream {
			l.add(n.get("stream"), "this is the fleet's own dead-letter stream; use `weir dlq replay` to handle dead letters again")
		}
		p.Groups = append(p.Groups, g)
	}
	slices.SortFunc(p.Groups, func(a, b *Group) int { return cmp.Compare(a.Name, b.Name) })
	return p
}

func (l *loader) nats(n *node, nats NATS) NATS {
	if n.has("url") {
		nats.URLs = l.serverURLs(n.get("url"))
	}
	if nats.Embedded != nil {
		nats.URLs = nil
		for _, key := range []string{"url", "credentials", "nkey", "token", "user", "password", "tls"} {
			if setting := n.get(key); setting.text != "" || setting.kind > scalar {
				l.add(setting, "the embedded server takes no %s; remove this, or embedded", key)
			}
		}
		listen := n.get("embedded").get("listen")
		if l.checkAddress(listen); listen.kind == scalar && !isLoopback(listen.text) {
			l.add(listen, "the embedded server has no logins, so it listens only on loopback; use 127.0.0.1, or run a nats-server and set url")
		}
		return nats
	}

	if nats.Credentials != "" && nats.NKey != "" {
		l.add(n.get("nkey"), "credentials already holds a seed; keep one of credentials and nkey")
	}
	if nats.Token != "" && nats.User != "" {
		l.add(n.get("token"), "a connection logs in by token or by user, not both; keep one")
	}
	if nats.Password != "" && !n.has("user") {
		l.add(n.get("password"), "a password needs a user; add nats.user")
	}
	if tls := n.get("tls"); tls.has("cert") != tls.has("key") {
		l.add(tls, "cert and key go together; give both, or neither")
	}
	if nats.Domain != "" {
		l.checkToken(n.get("domain"), "domain")
	}
	if prefix := n.get("inbox_prefix"); prefix.text != "" && (subjectFault(prefix.text) != "" || strings.ContainsAny(prefix.text, "*>")) {
		l.add(prefix, "%s is not a prefix; write a subject without wildcards or a final dot, such as _INBOX_weir", prefix.shown())
	}
	return nats
}

// serverURLs never quotes a URL: a broken one can hold a password anywhere.
func (l *loader) serverURLs(n *node) []string {
	const remedy = "write one such as nats://127.0.0.1:4222"
	var urls []string
	for _, item := range n.items() {
		for text := range strings.SplitSeq(item.text, ",") {
			if text = strings.TrimSpace(text); text == "" {
				continue
			}
			if !strings.Contains(text, "://") {
				text = "nats://" + text
			}
			switch u, err := url.Parse(text); {
			case err != nil || u.Hostname() == "" || u.Port() != "" && !validPort(u.Port()):
				l.add(item, "not a URL; %s, with a password's special characters percent-encoded", remedy)
			case !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme):
				l.add(item, "not a NATS URL; start it with nats://, tls://, ws:// or wss://")
			}
			urls = append(urls, text)
		}
	}
	if len(urls) == 0 && !slices.ContainsFunc(n.children, func(item *node) bool { return item.rejected }) {
		l.add(n, "no URL; %s", remedy)
	}
	return urls
}

func (l *loader) admin(n *node, admin Admin) Admin {
	l.checkAddress(n.get("listen"))
	names, secrets := map[string]bool{}, map[string]bool{}
	for _, item := range n.get("tokens").items() {
		name, secret := item.get("name"), item.get("token")
		if name.text != "" && names[name.text] {
			l.add(name, "another token has this name; give each its own")
		}
		if secret.text != "" && secrets[secret.text] {
			l.add(secret, "another token has the same secret; give each its own")
		}
		if strings.ContainsFunc(secret.text, blank) {
			l.add(secret, "the secret holds a space or a control character; use one that fits in an HTTP header")
		}
		names[name.text], secrets[secret.text] = true, true
	}
	admin.Tokens = nilIfEmpty(admin.Tokens)
	return admin
}

func (l *loader) storage(n *node, s Storage, fleet string) Storage {
	l.checkIdentifier(n.get("state").get("bucket"), 200)
	l.checkToken(n.get("dead_letters").get("stream"), "stream's name")
	s.State.Bucket = cmp.Or(s.State.Bucket, "weir_"+fleet)
	s.DeadLetters.Stream = cmp.Or(s.DeadLetters.Stream, "weir_"+fleet+"_dead_letters")
	return s
}

// checkSubjects checks a list of subjects, of which no two may clash.
func (l *loader) checkSubjects(n *node, clash func(a, b string) bool) {
	items := n.items()
	if len(items) > maxMatchers {
		l.add(n, "more than %d subjects; use wildcards", maxMatchers)
		return
	}
	for i, item := range items {
		l.checkSubject(item)
		for _, earlier := range items[:i] {
			if !earlier.rejected && (clash(earlier.text, item.text) || clash(item.text, earlier.text)) {
				l.add(item, "%s overlaps %s, which the server refuses; keep the wider one", item.shown(), earlier.shown())
				break
			}
		}
	}
}

func (l *loader) checkSubject(n *node) {
	if fault := subjectFault(n.text); n.kind == scalar && fault != "" {
		l.reject(n, "%s is not a subject: %s; write one such as orders.placed, orders.* or orders.>", n.shown(), fault)
	}
}

// checkToken checks a name that NATS uses as one token of a subject, and as the name of a folder.
func (l *loader) checkToken(n *node, what string) {
	const longest = 255
	if n.kind == scalar && (n.text == "" || len(n.text) > longest || strings.ContainsAny(n.text, `.*>/\`) || strings.ContainsFunc(n.text, blank)) {
		l.reject(n, `%s cannot be a %s; use 1 to %d bytes, without spaces or any of . * > / \`, n.shown(), what, longest)
	}
}

var identifier = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// checkIdentifier checks a name that goes into the name of a KV bucket.
func (l *loader) checkIdentifier(n *node, longest int) {
	if n.kind == scalar && (!identifier.MatchString(n.text) || len(n.text) > longest) {
		l.reject(n, "%s cannot name a KV bucket; use 1 to %d ASCII letters, digits, - and _", n.shown(), longest)
	}
}

func (l *loader) checkAddress(n *node) {
	if _, port, err := net.SplitHostPort(n.text); n.kind == scalar && (err != nil || !validPort(port)) {
		l.reject(n, "%s is not an address; write host:port, such as 127.0.0.1:8080", n.shown())
	}
}

func validPort(port string) bool {
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil
}

// isLoopback reports whether only this machine can reach a listener on address, which is host:port.
func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// nilIfEmpty makes an empty list and a missing one the same plan.
func nilIfEmpty[T any](s []T) []T {
	if len(s) == 0 {
		return nil
	}
	return s
}
