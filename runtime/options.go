package runtime

import (
	"io"
	"os"
)

// An Option adjusts [Run].
type Option func(*options)

type options struct {
	logOutput io.Writer
	reloads   <-chan os.Signal
	onReady   func(Addresses)
}

// LogTo sends the log to w instead of standard error.
func LogTo(w io.Writer) Option { return func(o *options) { o.logOutput = w } }

// ReloadOn reloads the configuration at each signal, as well as when the file changes. Run handles no signals itself.
func ReloadOn(signals <-chan os.Signal) Option { return func(o *options) { o.reloads = signals } }

// OnReady has f called once, when /readyz first passes: the streams that the file lists exist, and every group has
// either bound its durable or found out why it can't. f must not block.
func OnReady(f func(Addresses)) Option { return func(o *options) { o.onReady = f } }

// Addresses say where a runtime can be reached, which matters when its file asks for port 0.
type Addresses struct {
	Admin string // host and port
	NATS  string // the URL of the embedded server, or of the one that the runtime is connected to
}
