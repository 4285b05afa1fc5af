// Command bench compares Weir with bare nats.go loops and Watermill, and drills its promises with real processes.
// README.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

var (
	list       = flag.Bool("list", false, "list the cases, and run none")
	only       = flag.String("only", "", "run the cases whose names match `regexp`")
	runs       = flag.Int("runs", 0, "runs of each contender (default 5 for target/, and 3 for the rest)")
	scale      = flag.Float64("scale", 1, "multiply the length of backlogs by `factor`")
	profileDir = flag.String("profile", "", "write CPU and allocation profiles of Weir's last run in each comparison to `dir`")
	outFile    = flag.String("out", "", "write the results to `file`, as Markdown")
	chartFile  = flag.String("chart", "", "draw the headline comparisons in `file`, as SVG")
)

// A benchmark is one case: a [comparison] or a [drill].
type benchmark struct {
	name, about string
	method      interface{ run(*lab) }
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	chosen, err := choose()
	if err != nil {
		return err
	}
	if *list {
		for _, b := range chosen {
			fmt.Printf("%-24s %s\n", b.name, b.about)
		}
		return nil
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	bin, err := os.MkdirTemp("", "weir-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(bin)
	build := exec.CommandContext(ctx, "go", "build", "-o", bin, "./cmd/...", "github.com/nats-io/nats-server/v2")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the contenders and the server: %w\n%s", err, out)
	}

	heading := preamble(bin)
	fmt.Print(heading)
	var results []*result
	var failures []error
	for _, b := range chosen {
		began := time.Now()
		r := experiment(ctx, bin, b)
		fmt.Print(r.markdown())
		fmt.Fprintf(os.Stderr, "(%s took %s)\n\n", b.name, time.Since(began).Round(time.Second))
		results = append(results, r)
		if r.err != nil {
			failures = append(failures, fmt.Errorf("%s failed", b.name))
		}
		if ctx.Err() != nil {
			break
		}
	}
	fmt.Print(summary(results))
	if *outFile != "" {
		failures = append(failures, os.WriteFile(*outFile, []byte(heading+summary(results)+details(results)), 0o644))
	}
	if *chartFile != "" {
		failures = append(failures, writeChart(*chartFile, results))
	}
	return errors.Join(failures...)
}

// choose checks the flags, and returns the cases that they ask for.
func choose() ([]benchmark, error) {
	if flag.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q; choose cases with -only", flag.Arg(0))
	}
	if *runs < 0 || !(*scale > 0 && *scale <= 100) {
		return nil, errors.New("-runs must be positive, and -scale above 0 and at most 100")
	}
	pattern, err := regexp.Compile(*only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	chosen := slices.DeleteFunc(slices.Concat(targets, features, wide(), drills), func(b benchmark) bool {
		return !pattern.MatchString(b.name)
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no case matches %q; -list names them", *only)
	}
	return chosen, nil
}

// scaled applies -scale to the length of a backlog.
func scaled(messages int) int { return max(10, int(float64(messages)**scale)) }
