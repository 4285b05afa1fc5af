package webhook_test

import (
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/handlers/webhook"
)

func TestAValueArrivesWholeWhateverTextIsAroundIt(t *testing.T) {
	t.Parallel()
	s, random := serve(t, nil), rand.New(rand.NewPCG(1, 2))
	pick := func(from string) (text string) {
		for runes := []rune(from); text == "" || random.IntN(4) > 0; {
			text += string(runes[random.IntN(len(runes))])
		}
		return text
	}
	// Fixed text that is neither a delimiter nor, having no two hex digits, an escape.
	const plain = "xy .~-_%|\\^`\"'<>}()*!$,@ü世"
	for range 300 {
		before, after, v := pick(plain), pick(plain), pick(plain+"/?#&=+;:[]{2Ff\x00\n")
		hole, want := before+"{{ header.V }}"+after, before+v+after
		text := "http://u:" + hole + "@" + s.Listener.Addr().String() + "/" + before + "/" + hole + "/z?" + after + "=" + hole + "#" + before
		got := handle(t.Context(), t, webhook.Options{URL: text}, 1, handlers.Message{Header: nats.Header{"V": {v}}})
		if v == "." || v == ".." {
			require.ErrorContains(t, got[0], "header.V")
			continue
		}
		require.NoError(t, got[0], text)

		r := s.take()[0]
		path, _, _ := strings.Cut(r.RequestURI, "?")
		segments := strings.Split(path, "/")
		for i := range segments {
			segments[i], _ = url.PathUnescape(segments[i])
		}
		_, password, _ := r.BasicAuth()
		require.Equal(t, []string{"", before, want, "z"}, segments, text)
		require.Equal(t, url.Values{after: {want}}, r.URL.Query(), text)
		require.Equal(t, want, password, text)
	}
}
