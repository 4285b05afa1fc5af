package webhook

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/internal/outcome"
)

// statusClasses holds the classes http_100 to http_599 and http_1xx to http_5xx, by what follows "http_".
var statusClasses = func() map[string]handlers.Class {
	classes := make(map[string]handlers.Class)
	for code := 100; code < 600; code++ {
		for _, name := range []string{strconv.Itoa(code), family(code)} {
			if _, made := classes[name]; !made {
				classes[name] = handlers.NewClass("http_" + name)
			}
		}
	}
	return classes
}()

// family returns "4xx" for 404. A status outside the standard's range is the server's error.
func family(code int) string {
	if code < 100 || code > 599 {
		return "5xx"
	}
	return strconv.Itoa(code/100) + "xx"
}

func succeeded(code int) bool { return code >= 200 && code < 300 }

// CheckStatus returns nil for a 2xx response, and otherwise an error with classes such as http_404 and http_4xx.
// 400, 410, 413, 415 and 422 are also permanent, and 401 is fatal. 429, and 503 with Retry-After, are throttled for as
// long as Retry-After says, or else for wait: pass Env.RetryDelay. It doesn't touch the body.
func CheckStatus(resp *http.Response, wait time.Duration) error {
	return statusMap(nil).check(resp, wait)
}

// statusMap overrides the meaning of statuses, by code or family.
type statusMap map[string]outcome.Outcome

var validStatus = regexp.MustCompile(`^[1-5](\d\d|xx)$`)

func newStatusMap(statuses map[string]string, p *problems) statusMap {
	m := make(statusMap, len(statuses))
	for _, status := range slices.Sorted(maps.Keys(statuses)) {
		meaning, err := outcome.Parse(statuses[status])
		if !validStatus.MatchString(status) {
			err = errors.New("is not a status; write one such as 404, or a family such as 4xx")
		}
		p.add("statuses."+status, err)
		m[status] = meaning
	}
	return m
}

func (m statusMap) check(resp *http.Response, wait time.Duration) error {
	code := resp.StatusCode
	if len(m) == 0 && succeeded(code) {
		return nil
	}
	after, asked := retryAfter(resp.Header.Get("Retry-After"), time.Now())
	if after > 0 {
		wait = after
	}
	meaning, mapped := m[strconv.Itoa(code)]
	if !mapped {
		meaning, mapped = m[family(code)]
	}
	if !mapped {
		meaning = defaultMeaning(code, asked)
	}

	// Not resp.Status, whose text is the server's own.
	err := errors.New(strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code))))
	err = statusClasses[strconv.Itoa(code)].Wrap(statusClasses[family(code)].Wrap(err))
	return meaning.Apply(err, wait)
}

func defaultMeaning(code int, askedToWait bool) outcome.Outcome {
	switch code {
	case http.StatusBadRequest, http.StatusGone, http.StatusRequestEntityTooLarge,
		http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return outcome.Permanent
	case http.StatusUnauthorized:
		return outcome.Fatal
	case http.StatusTooManyRequests:
		return outcome.Throttled
	}
	switch {
	case succeeded(code):
		return outcome.Success
	case code == http.StatusServiceUnavailable && askedToWait:
		return outcome.Throttled
	}
	return outcome.Ordinary
}

// retryAfter reads a Retry-After header in either form. The wait isn't positive if its time has passed.
func retryAfter(header string, now time.Time) (wait time.Duration, ok bool) {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second, true
	}
	if at, err := http.ParseTime(header); err == nil {
		return at.Sub(now), true
	}
	return 0, false
}
