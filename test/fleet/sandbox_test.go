//go:build fleet

package fleet

import (
	"strings"
	"testing"
)

func TestAnExpiredSandboxPushesItself(t *testing.T) {
	r := join(t)
	id := strings.TrimSpace(r.says(0, "", "sandbox", "create", "--ttl=100ms"))
	r.awaitEmptyQueue()
	r.as("reader", 0, id, "query")
}
