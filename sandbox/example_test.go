//go:build linux

package sandbox_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kvitto/kvitto/profiles"
	"github.com/kvitto/kvitto/receipt"
	"github.com/kvitto/kvitto/sandbox"
)

// This needs root.
func ExampleRun() {
	result, err := sandbox.Run(context.Background(), sandbox.Config{
		Argv:      []string{"sh", "-c", "echo hello > /tmp/greeting; cat /tmp/greeting"},
		Overrides: profiles.Layer{Limits: map[string]any{"wall": "30s"}},
		Stdout:    os.Stdout,
		OnEvent: func(e *receipt.Event) {
			if e.Class == receipt.FSWrite && e.Error != "" {
				log.Printf("could not %s %q: %s", e.Op, e.Path, e.Error)
			}
		},
	})
	if err != nil {
		fmt.Println("refused:", err)
		return
	}
	writes := result.Receipt.Coverage[receipt.FSWrite]
	fmt.Println("exit code", result.ExitCode())
	fmt.Println(*writes.Journaled, "write, and the class is", writes.Status)
	// Output:
	// hello
	// exit code 0
	// 1 write, and the class is complete
}
