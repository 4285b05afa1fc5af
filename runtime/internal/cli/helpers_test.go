package cli_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/weirtest"
)

func TestMain(m *testing.M) { weirtest.Main(m) }

// A shell runs the real command, in a process of its own.
type shell struct {
	t     *testing.T
	env   []string
	stdin string
}

type result struct {
	out, err string
	code     int
}

func shellAt(t *testing.T, addr string) shell {
	return shell{t: t, env: []string{"WEIR_ADDR=" + addr, "WEIR_TOKEN=", "WEIR_CA="}}
}

func (s shell) with(variable string) shell {
	s.env = append(s.env[:len(s.env):len(s.env)], variable)
	return s
}

func (s shell) typing(stdin string) shell { s.stdin = stdin; return s }

func (s shell) command(args ...string) *exec.Cmd {
	cmd := weirtest.Command(s.t, args...)
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

// exits runs a command that must end with the given code.
func (s shell) exits(code int, args ...string) result {
	s.t.Helper()
	var out, errOut strings.Builder
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(s.stdin), &out, &errOut
	err := cmd.Run()
	r := result{out.String(), errOut.String(), cmd.ProcessState.ExitCode()}
	require.Equal(s.t, code, r.code, "weir %q: %v\n%s%s", args, err, r.out, r.err)
	return r
}

// ok returns the output of a command that must succeed.
func (s shell) ok(args ...string) string {
	s.t.Helper()
	return s.exits(0, args...).out
}

func asJSON[T any](s shell, args ...string) (v T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.ok(append(args, "--json")...)), &v))
	return v
}

// A session is a command that is still running, with its two outputs merged.
type session struct {
	t     *testing.T
	cmd   *exec.Cmd
	stdin io.Writer
	out   *bufio.Reader
}

func (s shell) start(args ...string) session {
	cmd := s.command(args...)
	stdin, err := cmd.StdinPipe()
	require.NoError(s.t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(s.t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(s.t, cmd.Start())
	kill := func() { _ = cmd.Process.Kill() } // it may have exited
	watchdog := time.AfterFunc(weirtest.Patience, kill)
	s.t.Cleanup(func() { watchdog.Stop(); kill() })
	return session{s.t, cmd, stdin, bufio.NewReader(out)}
}

// await reads until the command has written text.
func (s session) await(text string) {
	s.t.Helper()
	var seen strings.Builder
	for !strings.HasSuffix(seen.String(), text) {
		b, err := s.out.ReadByte()
		require.NoError(s.t, err, "waiting for %q, after:\n%s", text, &seen)
		seen.WriteByte(b)
	}
}

// exits returns the rest of the output of a command that must end with the given code.
func (s session) exits(code int) string {
	s.t.Helper()
	rest, _ := io.ReadAll(s.out)
	err := s.cmd.Wait()
	require.Equal(s.t, code, s.cmd.ProcessState.ExitCode(), "%v\n%s", err, rest)
	return string(rest)
}

// withLetters starts a replica whose group "g" has n dead letters, and whose service has since been mended.
func withLetters(t *testing.T, n int) (*weirtest.World, *weirtest.Replica, shell) {
	w := weirtest.New(t)
	w.Group()
	w.Service.Status(http.StatusBadRequest)
	w.Publish("jobs.a", 0, n)
	r := w.Start()
	awaitTotal(w, r, "/dead-letters", n)
	w.Service.Status(http.StatusOK)
	return w, r, shellAt(t, r.Addr)
}

// awaitTotal waits until one of the API's lists has n items.
func awaitTotal(w *weirtest.World, r *weirtest.Replica, list string, n int) {
	w.T.Helper()
	w.Eventually(func(t *assert.CollectT) {
		assert.Equal(t, n, weirtest.Get[struct{ Total int }](t, r, "/api/v1"+list).Total)
	})
}
