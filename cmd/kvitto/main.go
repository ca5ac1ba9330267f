// Command kvitto runs a command in a sandbox and returns a receipt of what it did.
package main

import (
	"os"

	"github.com/kvitto/kvitto/internal/cli"
)

func main() {
	os.Exit(cli.Dispatch(verbs(), os.Args[1:]))
}
