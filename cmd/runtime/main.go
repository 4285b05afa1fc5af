// The weir binary, with the built-in plugins. To add your own, copy this file and import their packages.
package main

import "github.com/weir/weir/runtime"

func main() { runtime.Main() }
