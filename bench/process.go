package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/weir/weir/bench/internal/meter"
)

// A process is a program that a lab has started. If it ends without being told to, the case fails.
type process struct {
	lab      *lab
	cmd      *exec.Cmd
	started  time.Time
	stdout   io.Reader
	stopping atomic.Bool
	exited   chan struct{}
}

func (l *lab) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, filepath.Join(l.bin, program), args...)
	// Ctrl-C reaches only the harness, and even a harness that is killed leaves nothing running.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// start runs a program, with its meter on if there are settings for it.
func (l *lab) start(settings *meter.Settings, program string, args ...string) *process {
	p := &process{lab: l, cmd: l.command(program, args...), exited: make(chan struct{})}
	if settings != nil {
		text, err := json.Marshal(settings)
		l.check(err)
		p.cmd.Env = append(os.Environ(), meter.Variable+"="+string(text))
	}
	log, err := os.CreateTemp(l.dir, "log-")
	l.check(err)
	defer log.Close()
	p.cmd.Stderr = log
	p.stdout, err = p.cmd.StdoutPipe()
	l.check(err)
	p.started = time.Now()
	l.check(p.cmd.Start())
	l.running.Go(func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // ProcessState says how it ended
		if !p.stopping.Load() {
			said, _ := os.ReadFile(log.Name())
			l.cancel(fmt.Errorf("%s ended (%s):\n%s", program, p.cmd.ProcessState, said[max(0, len(said)-2000):]))
		}
	})
	return p
}

// stop sends a signal, and waits for the process to end.
func (p *process) stop(signal syscall.Signal) {
	p.stopping.Store(true)
	p.lab.check(p.cmd.Process.Signal(signal))
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.lab.fail("%s outlived %q by %s", filepath.Base(p.cmd.Path), signal, patience)
	}
}

func (p *process) reading() (r meter.Reading) {
	p.lab.check(p.cmd.Process.Signal(syscall.SIGUSR1))
	p.lab.check(json.NewDecoder(p.stdout).Decode(&r))
	return r
}

func (p *process) proc() procfs.Proc {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	p.lab.check(err)
	return proc
}

// memory returns the resident memory now and at its peak, in MiB.
func (p *process) memory() (now, peak float64) {
	status, err := p.proc().NewStatus()
	p.lab.check(err)
	return float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20)
}

// cpuSeconds returns the CPU time that processes have used so far.
func cpuSeconds(processes ...*process) (sum float64) {
	for _, p := range processes {
		stat, err := p.proc().Stat()
		p.lab.check(err)
		sum += stat.CPUTime()
	}
	return sum
}

// coreShare watches processes for a while, and returns the percentage of one core that they used.
func (l *lab) coreShare(d time.Duration, processes ...*process) float64 {
	before, began := cpuSeconds(processes...), time.Now()
	l.sleep(d)
	return 100 * (cpuSeconds(processes...) - before) / time.Since(began).Seconds()
}
