// Package meter is the instrument inside each contender's process, and is the same for all of them.
package meter

import (
	"encoding/json"
	"errors"
	"log"
	"math/bits"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Variable is the environment variable that holds the [Settings], as JSON.
const Variable = "WEIR_BENCH_METER"

// Settings say what a process is about to be given.
type Settings struct {
	Groups, IDs int
	Profile     string // the start of the profiles' paths, or empty for none
}

// Reading is what a process has done since its first message.
type Reading struct {
	Began    time.Time
	Handled  int // distinct messages whose handler succeeded
	CPU      time.Duration
	Allocs   uint64
	P50, P99 time.Duration // from publish to handler, of the messages that say when they were sent
}

var (
	settings Settings
	handled  []atomic.Uint64 // a bit for each id of each group
	once     sync.Once

	mu        sync.Mutex
	first     Reading
	latencies []time.Duration
)

// Start has the process answer SIGUSR1 with a [Reading] on standard output, if it was given settings.
func Start() {
	text, ok := os.LookupEnv(Variable)
	if !ok {
		return
	}
	check(json.Unmarshal([]byte(text), &settings))
	handled = make([]atomic.Uint64, settings.Groups*settings.IDs/64+1)
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		<-asked
		check(json.NewEncoder(os.Stdout).Encode(read()))
	}()
}

// Begin is called before each call of a handler. The first starts the clock.
func Begin() { once.Do(begin) }

// Done records that a group's handler has succeeded with a message.
func Done(group int, payload []byte) {
	bit := group*settings.IDs + ID(payload)
	handled[bit/64].Or(1 << (bit % 64))
	if sent := Sent(payload); !sent.IsZero() {
		latency := time.Since(sent)
		mu.Lock()
		defer mu.Unlock()
		latencies = append(latencies, latency)
	}
}

// Quantile sorts times and returns the one at q, from 0 to 1, or 0 if there are none.
func Quantile(times []time.Duration, q float64) time.Duration {
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[min(len(times)-1, int(q*float64(len(times))))]
}

func begin() {
	mu.Lock()
	defer mu.Unlock()
	first.Began = time.Now()
	first.CPU, first.Allocs = usage()
	if settings.Profile != "" {
		file, err := os.Create(settings.Profile + ".cpu.prof")
		check(err)
		check(pprof.StartCPUProfile(file))
	}
}

func read() Reading {
	mu.Lock()
	defer mu.Unlock()
	cpu, allocs := usage()
	r := Reading{Began: first.Began, CPU: cpu - first.CPU, Allocs: allocs - first.Allocs}
	r.P50, r.P99 = Quantile(latencies, 0.5), Quantile(latencies, 0.99)
	for i := range handled {
		r.Handled += bits.OnesCount64(handled[i].Load())
	}
	if settings.Profile != "" {
		pprof.StopCPUProfile()
		runtime.GC() // the profile is as of the last collection
		file, err := os.Create(settings.Profile + ".allocs.prof")
		check(err)
		check(errors.Join(pprof.Lookup("allocs").WriteTo(file, 0), file.Close()))
	}
	return r
}

func usage() (cpu time.Duration, allocs uint64) {
	var used syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()), memory.Mallocs
}

func check(err error) {
	if err != nil {
		log.Fatalln("meter:", err)
	}
}
