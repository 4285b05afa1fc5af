package config

import (
	"strings"
	"unicode"
)

// SubjectCovers reports whether filter matches everything that subject does. Both may hold wildcards.
func SubjectCovers(filter, subject string) bool {
	for {
		want, filterRest, filterGoesOn := strings.Cut(filter, ".")
		got, subjectRest, subjectGoesOn := strings.Cut(subject, ".")
		switch {
		case want == ">":
			return true
		case got == ">", want != "*" && want != got:
			return false
		case !filterGoesOn || !subjectGoesOn:
			return filterGoesOn == subjectGoesOn
		}
		filter, subject = filterRest, subjectRest
	}
}

// SubjectsOverlap reports whether some subject matches both a and b.
func SubjectsOverlap(a, b string) bool {
	for {
		x, aRest, aGoesOn := strings.Cut(a, ".")
		y, bRest, bGoesOn := strings.Cut(b, ".")
		switch {
		case x == ">" || y == ">":
			return true
		case x != "*" && y != "*" && x != y:
			return false
		case !aGoesOn || !bGoesOn:
			return aGoesOn == bGoesOn
		}
		a, b = aRest, bRest
	}
}

// subjectFault says what is wrong with a subject that may hold wildcards, or returns "".
func subjectFault(subject string) string {
	if strings.ContainsFunc(subject, blank) {
		return "it holds a space or a control character"
	}
	tokens := strings.Split(subject, ".")
	for i, token := range tokens {
		switch {
		case token == "":
			return "it has an empty token"
		case token == ">" && i < len(tokens)-1:
			return "> must come last"
		case len(token) > 1 && strings.ContainsAny(token, "*>"):
			return "a wildcard must be a whole token"
		}
	}
	return ""
}

// blank reports whether r leaves no mark on the page.
func blank(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }
