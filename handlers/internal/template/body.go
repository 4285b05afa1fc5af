package template

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"mime"
	"strings"
	"unicode/utf8"
)

var errNotText = errors.New("is not UTF-8 text, which is all that this body can carry")

// Body parses a template for a document of a media type: JSON, a form, XML, HTML or plain text.
func Body(text, contentType string) (*Template, error) {
	if IsJSONType(contentType) {
		return parseJSON(text)
	}
	media, _, _ := mime.ParseMediaType(contentType)
	switch {
	case media == "application/x-www-form-urlencoded":
		return parse(text, escapeQuery)
	case media == "text/html" || strings.HasSuffix(media, "/xml") || strings.HasSuffix(media, "+xml"):
		return parse(text, escapeXML)
	case media == "text/plain" || !strings.Contains(text, "{{"):
		return parse(text, func(dst []byte, v value) ([]byte, error) { return append(dst, v.text...), nil })
	}
	return nil, errors.New("values cannot be escaped for the Content-Type in headers; use JSON, a form, XML, HTML or text/plain")
}

// IsJSONType reports whether a Content-Type is JSON.
func IsJSONType(contentType string) bool {
	media, _, _ := mime.ParseMediaType(contentType)
	return media == "application/json" || strings.HasSuffix(media, "+json")
}

// parseJSON makes a placeholder inside a string part of that string, and any other a JSON value of its own.
func parseJSON(text string) (*Template, error) {
	t, err := parse(text, escapeInString)
	if err != nil {
		return nil, err
	}
	var sample strings.Builder
	inString := false
	for i := range t.holes {
		sample.WriteString(t.texts[i])
		if inString = endsInString(t.texts[i], inString); inString {
			sample.WriteString("x") // invalid after a backslash, where a value could undo its own escaping
		} else {
			sample.WriteString("null")
			t.holes[i].escape, t.holes[i].asJSON = escapeJSONValue, true
		}
	}
	sample.WriteString(t.texts[len(t.holes)])
	if !json.Valid([]byte(sample.String())) {
		return nil, errors.New("is not valid JSON; mend it, or set another Content-Type in headers")
	}
	return t, nil
}

func endsInString(text string, inString bool) bool {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			inString = !inString
		}
	}
	return inString
}

func escapeInString(dst []byte, v value) ([]byte, error) {
	if !utf8.ValidString(v.text) {
		return nil, errNotText
	}
	str, err := json.Marshal(v.text)
	if err != nil {
		return nil, err
	}
	return append(dst, str[1:len(str)-1]...), nil
}

func escapeJSONValue(dst []byte, v value) ([]byte, error) {
	if !utf8.ValidString(v.text) {
		return nil, errNotText
	}
	if v.json != "" {
		return append(dst, v.json...), nil
	}
	str, err := json.Marshal(v.text)
	return append(dst, str...), err
}

func escapeXML(dst []byte, v value) ([]byte, error) {
	if !utf8.ValidString(v.text) {
		return nil, errNotText
	}
	if strings.ContainsFunc(v.text, outsideXML) {
		return nil, errors.New("holds a control character or a noncharacter, which XML and HTML cannot carry")
	}
	out := bytes.NewBuffer(dst)
	err := xml.EscapeText(out, []byte(v.text))
	return out.Bytes(), err
}

func outsideXML(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF
}
