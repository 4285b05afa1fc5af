package runtime

import "runtime/debug"

const module = "github.com/weir/weir"

// stamped is set by the Makefile, through the linker.
var stamped string

// version is Weir's own, also in a binary that another module has built.
func version() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
