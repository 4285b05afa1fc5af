package deadletter

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"time"
)

const (
	maxPatternBytes = 120
	maxPatterns     = 32 // per group, over all its classes
	patternsFresh   = time.Minute

	otherErrors = "(other errors)"
	noError     = "(no error text)"
)

var (
	quotedText = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?`)
	numberLike = regexp.MustCompile(`[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\w*\d\w*(?:\.\d\w*)*`)
)

// patternOf masks what varies between errors of one kind: quoted text, and every word with a digit in it.
func patternOf(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(clip(text, 4*maxPatternBytes)), "\n")
	if line == "" {
		return noError
	}
	line = quotedText.ReplaceAllLiteralString(line, `"…"`)
	return clip(numberLike.ReplaceAllLiteralString(line, "#"), maxPatternBytes)
}

// patterns is the set of error patterns that one group's letters use. Each costs the server a subject, so the set is
// bounded; replicas that add to it at the same time can each fill it.
type patterns struct {
	mu    sync.Mutex
	known map[shelf]bool // with no parts
	read  time.Time
}

// shelve decides which subject a letter goes under.
func (s *Store) shelve(ctx context.Context, l *Letter) (shelf, error) {
	s.mu.Lock()
	p := s.patterns[l.Group]
	if p == nil {
		p = &patterns{}
		s.patterns[l.Group] = p
	}
	s.mu.Unlock()

	sh := shelf{group: l.Group, classes: classListOf(l), pattern: patternOf(l.Error)}
	if known, fresh := p.admit(sh); known {
		return sh, nil
	} else if !fresh {
		// Purges and replays make room, and other replicas take it.
		c, err := s.census(ctx, s.layout.letters(shelf{group: l.Group}))
		if err != nil {
			return shelf{}, err
		}
		p.reset(c)
	}
	if known, _ := p.admit(sh); !known {
		sh.pattern = otherErrors
	}
	return sh, nil
}

// admit reports whether sh is in the set, adding it if the set has room and was read from the server lately.
func (p *patterns) admit(sh shelf) (known, fresh bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fresh = time.Since(p.read) < patternsFresh
	if fresh && len(p.known) < maxPatterns {
		p.known[sh] = true
	}
	return p.known[sh], fresh
}

func (p *patterns) reset(c *census) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.read) < patternsFresh {
		return // another Put was first, and may have added to the set since
	}
	p.known, p.read = map[shelf]bool{}, time.Now()
	for sh := range c.shelves {
		if sh.parts = 0; sh.pattern != otherErrors {
			p.known[sh] = true
		}
	}
}
