package config

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

// stillFor is how long files must go untouched before they are read: a save can take several writes.
const stillFor = 500 * time.Millisecond

// checkEvery is how often the watches are checked against their paths. When a folder above a watch is replaced,
// the watch goes with the old one, and no event says so.
const checkEvery = 2 * time.Second

// A Watcher notices when files come to hold something other than they last did. A missing file is one more kind of
// content. It follows writes in place, renames, and swaps of any symlink on the way to a file, which is how Kubernetes
// updates a ConfigMap or Secret.
type Watcher struct {
	files    func() []string
	notifier *fsnotify.Watcher
	err      error                        // why watching could not start
	contents map[string][sha256.Size]byte // by file, as of the last call of changed
	relevant map[string]bool              // every path on the way to a file
	watched  map[string]fs.FileInfo       // what each watch was put on, by path
}

// Watch notes what the files hold now. Call it before loading them, so that no later save is missed, and Close the
// Watcher afterwards. If they cannot be watched, Run says so.
func Watch(files func() []string) *Watcher {
	notifier, err := fsnotify.NewWatcher()
	if err != nil {
		return &Watcher{err: fmt.Errorf("watch the configuration: %w", err)}
	}
	w := &Watcher{files: files, notifier: notifier}
	_, w.err = w.look()
	return w
}

// Close ends the watch. Run must have returned, if it was called.
func (w *Watcher) Close() {
	if w.notifier != nil {
		_ = w.notifier.Close() // nothing was written
	}
}

// Run calls changed each time the files have changed and then been still for 500 ms. It asks for the files again before
// and after each call. It blocks until ctx ends, and then returns nil.
func (w *Watcher) Run(ctx context.Context, changed func()) error {
	if w.err != nil {
		return w.err
	}
	still := time.NewTimer(stillFor)
	still.Stop()
	check := time.NewTicker(checkEvery)
	defer check.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-w.notifier.Events:
			if !w.relevant[filepath.Clean(event.Name)] {
				continue
			}
		case <-check.C:
			if !w.displaced() {
				continue
			}
		case <-w.notifier.Errors: //nolint:errcheck // Whichever it is, events were lost.
		case <-still.C:
			if err := w.settle(changed); err != nil {
				return err
			}
			continue
		}
		// The file may be somewhere new, and still being written.
		if err := w.follow(); err != nil {
			return err
		}
		still.Reset(stillFor)
	}
}

// displaced reports whether a watched path has come to name something else.
func (w *Watcher) displaced() bool {
	for path, was := range w.watched {
		if now, err := os.Stat(path); err != nil || !os.SameFile(was, now) {
			return true
		}
	}
	return false
}

// settle reads the files before changed does, so that a save in between is seen again instead of missed.
func (w *Watcher) settle(changed func()) error {
	differs, err := w.look()
	if err != nil || !differs {
		return err
	}
	changed()

	before := w.contents
	_, err = w.look()
	for file := range w.contents {
		if content, known := before[file]; known {
			w.contents[file] = content
		}
	}
	return err
}

// look starts watching the files, then reads them, and reports whether one that it knew has changed.
func (w *Watcher) look() (differs bool, err error) {
	files, before := w.files(), w.contents
	w.contents = make(map[string][sha256.Size]byte, len(files))
	for _, file := range files {
		w.contents[file] = [sha256.Size]byte{}
	}
	if err := w.follow(); err != nil {
		return false, err
	}
	for _, file := range files {
		if data, err := readRegularFile(file, maxFileSize); err == nil {
			w.contents[file] = sha256.Sum256(data)
		}
		if content, known := before[file]; known && content != w.contents[file] {
			differs = true
		}
	}
	return differs, nil
}

// follow points the watches at wherever the files now lead.
func (w *Watcher) follow() error {
	t := trail{relevant: map[string]bool{}, watch: map[string]bool{}}
	for file := range w.contents {
		path, err := filepath.Abs(file)
		if err != nil {
			return fmt.Errorf("watch %s: %w", file, err)
		}
		t.trace(path)
	}
	w.relevant, w.watched = t.relevant, map[string]fs.FileInfo{}
	for _, path := range w.notifier.WatchList() {
		if !t.watch[path] {
			_ = w.notifier.Remove(path) // it fails only if the watch has gone with its file
		}
	}
	for path := range t.watch {
		if info, err := os.Stat(path); err == nil {
			w.watched[path] = info
		}
		// What has vanished or is closed to us cannot be loaded either, and must not end the watch on the rest.
		if err := w.notifier.Add(path); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("watch %s: %w", path, err)
		}
	}
	return nil
}

// A trail is the way from the root to some files.
type trail struct {
	relevant map[string]bool // each step
	watch    map[string]bool // where a change to a step shows
}

// trace resolves an absolute path a step at a time. It watches the folder of each symlink, the folder of the last
// step that it reaches, and the file itself, because a write to a file mounted into a container shows nowhere else.
func (t trail) trace(path string) {
	const maxLinks = 40
	at, rest := splitRoot(path)
	for links := 0; rest != "" && links < maxLinks; {
		var name string
		name, rest, _ = strings.Cut(rest, string(filepath.Separator))
		step := filepath.Join(at, name)
		t.relevant[step] = true

		target, err := os.Readlink(step)
		if err != nil {
			if info, err := os.Lstat(step); err != nil || !info.IsDir() || rest == "" {
				t.watch[at] = true
				if err == nil && info.Mode().IsRegular() {
					t.watch[step] = true
				}
				return
			}
			at = step
			continue
		}
		t.watch[at] = true
		if links++; filepath.IsAbs(target) {
			at, target = splitRoot(target)
		}
		rest = filepath.Join(target, rest)
	}
}

func splitRoot(path string) (root, rest string) {
	root = filepath.VolumeName(path) + string(filepath.Separator)
	return root, strings.TrimPrefix(filepath.Clean(path), root)
}
