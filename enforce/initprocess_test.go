//go:build linux

package enforce

import (
	"os"
	"testing"
)

func TestAnInitThatSharesANamespaceIsNotConfirmed(t *testing.T) {
	if names, err := (&initProcess{pid: os.Getpid()}).confirmNamespaces(false); err == nil {
		t.Errorf("the supervisor's own namespaces passed for new ones: %v", names)
	}
}
