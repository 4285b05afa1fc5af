package template_test

import (
	"encoding/json"
	"encoding/xml"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/template"
)

type parser func(string) (*template.Template, error)

func asURL(text string) (*template.Template, error) {
	t, _, err := template.URL(text)
	return t, err
}

func as(contentType string) parser {
	return func(text string) (*template.Template, error) { return template.Body(text, contentType) }
}

var asJSON, asText = as("application/json; charset=utf-8"), as("text/plain")

// render fills text from a message whose header V is v.
func render(t testing.TB, parse parser, text, v string) (string, error) {
	t.Helper()
	parsed, err := parse(text)
	require.NoError(t, err, text)
	return parsed.Render(&template.Input{Message: &handlers.Message{
		ID: "id-1", Subject: "orders.eu.placed", Key: "k", Attempt: 2, Sequence: 7, Time: time.Unix(0, 0), Header: nats.Header{"v": {v}},
		Data: []byte(`{"n": 12345678901234567890, "s": "a\"b", "none": null, "list": [{"x.y": true}], "#": 1, "a*": 2, "@this": 3}`),
	}})
}

func TestRender(t *testing.T) {
	for _, c := range []struct {
		parse         parser
		text, v, want string
	}{
		{asText, `{{id}} {{ key }} {{attempt}} {{sequence}} {{time}} {{subject}} {{subject.2}}`, "", "id-1 k 2 7 1970-01-01T00:00:00Z orders.eu.placed eu"},
		{asText, `{{ body.n }} {{ body.s }} {{ body.list.0."x.y" }} {{ body.list }}`, "", `12345678901234567890 a"b true [{"x.y": true}]`},
		{asText, `{{ body.# }}{{ body.a* }}{{ body.@this }}`, "", "123"},
		{asText, `{{ body.none | default "x" }}{{ header.W | default "}}" }}{{ "{{" }}`, "", "x}}{{"},
		{asText, `{{ header.V }}`, "{{ id }}", "{{ id }}"},
		{asJSON, `{"a":{{body.s}},"b":"\"{{body.s}}","c":{{body.none}},"d":{"e":{{attempt}}}}`, "", `{"a":"a\"b","b":"\"a\"b","c":null,"d":{"e":2}}`},
		{asJSON, `[{{ header.V }}]`, "1, 2", `["1, 2"]`},
		{as("application/x-www-form-urlencoded"), `a={{ header.V }}`, "b&c=d+", "a=b%26c%3Dd%2B"},
		{as("application/soap+xml"), `<a b="{{ header.V }}"/>`, `"><`, `<a b="&#34;&gt;&lt;"/>`},
		{as("text/xml"), `<a b="{{ header.V }}"/>`, "\t\r\n\ufffd😀", "<a b=\"&#x9;&#xD;&#xA;\ufffd😀\"/>"},
		{asURL, `https://h/{{ header.V }}?q={{ header.V }}`, "../a b?c#", "https://h/..%2Fa%20b%3Fc%23?q=..%2Fa%20b%3Fc%23"},
		{asURL, `https://h/?q={{ header.V }}`, "", "https://h/?q="},
		{asURL, `https://ü:p w@h/ä b|%2F%2{{ header.V }}?ü=a b&c[]=%`, "F", "https://%C3%BC:p%20w@h/%C3%A4%20b%7C%2F%252F?%C3%BC=a%20b&c[]=%25"},
		{asURL, `https://u{{ header.V }}:{{ header.V }}@h/`, "a@b/", "https://ua%40b%2F:a%40b%2F@h/"},
		{asURL, `https://u:{{ header.V }}@h/`, "a:b", "https://u:a%3Ab@h/"},
		{asURL, `{{ header.V }}/{{ id }}`, "https://h/a b", "https://h/a%20b/id-1"},
		{asURL, `https://{{ header.V }}.example.com/`, "acme", "https://acme.example.com/"},
		{asURL, `{{ header.V }}/{{ id }}`, "https://h/a", "https://h/a/id-1"},
		{template.Subject, `out.{{ header.V }}.{{ subject }}`, "a.b >\r\n", "out.a%2Eb%20%3E%0D%0A.orders.eu.placed"},
		{template.File, `keys/{{ header.V }}`, "acme.eu", "keys/acme.eu"},
	} {
		got, err := render(t, c.parse, c.text, c.v)
		assert.NoError(t, err, c.text)
		assert.Equal(t, c.want, got)
	}
}

