package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAZipReadsBack(t *testing.T) {
	var packed bytes.Buffer
	require.NoError(t, writeZip(&packed, []file{{"weir_v1/weir.exe", 0o755, []byte("MZ")}}))
	archive, err := zip.NewReader(bytes.NewReader(packed.Bytes()), int64(packed.Len()))
	require.NoError(t, err)
	data, err := fs.ReadFile(archive, "weir_v1/weir.exe")
	require.NoError(t, err)
	assert.Equal(t, "MZ", string(data))
}

func TestBadArgumentsAreNamed(t *testing.T) {
	require.ErrorContains(t, release("", t.TempDir(), nil), "VERSION=")
	require.ErrorContains(t, release("release/1", t.TempDir(), nil), "is no version")
	require.ErrorContains(t, release("v1", t.TempDir(), []string{"linux"}), "OS/ARCH")
}
