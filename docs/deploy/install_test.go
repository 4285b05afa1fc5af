//go:build deploy

package deploy_test

import (
	"debug/buildinfo"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheArchiveRunsTheMainJob(t *testing.T) {
	dir := released(t)
	assert.Contains(t, sh(t, dir, "./weir version"), "weir "+version+" ")
	info, err := buildinfo.ReadFile(filepath.Join(dir, "weir"))
	require.NoError(t, err)
	assert.Contains(t, info.String(), "CGO_ENABLED=0")
	assert.FileExists(t, filepath.Join(dir, "docs/weir.schema.json"))
	mainJob(t, filepath.Join(dir, "weir"))
}

// snapshot returns a git repository with the committed tree, tagged on its branch main.
func snapshot(t *testing.T) string {
	dir := t.TempDir()
	sh(t, repository, `git archive HEAD | tar x -C "$TO"; cd "$TO"
		git init -q -b main; git add -A
		git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm snapshot; git tag `+version, "TO="+dir)
	return dir
}

// documented returns the code block of deploying.md that holds text.
func documented(t *testing.T, text string) string {
	for _, block := range regexp.MustCompile("(?s)```\\w+[^\n]*\n(.*?)```").FindAllStringSubmatch(read(t, "../deploying.md"), -1) {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	require.FailNow(t, "deploying.md has no block with "+text)
	return ""
}

const plugin = `package invoice

import (
	"context"

	"github.com/weir/weir/handlers"
)

func init() { handlers.Register("invoice", New) }

func New(context.Context, struct{}, *handlers.Env) (handlers.Handler, error) {
	return handlers.Func(func(context.Context, *handlers.Message) error { return nil }), nil
}
`

func TestFromAGitURL(t *testing.T) {
	// A module cache of its own keeps the made-up version out of the real one, which supplies the dependencies.
	env := []string{
		"WEIR_GIT=file://" + snapshot(t), "GIT_ALLOW_PROTOCOL=file",
		"GOMODCACHE=" + t.TempDir(), sh(t, ".", `echo "GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"`),
		"GOFLAGS=-modcacherw -trimpath -buildvcs=false", "CGO_ENABLED=0",
	}
	redirect := documented(t, "insteadOf")

	t.Run("go install", func(t *testing.T) {
		dir := t.TempDir()
		sh(t, dir, redirect+documented(t, "go install"), env...)
		assert.Contains(t, sh(t, dir, "./weir version"), "weir "+version+" ")
		mainJob(t, filepath.Join(dir, "weir"))
	})
	t.Run("a plugin's module", func(t *testing.T) {
		dir := t.TempDir()
		write(t, filepath.Join(dir, "main.go"), documented(t, "runtime.Main()"))
		write(t, filepath.Join(dir, "invoice/invoice.go"), plugin)
		sh(t, dir, redirect+documented(t, "go mod init"), env...)
		assert.Contains(t, sh(t, dir, "./weir version"), "weir "+version+" ")
		assert.Contains(t, sh(t, dir, "./weir handlers"), "invoice")
		mainJob(t, filepath.Join(dir, "weir"), "handler: drop", "handler: invoice")
	})
}

// TestTheDockerfilesBuildStage does by hand what an engine would do with the first stage.
func TestTheDockerfilesBuildStage(t *testing.T) {
	source, stage := snapshot(t), t.TempDir()
	build, image, _ := strings.Cut(read(t, "Dockerfile"), "\nFROM scratch")
	for line := range strings.Lines(build) {
		switch instruction, args, _ := strings.Cut(strings.TrimSpace(line), " "); instruction {
		case "COPY":
			last := strings.LastIndex(args, " ")
			sh(t, source, "cp -R "+args[:last]+` "$STAGE"/`+args[last+1:], "STAGE="+stage)
		case "RUN":
			sh(t, stage, args, "VERSION="+version)
		}
	}
	assert.Contains(t, sh(t, stage, "./weir version"), "weir "+version+" ")
	assert.Contains(t, image, "COPY --from=build /src/weir ")

	goLine := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, filepath.Join(source, "go.mod")))
	assert.Contains(t, build, "golang:"+goLine[1]+" ")
}

func TestTheSystemdUnit(t *testing.T) {
	dir := t.TempDir()
	binary := filepath.Join(released(t), "weir")
	unit := strings.ReplaceAll(read(t, "weir.service"), "/usr/local/bin/weir", binary)
	write(t, filepath.Join(dir, "weir.service"), unit)
	assert.NotContains(t, sh(t, dir, "systemd-analyze verify ./weir.service"), "weir.service", "an unknown key is only a warning")
}
