package runtime

import (
	"context"
	"fmt"
	"strings"

	"github.com/weir/weir/runtime/internal/admin"
	"github.com/weir/weir/runtime/internal/config"
)

// followFile returns the part that reloads whenever the file, or one that it names, has changed.
func (p *process) followFile(watcher *config.Watcher) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := watcher.Run(ctx, func() { _, _ = p.reload(ctx) }); err != nil && ctx.Err() == nil {
			p.logs.Plain.Error("the file can't be watched; reload with SIGHUP or POST /api/v1/reload", "error", err)
		}
		return nil
	}
}

func (p *process) followSignals(ctx context.Context) error {
	for {
		select {
		case <-p.options.reloads:
			_, _ = p.reload(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}

// reload puts the file in force whole, or changes nothing. Either way it logs, counts and announces the result.
func (p *process) reload(ctx context.Context) (changed []string, err error) {
	p.reloading.Lock()
	defer p.reloading.Unlock()
	defer p.announce()

	changed, err = p.swap(ctx)
	plan := p.plan.Load()
	if err != nil {
		p.reloadError.Store(new(err.Error()))
		p.metrics.Reloaded(false)
		p.logs.Plain.Error("reload refused; the last good config keeps running", "revision", plan.Revision, "error", err)
		return nil, err
	}
	p.reloadError.Store(new(""))
	p.metrics.Reloaded(true)
	p.logs.Plain.Info("config reloaded", "revision", plan.Revision, "changes", summarize(changed))
	if len(changed) > 0 {
		p.warn(plan)
	}
	return changed, nil
}

func (p *process) swap(ctx context.Context) ([]string, error) {
	plan, err := config.Load(p.file)
	if err != nil {
		return nil, err
	}
	changed, err := config.Changes(p.plan.Load(), plan)
	if err != nil {
		return nil, err
	}
	if files := plan.Admin.TLS; files != nil {
		if _, err := admin.LoadCertificate(files); err != nil {
			return nil, err
		}
	}
	if err := p.groups.apply(ctx, plan); err != nil {
		return nil, err
	}

	// Nothing can fail from here on.
	p.plan.Store(plan)
	p.logs.Apply(plan.Log)
	p.broker.Update(plan)
	p.newStreams.Raise()
	return changed, nil
}

// summarize fits a list of changes on a log line.
func summarize(changed []string) string {
	const most = 20
	switch {
	case len(changed) == 0:
		return "none"
	case len(changed) > most:
		return fmt.Sprintf("%s; and %d more", strings.Join(changed[:most], "; "), len(changed)-most)
	}
	return strings.Join(changed, "; ")
}

func (p *process) warn(plan *config.Plan) {
	for _, w := range plan.Warnings {
		p.logs.Bounded.Warn("check the config", "warning", w.String())
	}
}
