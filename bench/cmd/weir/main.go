// Command weir is the whole of Weir, with the benchmark's plugins and its meter.
package main

import (
	"github.com/weir/weir/bench/internal/meter"
	"github.com/weir/weir/runtime"
)

func main() {
	meter.Start()
	runtime.Main()
}
