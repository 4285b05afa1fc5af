// Package runtime runs NATS JetStream consumers from a configuration file.
//
// A binary with its own plugins is one file:
//
//	package main
//
//	import (
//		_ "example.com/shop/invoice" // registers its handlers
//		"github.com/weir/weir/runtime"
//	)
//
//	func main() { runtime.Main() }
//
// [Run] embeds the same runtime in a program that has a main of its own. Package handlers shows how to write a plugin.
package runtime

import (
	"context"
	"os"

	"github.com/weir/weir/runtime/internal/cli"

	// The built-in plugins.
	_ "github.com/weir/weir/handlers/drop"
	_ "github.com/weir/weir/handlers/log"
	_ "github.com/weir/weir/handlers/publish"
	_ "github.com/weir/weir/handlers/request"
	_ "github.com/weir/weir/handlers/webhook"
)

// Main is the whole weir command, with every plugin that the program imports. It exits the process.
func Main() {
	os.Exit(cli.Main(version(), func(ctx context.Context, configFile string, hangups <-chan os.Signal) error {
		return Run(ctx, configFile, ReloadOn(hangups))
	}))
}
