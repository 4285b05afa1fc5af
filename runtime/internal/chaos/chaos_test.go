//go:build chaos

package chaos

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/handlers"
	"github.com/weir/weir/runtime/internal/weirtest"
)

var (
	faultCount = flag.Int("faults", 25, "how many faults to inject in all")
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first arena")
)

const (
	// A long run is shared among several arenas, because each mostly waits.
	faultsPerArena = 50
	mostArenas     = 4

	resumeWithin = 5 * time.Second
)

func TestMain(m *testing.M) { weirtest.Main(m) }

func TestChaos(t *testing.T) {
	arenas := min(mostArenas, 1+(*faultCount-1)/faultsPerArena)
	var all sync.WaitGroup
	for i := range arenas {
		seed := *firstSeed + uint64(i)
		all.Go(func() {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				a := newArena(t, seed, "")
				stop := a.publish()
				a.suffer((*faultCount+arenas-1)/arenas, faults)
				stop()
				assert.Empty(t, strings.Join(a.check(), "\n"))
			})
		})
	}
	all.Wait()
}

// suffer injects n faults, alone or in pairs, and checks that work resumes after each heal.
func (a *arena) suffer(n int, kinds []fault) {
	for a.awaitWork(); len(a.upsets) < n; {
		round := []fault{kinds[a.rand.IntN(len(kinds))]}
		if second := kinds[a.rand.IntN(len(kinds))]; second.layer != round[0].layer && a.rand.IntN(2) == 0 {
			round = append(round, second)
		}
		slices.SortFunc(round, func(f, g fault) int { return cmp.Compare(f.layer, g.layer) })

		began, allowed, lasts := time.Now(), resumeWithin, time.Duration(0)
		var names []string
		var heals []func()
		for _, f := range round {
			names, heals, lasts = append(names, f.name), append(heals, f.inject(a)), max(lasts, a.upTo(f.longest))
			if f.strands {
				allowed = resumeWithin + ackWait
			}
		}
		time.Sleep(lasts)
		for _, heal := range heals {
			heal()
		}
		healed := time.Now()
		took, last := a.awaitWork()

		a.resumes = append(a.resumes, took)
		for range round {
			a.upsets = append(a.upsets, span{began, time.Now()})
		}
		story := fmt.Sprintf("%s to %s: %s; %s resumed last, after %s",
			clock(began), clock(healed), strings.Join(names, " and "), last, took.Round(time.Millisecond))
		a.T.Log(story)
		assert.LessOrEqual(a.T, took, allowed, story)
	}
}

// The middleware "hasty" is the planted fault: it has a message acked while the handler is yet to run.
func init() {
	handlers.RegisterMiddleware("hasty", func(_ context.Context, _ struct{}, _ *handlers.Env, next handlers.Handler) (handlers.Handler, error) {
		return handlers.Func(func(_ context.Context, m *handlers.Message) error {
			late := *m
			go func() { _ = next.Handle(context.Background(), []*handlers.Message{&late}) }()
			return nil
		}), nil
	})
}

func TestCheckerCatchesAnEarlyAck(t *testing.T) {
	a := newArena(t, *firstSeed, "middleware: [hasty]")
	stop := a.publish()
	a.Await("a call has failed", func() bool { return a.Service.Count(weirtest.Failed) >= len(groups) })
	stop()
	breaches := strings.Join(a.check(), "\n")
	for _, g := range groups {
		assert.Contains(t, breaches, g+": message 36 is lost")
	}
}
