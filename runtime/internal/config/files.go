package config

import (
	"fmt"
	"strings"
)

// A namedFile is one that a setting names for later use, such as a certificate or a credential.
type namedFile struct {
	path, shown string
	at          Problem // the setting's place
}

// noteFile remembers a path, unless it is a folder, or a template that only a message completes.
func (l *loader) noteFile(n *node, path string, r rules) {
	if !r.folder && !strings.Contains(n.text, "{{") {
		l.named = append(l.named, namedFile{path, n.shown(), Problem{File: l.file, Line: n.line, Path: n.path()}})
	}
}

// UnreadableFiles warns of each file that a setting names and that can't be read here and now.
func (p *Plan) UnreadableFiles() Problems {
	r := report{problems: map[Problem]struct{}{}}
	for _, f := range p.files {
		if _, err := readRegularFile(f.path, maxFileSize); err != nil {
			f.at.Message, f.at.Remedy = fmt.Sprintf("cannot read %s: %v", f.shown, err), "see that it is there where Weir runs"
			r.problems[f.at] = struct{}{}
		}
	}
	return r.sorted()
}
