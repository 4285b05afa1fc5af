// The weir binary, with the stock plugin.
package main

import (
	_ "example.com/stock"

	"github.com/weir/weir/runtime"
)

func main() { runtime.Main() }
