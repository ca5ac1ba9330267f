package cli

import (
	"fmt"
	"os"

	"github.com/kvitto/kvitto/internal/inert"
)

// Note tells the user what is neither an error nor part of the output.
func Note(lines ...string) {
	for _, line := range lines {
		fmt.Fprintf(os.Stderr, "kvitto: %s\n", inert.Text(line))
	}
}
