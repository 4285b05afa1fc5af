package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Problem is a mistake in the file, or a warning about it. It shows no secret.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"` // from 1; 0 when it concerns the whole file
	Path    string `json:"path,omitempty"` // such as groups.orders.handler
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// String returns "file:line: path: problem; remedy", on one line.
func (p Problem) String() string {
	text := p.File
	if p.Line > 0 {
		text += ":" + strconv.Itoa(p.Line)
	}
	if p.Path != "" {
		text += ": " + p.Path
	}
	text += ": " + p.Message
	if p.Remedy != "" {
		text += "; " + p.Remedy
	}
	return text
}

// Problems is every mistake in a file, in the order of their lines.
type Problems []Problem

// Error returns one problem a line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// A report collects one file's problems, each once.
type report struct {
	file     string
	problems map[Problem]struct{}
}

// add records a problem with n. The text is "problem; remedy".
func (r *report) add(n *node, format string, args ...any) {
	if n.rejected || r.full() {
		return
	}
	message, remedy, _ := strings.Cut(strings.Map(inert, fmt.Sprintf(format, args...)), "; ")
	if r.problems == nil {
		r.problems = map[Problem]struct{}{}
	}
	r.problems[Problem{File: r.file, Line: n.line, Path: n.path(), Message: message, Remedy: remedy}] = struct{}{}
}

// reject records a problem that makes n useless, and silences further ones about it.
func (r *report) reject(n *node, format string, args ...any) {
	r.add(n, format, args...)
	n.rejected = true
}

// unknown rejects a name that is none of the known ones. It offers the nearest, or else lists a few.
func (r *report) unknown(n *node, known []string, otherwise string) {
	if !r.full() {
		otherwise = suggest(n.text, known, otherwise)
	}
	r.reject(n, "unknown name %s; %s", n.shown(), otherwise)
}

func (r *report) full() bool { return len(r.problems) >= maxProblems }

func (r *report) sorted() Problems {
	var all Problems
	for p := range r.problems {
		all = append(all, p)
	}
	slices.SortFunc(all, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.String(), b.String()))
	})
	if r.full() {
		all = append(all, Problem{File: r.file, Message: fmt.Sprintf("stopped after %d problems", maxProblems), Remedy: "mend these and check again"})
	}
	return all
}

func inert(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}

func suggest(word string, known []string, otherwise string) string {
	const fewEnoughToList = 12
	if match := nearest(word, known); match != "" {
		return fmt.Sprintf("did you mean %s?", quote(match))
	}
	if len(known) > 0 && len(known) <= fewEnoughToList {
		return "use " + series(known, "or")
	}
	return otherwise
}

// nearest returns the known word that word is likely a slip for, or "".
func nearest(word string, known []string) string {
	word = strings.ToLower(word)
	match, best := "", max(2, len(word)/3)+1
	for _, candidate := range known {
		if gap := len(candidate) - len(word); max(gap, -gap) >= best {
			continue
		}
		distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if distance < best && 2*distance <= len(candidate) {
			match, best = candidate, distance
		}
	}
	if match != "" || len(word) < 4 {
		return match
	}
	for _, candidate := range known { // a shortened name, such as burst for burst_size
		if strings.HasPrefix(candidate, word+"_") || strings.HasSuffix(candidate, "_"+word) {
			return candidate
		}
	}
	return ""
}

// series returns "a, b or c".
func series(words []string, conjunction string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}

var (
	urlUserinfo = regexp.MustCompile(`://\S*@`)
	quotedText  = regexp.MustCompile(`"(?:[^"\\]|\\.)+"`)
)

func hideURLPasswords(text string) string { return urlUserinfo.ReplaceAllString(text, "://***@") }

// scrub returns the text of a plugin's error without the secrets at or below n, whole or quoted in part.
func scrub(err error, n *node) string {
	const shortest = 4 // below this, replacing would only garble the sentence
	text := err.Error()
	n.walk(func(n *node) {
		if len(n.secrets) == 0 && !urlUserinfo.MatchString(n.text) {
			return
		}
		text = quotedText.ReplaceAllStringFunc(text, func(quoted string) string {
			if part, err := strconv.Unquote(quoted); err == nil && strings.Contains(n.text, part) {
				return "(hidden)"
			}
			return quoted
		})
		for _, secret := range n.secrets {
			if len(secret) >= shortest {
				text = strings.ReplaceAll(text, secret, "(hidden)")
			}
		}
	})
	return hideURLPasswords(text)
}