func TestAValueThatIsMissingOrUnfitIsPermanentAndNamed(t *testing.T) {
	for _, c := range []struct {
		parse          parser
		text, v, field string
	}{
		{asJSON, `{{ body.list.1 }}`, "", "body.list.1"},
		{asText, `{{ body.none }}`, "", "body.none"},
		{asText, `{{ header.W }}`, "", "header.W"},
		{asText, `{{ subject.4 }}`, "", "subject.4"},
		{asURL, `https://h/{{ header.V }}`, "..", "header.V"},
		{asURL, `https://h/{{ header.V }}`, "", "header.V"},
		{asURL, `https://h/.{{ header.V }}`, ".", "header.V"},
		{asURL, `https://{{ header.V }}:pw@h/`, "admin:s3cr3t", "header.V"},
		{asURL, `https://{{ header.V }}.example.com`, "s3cr3t/", "header.V"},
		{asURL, `{{ header.V }}`, "file:///s3cr3t", "header.V"},
		{template.Header, `{{ header.V }}`, "s3cr3t\r\nB: c", "header.V"},
		{template.Subject, `a.{{ header.V }}`, "", "header.V"},
		{template.File, `keys/{{ header.V }}`, "../s3cr3t", "header.V"},
		{template.File, `keys/{{ header.V }}/key`, "..", "header.V"},
		{asText, strings.Repeat(`{{ header.V }}`, 5), strings.Repeat("x", 16<<20), "header.V"},
	} {
		_, err := render(t, c.parse, c.text, c.v)
		require.ErrorContains(t, err, c.field, c.text)
		assert.NotContains(t, err.Error(), "s3cr3t")
		assert.Equal(t, []string{"permanent"}, handlers.MarksOf(err).Classes, c.text)
	}
}

func TestABodyNeverCarriesDamagedText(t *testing.T) {
	const refused = ""
	for _, c := range []struct {
		parse               parser
		text, payload, want string
	}{
		{asJSON, `{{ body }}`, "\xff\x00", refused},
		{asJSON, `"{{ body }}"`, "caf\xe9", refused},
		{asJSON, `{{ body }}`, "[\"caf\xe9\"]", refused},
		{asJSON, `{{ body.0 }}`, "[\"caf\xe9\"]", refused},
		{asJSON, `"{{ body.0 }}"`, `["\ud83d"]`, refused},
		{asURL, `http://h/{{ body.0 }}`, `["\ud83d"]`, refused},
		{as("text/xml"), `{{ body.0 }}`, `["\u0000"]`, refused},
		{as("text/xml"), `{{ body }}`, "\v", refused},
		{as("text/xml"), `{{ body }}`, "\uffff", refused},
		{as("text/html"), `{{ body }}`, "caf\xe9", refused},
		{asJSON, `{{ body.0 }}`, `["\ud83d"]`, `"\ud83d"`},
		{asJSON, `"{{ body.0 }}"`, `["\u0000\uFFFD` + "\ufffd" + `\ud83d\ude00"]`, `"\u0000` + "\ufffd\ufffd" + `😀"`},
		{asText, `{{ body }}`, "\xff\x00", "\xff\x00"},
	} {
		parsed, err := c.parse(c.text)
		require.NoError(t, err)
		got, err := parsed.Render(&template.Input{Message: &handlers.Message{Data: []byte(c.payload)}})
		assert.Equal(t, c.want, got, "%s of %q", c.text, c.payload)
		if c.want == refused && assert.ErrorContains(t, err, "body") {
			assert.Equal(t, []string{"permanent"}, handlers.MarksOf(err).Classes)
		}
	}
}

