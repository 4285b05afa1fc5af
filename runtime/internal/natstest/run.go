package natstest

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/goleak"
)

// Lingering excuses the goroutines that outlive a server which stops while it sets up a mirror or a source.
var Lingering = []goleak.Option{
	goleak.IgnoreTopFunction("github.com/nats-io/nats-server/v2/server.(*stream).setupMirrorConsumer.func3"),
	goleak.IgnoreTopFunction("github.com/nats-io/nats-server/v2/server.(*stream).trySetupSourceConsumer.func3"),
}

var errNotReady = errors.New("it never became ready")

// runInProcess starts a server again if it doesn't listen. A child process that another test is starting holds this
// one's sockets for a moment, so a port that was just closed can still be taken.
func runInProcess(configFile string, changes []func(*server.Options)) (stop func(), err error) {
	for wait := 2 * time.Second; ; wait *= 2 {
		if stop, err = tryInProcess(configFile, changes, wait); !errors.Is(err, errNotReady) || wait > patience/2 {
			return stop, err
		}
	}
}

func tryInProcess(configFile string, changes []func(*server.Options), wait time.Duration) (stop func(), err error) {
	opts, err := server.ProcessConfigFile(configFile)
	if err != nil {
		return nil, err
	}
	opts.NoLog, opts.NoSigs = true, true
	for _, change := range changes {
		change(opts)
	}
	s, err := server.NewServer(opts)
	if err != nil {
		return nil, err
	}
	stop = func() {
		s.Shutdown()
		s.WaitForShutdown()
	}
	s.Start()
	if !s.ReadyForConnections(wait) {
		stop()
		return nil, errNotReady
	}
	return stop, nil
}

func runBinary(binary, configFile, addr string) (stop func(), err error) {
	var output bytes.Buffer
	cmd := exec.Command(binary, "--config", configFile)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	stop = func() {
		_ = cmd.Process.Signal(os.Interrupt)
		select {
		case <-exited:
		case <-time.After(patience):
			_ = cmd.Process.Kill()
			<-exited
		}
	}

	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		select {
		case <-exited:
			return nil, fmt.Errorf("it exited:\n%s", &output)
		case <-time.After(10 * time.Millisecond):
		}
		if conn, err := net.Dial("tcp", addr); err == nil {
			return stop, conn.Close()
		}
	}
	stop()
	return nil, fmt.Errorf("it never became ready:\n%s", &output)
}
