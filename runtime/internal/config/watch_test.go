package config

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A watched file reports its text at each call of changed.
type watched struct {
	t     *testing.T
	calls chan string
}

func watch(t *testing.T, path string, files func() []string) watched {
	t.Helper()
	w := watched{t, make(chan string, 100)}
	ctx, cancel := context.WithCancel(t.Context())
	watcher := Watch(files)
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(t, watcher.Run(ctx, func() {
			data, _ := os.ReadFile(path)
			w.calls <- string(data)
		}))
	})
	t.Cleanup(func() { cancel(); running.Wait(); watcher.Close() })
	return w
}

// sees waits for a call that finds text. A stalled test may let an earlier state be seen first.
func (w watched) sees(text string) {
	w.t.Helper()
	for deadline := time.After(30 * time.Second); ; {
		select {
		case got := <-w.calls:
			if got == text {
				return
			}
		case <-deadline:
			require.FailNow(w.t, "the change was not noticed", text)
		}
	}
}

func (w watched) staysQuiet() {
	w.t.Helper()
	select {
	case got := <-w.calls:
		require.FailNow(w.t, "called with nothing changed", got)
	case <-time.After(2 * stillFor):
	}
}

func only(path string) func() []string { return func() []string { return []string{path} } }

func relink(t *testing.T, target, link string) {
	t.Helper()
	require.NoError(t, os.Symlink(target, link+".tmp"))
	require.NoError(t, os.Rename(link+".tmp", link))
}

// concurrently runs subtests that mostly wait, without the cap that -parallel sets.
func concurrently(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func TestWatchFollowsEveryWayOfSaving(t *testing.T) {
	t.Parallel()
	// Each way puts text at dir/conf/weir.yaml.
	again := func(way func(t *testing.T, conf, text string)) func(*testing.T) {
		return func(t *testing.T) {
			conf := filepath.Join(t.TempDir(), "conf")
			path := filepath.Join(conf, "weir.yaml")
			way(t, conf, "v0")
			w := watch(t, path, only(path))
			for _, text := range []string{"v1", "v2", "v3"} {
				way(t, conf, text)
				w.sees(text)
			}
			save(t, path, "in place")
			w.sees("in place")
		}
	}
	saveIn := func(t *testing.T, dir, name, text string) {
		require.NoError(t, os.MkdirAll(dir, 0o755))
		save(t, filepath.Join(dir, name), text)
	}
	concurrently(t, map[string]func(*testing.T){
		"in place": again(func(t *testing.T, conf, text string) { saveIn(t, conf, "weir.yaml", text) }),
		"rename": again(func(t *testing.T, conf, text string) {
			saveIn(t, conf, "new", text)
			require.NoError(t, os.Rename(filepath.Join(conf, "new"), filepath.Join(conf, "weir.yaml")))
		}),
		"folder made anew": again(func(t *testing.T, conf, text string) {
			require.NoError(t, os.RemoveAll(conf))
			time.Sleep(stillFor / 5)
			saveIn(t, conf, "weir.yaml", text)
		}),
		"folder is a symlink": again(func(t *testing.T, conf, text string) {
			saveIn(t, conf+text, "weir.yaml", text)
			relink(t, conf+text, conf)
		}),
		"Kubernetes": again(func(t *testing.T, conf, text string) {
			previous, _ := os.Readlink(filepath.Join(conf, "..data"))
			saveIn(t, filepath.Join(conf, ".."+text), "weir.yaml", text)
			relink(t, ".."+text, filepath.Join(conf, "..data"))
			if previous == "" {
				relink(t, "..data/weir.yaml", filepath.Join(conf, "weir.yaml"))
			} else {
				require.NoError(t, os.RemoveAll(filepath.Join(conf, previous)))
			}
		}),
		"written under another name": again(func(t *testing.T, conf, text string) { // as a file mounted into a container is
			saveIn(t, conf+"-host", "weir.yaml", text)
			if os.Mkdir(conf, 0o755) == nil {
				require.NoError(t, os.Link(filepath.Join(conf+"-host", "weir.yaml"), filepath.Join(conf, "weir.yaml")))
			}
		}),
	})
}

func TestWatch(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) (string, watched) {
		path := filepath.Join(t.TempDir(), "weir.yaml")
		save(t, path, "v0")
		return path, watch(t, path, func() []string { return Sources(path) })
	}
	concurrently(t, map[string]func(*testing.T){
		"waits for stillness": func(t *testing.T) {
			path, w := start(t)
			began := time.Now()
			save(t, path, "half")
			time.Sleep(stillFor / 2)
			save(t, path, "whole")
			stalled := time.Since(began) > stillFor*3/4 // then the half may rightly be read
			w.sees("whole")
			assert.True(t, stalled || time.Since(began) >= stillFor*3/2, "called %s after the first write", time.Since(began))
		},
		"ignores the same content": func(t *testing.T) {
			path, w := start(t)
			save(t, path+".new", "v0")
			require.NoError(t, os.Rename(path+".new", path))
			w.staysQuiet()
		},
		"is not delayed by neighbours": func(t *testing.T) {
			path, w := start(t)
			save(t, path, "v1")
			for i, deadline := 0, time.Now().Add(30*time.Second); len(w.calls) == 0; i++ {
				require.True(t, time.Now().Before(deadline), "the change was not noticed")
				save(t, path+".log", fmt.Sprint(i))
				time.Sleep(10 * time.Millisecond)
			}
			w.sees("v1")
		},
		"outlives a long absence": func(t *testing.T) {
			path, w := start(t)
			require.NoError(t, os.Remove(path))
			w.sees("")
			save(t, path, "v0")
			w.sees("v0")
		},
		"follows a folder further up that is replaced": func(t *testing.T) {
			root := t.TempDir()
			for _, app := range []string{"app", "next"} {
				require.NoError(t, os.MkdirAll(filepath.Join(root, app, "conf"), 0o755))
				save(t, filepath.Join(root, app, "conf", "weir.yaml"), app)
			}
			path := filepath.Join(root, "app", "conf", "weir.yaml")
			w := watch(t, path, only(path))
			require.NoError(t, os.Rename(filepath.Join(root, "app"), filepath.Join(root, "old")))
			require.NoError(t, os.Rename(filepath.Join(root, "next"), filepath.Join(root, "app")))
			w.sees("next")
			save(t, path, "in place")
			w.sees("in place")
		},
		"follows the files that are named": func(t *testing.T) {
			path, w := start(t)
			token := filepath.Join(t.TempDir(), "secrets", "token")
			text := "token: ${file:" + token + "}"
			save(t, path, text)
			w.sees(text)

			require.NoError(t, os.Mkdir(filepath.Dir(token), 0o755))
			save(t, token, "first")
			w.sees(text)

			save(t, path, "v1")
			w.sees("v1")
			save(t, token, "no longer named")
			w.staysQuiet()
		},
		"sees a save made during a reload": func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "weir.yaml")
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			watcher := Watch(only(path))
			defer watcher.Close()
			save(t, path, "v1")
			require.NoError(t, watcher.Run(ctx, func() {
				if read(t, path) == "v2" {
					cancel()
				}
				save(t, path, "v2")
			}))
			assert.ErrorIs(t, ctx.Err(), context.Canceled)
		},
		"survives a loop of symlinks": func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "weir.yaml")
			relink(t, "weir.yaml", path)
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			watcher := Watch(only(path))
			defer watcher.Close()
			assert.NoError(t, watcher.Run(ctx, func() {}))
		},
	})
}
