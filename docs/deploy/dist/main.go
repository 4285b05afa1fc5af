// Command dist builds release archives and their checksums. It runs in the repository's root, through `make dist`.
//
// The same tree, version and Go release give the same bytes.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// companions go beside the binary, if the tree has them.
var companions = []string{"README.md", "LICENSE", "CHANGELOG.md", "config.example.yaml", "docs/weir.schema.json"}

var (
	validVersion = regexp.MustCompile(`^[\w.+-]+$`)
	modified     = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
)

type file struct {
	name string
	mode fs.FileMode
	data []byte
}

func main() {
	version := flag.String("version", "", "the version to stamp into the binaries and names")
	out := flag.String("out", "dist", "the folder to write to")
	flag.Parse()
	log.SetFlags(0)
	if err := release(*version, *out, flag.Args()); err != nil {
		log.Fatal("dist: ", err)
	}
}

func release(version, out string, platforms []string) error {
	if !validVersion.MatchString(version) {
		return fmt.Errorf("%q is no version; give one, as in: make dist VERSION=v1.0.0", version)
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, platform := range platforms {
		name, archive, err := pack(version, platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		log.Print(filepath.Join(out, name))
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, "weir_"+version+"_checksums.txt"), checksums, 0o644)
}

func pack(version, platform string) (name string, archive []byte, err error) {
	goos, goarch, ok := strings.Cut(platform, "/")
	if !ok {
		return "", nil, errors.New("write a platform as OS/ARCH, such as linux/amd64")
	}
	folder := strings.Join([]string{"weir", version, goos, goarch}, "_")
	binary, extension, write := "weir", ".tar.gz", writeTar
	if goos == "windows" {
		binary, extension, write = "weir.exe", ".zip", writeZip
	}

	data, err := build(version, goos, goarch)
	if err != nil {
		return "", nil, err
	}
	files := []file{{folder + "/" + binary, 0o755, data}}
	for _, path := range companions {
		if data, err = os.ReadFile(path); err == nil {
			files = append(files, file{folder + "/" + path, 0o644, data})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", nil, err
		}
	}
	var packed bytes.Buffer
	err = write(&packed, files)
	return folder + extension, packed.Bytes(), err
}

func build(version, goos, goarch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "weir-dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "weir")
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", binary,
		"-ldflags", "-s -w -X github.com/weir/weir/runtime.stamped="+version, "./cmd/runtime")
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch), os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("go build: %w", err)
	}
	return os.ReadFile(binary)
}

func writeTar(w io.Writer, files []file) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: f.name, Mode: int64(f.mode), Size: int64(len(f.data)), ModTime: modified}); err != nil {
			return err
		}
		if _, err := archive.Write(f.data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(w io.Writer, files []file) error {
	archive := zip.NewWriter(w)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: modified}
		header.SetMode(f.mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