func TestBadTemplatesAreRefused(t *testing.T) {
	for _, c := range []struct {
		parse parser
		texts []string
	}{
		{asText, []string{`{{ id`, `{{}}`, `{{ .Subject }}`, `{{ header }}`, `{{ subject.0 }}`, `{{ body. }}`, `{{ body.a[0] }}`, `{{ id | upper }}`}},
		{asJSON, []string{`{"a": {{ id }}`, `"\{{ id }}"`, `1{{ attempt }}`, `{ {{ id }}: 1}`, `text`}},
		{as("application/octet-stream"), []string{`{{ body }}`}},
		{as("multipart/mixed; key=s3cr3t"), []string{`{{ body }}`}},
		{asURL, []string{``, `h/s3cr3t`, `ftp://h`, `http://`, `http://h:99999`, `http://u:s3cr3t@h h/`, "http://h/\n", `http://bücher.example`, `http://h/#{{ id }}`, `https://example.com{{ id }}`, `http{{ id }}://h`}},
		{template.Header, []string{"a\nb", `Bearer a{{s3cr3t}}b`}},
		{template.Subject, []string{``, `a..b`, `a.*`, `a.>`, `a b`}},
	} {
		for _, text := range c.texts {
			_, err := c.parse(text)
			require.Error(t, err, text)
			assert.NotContains(t, err.Error(), "s3cr3t")
		}
	}
}

func TestURLKnowsWhoChoosesTheHost(t *testing.T) {
	for text, want := range map[string]bool{
		`https://h/{{id}}`: false, `https://h?a={{id}}`: false, `https://h/?next=https://{{id}}`: false,
		`https://{{id}}:{{key}}@h/`: false, `https://u@{{key}}/`: true, `https://{{key}}/@me`: true,
		`{{header.U}}`: true, `https://{{key}}/`: true, `https://api-{{key}}.example.com`: true, `http://h:{{key}}/`: true,
	} {
		_, chosen, err := template.URL(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, chosen, text)
	}
}

func FuzzAValueStaysAValue(f *testing.F) {
	for _, seed := range []string{`a`, `"},{"`, `\`, "a/../b?c=d&e#f", "%2F+ ", "\x00\xff\r\n", "{{ id }}", "a.*.>", "<&\r\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, v string) {
		document, err := render(t, asJSON, `[{{ header.V }}, "<{{ header.V }}>"]`, v)
		require.Equal(t, utf8.ValidString(v), err == nil)
		if err == nil {
			var list []string
			require.NoError(t, json.Unmarshal([]byte(document), &list))
			assert.Equal(t, []string{v, "<" + v + ">"}, list)
		}

		if document, err := render(t, as("text/xml"), `<a>{{ header.V }}</a>`, v); err == nil {
			var text string
			require.NoError(t, xml.Unmarshal([]byte(document), &text))
			assert.Equal(t, v, text)
		}

		if text, err := render(t, asURL, `https://h/{{ header.V }}/z?q={{ header.V }}`, v); err == nil {
			u, err := template.ParseURL(text)
			require.NoError(t, err)
			assert.Equal(t, "/"+v+"/z", u.Path)
			assert.Equal(t, 2, strings.Count(u.EscapedPath(), "/"))
			assert.Equal(t, url.Values{"q": {v}}, u.Query())
		}

		if subject, err := render(t, template.Subject, `a.{{ header.V }}`, v); err == nil {
			token := strings.TrimPrefix(subject, "a.")
			assert.False(t, strings.ContainsAny(token, ".*> \t\r\n"))
			unescaped, _ := url.PathUnescape(token)
			assert.Equal(t, v, unescaped)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(`{"a": {{ body.list.0."x.y" | default "z" }}, "b": "{{ header.V }}"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := asJSON(text); err != nil {
			return
		}
		if document, err := render(t, asJSON, text, `"\`); err == nil {
			assert.True(t, json.Valid([]byte(document)), document)
		}
	})
}
