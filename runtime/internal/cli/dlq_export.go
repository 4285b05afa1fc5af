package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir/weir/runtime/internal/api"
	"github.com/weir/weir/runtime/internal/deadletter"
)

func (r *remote) dlqExport() *cobra.Command {
	var file string
	cmd := r.letterCommand("export [ID...]", "Write whole dead letters as JSON, one a line, oldest first", func(f deadletter.Filter) error {
		letters, err := r.open(r.cmd.Context(), http.MethodGet, "/dead-letters/export", filterQuery(f), nil)
		if err != nil {
			return err
		}
		defer letters.Close()
		if file == "" {
			return r.copyLetters(r.cmd.OutOrStdout(), letters)
		}
		// An earlier export may be the only copy of letters that have since been purged.
		out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return fail(exitFailed, "--output: %v", err)
		}
		return errors.Join(r.copyLetters(out, letters), out.Sync(), out.Close())
	})
	cmd.Flags().StringVarP(&file, "output", "o", "", "a new `file` to write, instead of standard output")
	return cmd
}

// copyLetters writes whole letters only, and fails unless it has had them all.
func (r *remote) copyLetters(to io.Writer, from io.Reader) error {
	in, out := bufio.NewReaderSize(from, 64<<10), bufio.NewWriterSize(to, 64<<10)
	for n := 0; ; n++ {
		line, err := in.ReadBytes('\n')
		var last api.Error
		switch {
		case errors.Is(err, io.EOF) && len(line) == 0:
			if err = out.Flush(); err == nil {
				r.note("Exported %s.", plural(n, "dead letter"))
			}
			return err
		case err != nil:
			err = r.unreachable(http.MethodGet, err)
		case bytes.HasPrefix(line, []byte(`{"error":`)) && json.Unmarshal(line, &last) == nil: // a letter starts with its id
			err = errors.New(last.Message)
		default:
			_, err = out.Write(inertJSON(line))
		}
		if err != nil {
			return errors.Join(fail(codeOf(err), "the export is incomplete, after %s: %v", plural(n, "letter"), err), out.Flush())
		}
	}
}
