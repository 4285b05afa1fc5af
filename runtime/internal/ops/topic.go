package ops

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	viewTimeout   = 500 * time.Millisecond
	actionTimeout = 5 * time.Second
)

// A topic is a question Q that every replica can answer with an A.
type topic[Q, A any] struct {
	peers *peers
	name  string
	own   func(context.Context, Q) A
}

type answer[A any] struct {
	from  string
	value A
}

// newTopic makes own this replica's answer to the questions called name. It must come before p.run.
func newTopic[Q, A any](p *peers, name string, own func(context.Context, Q) A) topic[Q, A] {
	p.topics[name] = func(ctx context.Context, args []byte) ([]byte, error) {
		var q Q
		if err := json.Unmarshal(args, &q); err != nil {
			return nil, err
		}
		return json.Marshal(own(ctx, q))
	}
	return topic[Q, A]{p, name, own}
}

// gather returns every replica's answer, this one's first and the others by name, and says what is missing.
func (t topic[Q, A]) gather(ctx context.Context, q Q) (answers []answer[A], partial string) {
	answers, partial = t.gatherOthers(ctx, q)
	return slices.Insert(answers, 0, answer[A]{t.peers.self, t.own(ctx, q)}), partial
}

// gatherOthers is gather without this replica. It does not wait for one that has been silent since it missed a question.
func (t topic[Q, A]) gatherOthers(ctx context.Context, q Q) (answers []answer[A], partial string) {
	answers, partial = t.ask(ctx, q, wait{timeout: viewTimeout}, func(A) bool { return false })
	slices.SortFunc(answers, func(a, b answer[A]) int { return strings.Compare(a.from, b.from) })
	return answers, partial
}

// command asks for an action that one replica can take, and returns the answer of the one that took it. It waits
// longer than gather, and for every replica. Without such an answer, it says whose are missing, if any.
func (t topic[Q, A]) command(ctx context.Context, q Q, taken func(A) bool) (result A, partial string) {
	if result = t.own(ctx, q); taken(result) {
		return result, ""
	}
	answers, partial := t.ask(ctx, q, wait{timeout: actionTimeout, forSilent: true}, taken)
	if len(answers) > 0 {
		result = answers[len(answers)-1].value
	}
	return result, partial
}

func (t topic[Q, A]) ask(ctx context.Context, q Q, w wait, final func(A) bool) (answers []answer[A], partial string) {
	args, err := json.Marshal(q)
	if err == nil {
		err = t.peers.ask(ctx, t.name, args, w, func(from string, body []byte) (last bool, err error) {
			var value A
			if err := json.Unmarshal(body, &value); err != nil {
				return false, fmt.Errorf("read the answer of replica %s: %w", from, err)
			}
			answers = append(answers, answer[A]{from, value})
			return final(value), nil
		})
	}
	if err != nil {
		return answers, err.Error()
	}
	return answers, ""
}
