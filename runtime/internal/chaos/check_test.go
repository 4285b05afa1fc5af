//go:build chaos

package chaos

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/weirtest"
)

// A history is all that happened to one group's messages, by payload.
type history struct {
	group   string
	all     []weirtest.Call // as they began
	calls   [][]weirtest.Call
	letters map[int]weirtest.Letter
}

// check lets the groups finish, and returns every breach of a promise.
func (a *arena) check() (breaches []string) {
	if n := len(a.resumes); n > 0 {
		slices.Sort(a.resumes)
		a.T.Logf("%d faults; work resumed after %s at the median, and %s at worst",
			len(a.upsets), a.resumes[n/2].Round(time.Millisecond), a.resumes[n-1].Round(time.Millisecond))
	}
	for _, g := range groups {
		a.AwaitDrained(g)
		h := a.history(g)
		found := slices.Concat(h.losses(), h.overruns(a.upsets))
		switch g {
		case "limited":
			found = append(found, h.excesses()...)
		case "ordered":
			found = append(found, h.disorders()...)
		}
		a.T.Logf("%-10s %d messages, %d calls, %d dead letters, %d handled more than once, %d breaches",
			g, len(h.calls), len(h.all), len(h.letters), h.repeats(), len(found))
		for _, text := range found[:min(len(found), 10)] {
			breaches = append(breaches, g+": "+text)
		}
	}
	return breaches
}

func (a *arena) history(group string) *history {
	h := &history{group: group, calls: make([][]weirtest.Call, a.published.Load()), letters: map[int]weirtest.Letter{}}
	h.all = a.Service.Calls(func(c weirtest.Call) bool { return groupOf(c) == group })
	for _, c := range h.all {
		h.calls[payloadOf(c)] = append(h.calls[payloadOf(c)], c)
	}
	stream, err := a.JS.Stream(a.T.Context(), weirtest.Stream)
	require.NoError(a.T, err)
	require.EqualValues(a.T, len(h.calls), stream.CachedInfo().State.LastSeq, "payload n is stored as sequence n+1")
	for _, l := range a.hosts[0].Letters(group) {
		h.letters[int(l.Sequence)-1] = l
	}
	return h
}

// losses finds the messages that were neither handled nor kept as a dead letter, or were given up too soon.
func (h *history) losses() (found []string) {
	for n, calls := range h.calls {
		switch letter, kept := h.letters[n]; {
		case !kept && !slices.ContainsFunc(calls, weirtest.OK):
			found = append(found, fmt.Sprintf("message %d is lost; %s", n, tell(calls)))
		case kept && !rejected(n) && letter.Attempts < maxAttempts:
			found = append(found, fmt.Sprintf("message %d was given up early, as %+v; %s", n, letter, tell(calls)))
		}
	}
	return found
}

// overruns finds the messages with more attempts than allowed. In the group without a breaker each call is an
// attempt, and a fault may cost one more, if it comes between a call and the record of it.
func (h *history) overruns(upsets []span) (found []string) {
	for n, calls := range h.calls {
		over := h.letters[n].Attempts > maxAttempts ||
			slices.ContainsFunc(calls, func(c weirtest.Call) bool { return c.Attempt > maxAttempts })
		if h.group == "limited" && len(calls) > maxAttempts {
			allowed := maxAttempts
			for _, u := range upsets {
				if u.to.After(calls[0].Began) && u.from.Before(calls[len(calls)-1].Began) {
					allowed++
				}
			}
			over = over || len(calls) > allowed
		}
		if over {
			found = append(found, fmt.Sprintf("message %d had too many attempts; %s", n, tell(calls)))
		}
	}
	return found
}

// excesses finds a second with more calls than the limit allows. Calls are timed at the service, where one for each
// worker may arrive late.
func (h *history) excesses() []string {
	const most = permitsPerSecond + burst + replicas*limitedWorkers
	for i := most; i < len(h.all); i++ {
		if from := h.all[i-most].Began; h.all[i].Began.Sub(from) < time.Second {
			return []string{fmt.Sprintf("more than %d calls came in the second after %s", most, clock(from))}
		}
	}
	return nil
}

// disorders finds the messages that started before the one ahead of them in their key had finished.
func (h *history) disorders() (found []string) {
	for n := keys; n < len(h.calls); n++ {
		if len(h.calls[n]) == 0 {
			continue // a loss
		}
		ahead, began := h.calls[n-keys], h.calls[n][0].Began
		if !slices.ContainsFunc(ahead, func(c weirtest.Call) bool {
			final := c.Status == http.StatusOK || c.Status == http.StatusBadRequest || c.Attempt == maxAttempts
			return final && c.Ended.Before(began)
		}) {
			found = append(found, fmt.Sprintf("message %d started at %s, before %d had finished; %s", n, clock(began), n-keys, tell(ahead)))
		}
	}
	return found
}

// repeats counts the messages that succeeded more than once, which at-least-once delivery allows.
func (h *history) repeats() (n int) {
	for _, calls := range h.calls {
		if first := slices.IndexFunc(calls, weirtest.OK); first >= 0 && slices.ContainsFunc(calls[first+1:], weirtest.OK) {
			n++
		}
	}
	return n
}

func tell(calls []weirtest.Call) string {
	text := "its calls:"
	for _, c := range calls {
		text += fmt.Sprintf(" [%s attempt %d: %d]", clock(c.Began), c.Attempt, c.Status)
	}
	return text
}

func clock(t time.Time) string { return t.UTC().Format("15:04:05.000") }
