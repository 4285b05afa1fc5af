package runtime

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/weir/weir/runtime/internal/cli"
	"github.com/weir/weir/runtime/internal/config"
	"github.com/weir/weir/runtime/internal/telemetry"
)

// Run consumes as configFile says, and follows changes to it, until ctx ends. Then it drains: running handlers finish
// and are acked, within shutdown_timeout, and all other messages go back to the broker.
//
// It returns nil after a drain, and an error if the configuration is invalid or the runtime can't start; the latter is
// logged too. A broker that is down is no error: Run waits for it. Several runtimes can share a process.
func Run(ctx context.Context, configFile string, opts ...Option) (err error) {
	o := options{logOutput: os.Stderr, onReady: func(Addresses) {}}
	for _, opt := range opts {
		opt(&o)
	}
	watcher := config.Watch(func() []string { return config.Sources(configFile) })
	defer watcher.Close()
	plan, err := config.Load(configFile)
	if err != nil {
		return err
	}
	logs := telemetry.NewLogs(o.logOutput, plan.Log)
	defer func() {
		if err != nil {
			logs.Plain.Error("weir failed", "error", err)
			err = cli.Logged{Err: err}
		}
	}()
	p, err := open(ctx, configFile, plan, o, logs)
	if err != nil {
		return err
	}
	defer p.close()
	if err := p.groups.apply(ctx, plan); err != nil {
		if ctx.Err() != nil {
			err = nil // it was asked to stop
		}
		p.closing.wait(plan.ShutdownTimeout)
		return err
	}
	p.logs.Plain.Info("weir started", "name", plan.Name, "version", version(), "revision", plan.Revision,
		"groups", len(plan.Groups), "admin", p.admin.URL())
	p.warn(plan)
	return p.serve(ctx, watcher)
}

// serve runs the process until ctx ends or a part of it fails, and stops it in stages, each outliving those that need it.
func (p *process) serve(ctx context.Context, watcher *config.Watcher) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var failure error
	var once sync.Once
	stage := func(parts ...func(context.Context) error) (stop func()) {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var running sync.WaitGroup
		for _, part := range parts {
			running.Go(func() {
				if err := part(ctx); err != nil && ctx.Err() == nil {
					once.Do(func() { failure = err })
					fail(err)
				}
			})
		}
		return func() { cancel(); running.Wait() }
	}

	stopShared := stage(p.fleet.Run)
	stopServices := stage(p.letters.Run, p.ops.Run, p.admin.Run)
	stopReloads := stage(p.followFile(watcher), p.followSignals)
	stopSteering := stage(p.launch, p.watchBroker)
	<-ctx.Done()

	p.ready.Store(false)
	timeout := p.plan.Load().ShutdownTimeout
	p.logs.Plain.Info("draining", "shutdown_timeout", timeout)
	began := time.Now()
	stopSteering()
	if !p.groups.stop(timeout) {
		p.logs.Plain.Warn("shutdown_timeout passed; running handlers were cancelled and their messages handed back")
	}
	stopReloads()
	stopServices()
	stopShared()
	p.closing.wait(timeout - time.Since(began))
	p.logs.Plain.Info("weir stopped", "took", time.Since(began).Round(time.Millisecond))
	return failure
}

// watchBroker fails when the client has given a connection up for good, which only a new process mends.
func (p *process) watchBroker(ctx context.Context) error {
	select {
	case err := <-p.broker.Lost():
		return err
	case <-ctx.Done():
		return nil
	}
}
