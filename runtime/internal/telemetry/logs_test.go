package telemetry_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/telemetry"
)

func TestAFloodOfLinesIsBoundedAndCounted(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		logs := telemetry.NewLogs(&out, config.Log{})
		noisy, quiet := logs.Bounded.With("group", "noisy"), logs.Bounded.With("group", "quiet")
		for range 1000 {
			noisy.Warn("failed")
			logs.Plain.Info("plain")
		}
		noisy.Warn("other")
		quiet.Warn("failed")
		for line, times := range map[string]int{"failed group=noisy": 10, "other group=noisy": 1, "failed group=quiet": 1, "plain": 1000} {
			assert.Equal(t, times, strings.Count(out.String(), "msg="+line+"\n"), line)
		}

		out.Reset()
		time.Sleep(time.Second)
		noisy.Warn("failed")
		noisy.Warn("failed")
		assert.Regexp(t, `^[^\n]* msg=failed group=noisy similar_dropped=990\n$`, out.String())
	})
}

func TestLinesThatAllDifferAreBoundedToo(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		log := telemetry.NewLogs(&out, config.Log{}).Bounded
		for i := range 10_000 {
			log.Warn(fmt.Sprint("slow consumer ", i))
		}
		assert.Equal(t, 200+10, strings.Count(out.String(), "\n"))
	})
}

func TestLevelAndFormatChangeUnderALoggerInUse(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	logs := telemetry.NewLogs(&out, config.Log{Level: slog.LevelInfo, Format: "text"})
	log := logs.Bounded.With("group", "g")
	log.Debug("hidden")
	log.Info("shown", "subject", "a\nlevel=ERROR \x1b[2J")
	assert.Regexp(t, `^time=\S+ level=INFO msg=shown group=g subject="a\\nlevel=ERROR \\x1b\[2J"\n$`, out.String())

	out.Reset()
	logs.Apply(config.Log{Level: slog.LevelDebug, Format: "json"})
	log.Debug("shown", "retry_in", 1500*time.Millisecond)
	assert.Contains(t, out.String(), `"level":"DEBUG","msg":"shown","group":"g","retry_in":"1.5s"}`)
}
