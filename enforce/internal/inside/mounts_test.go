//go:build linux

package inside

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kvitto/kvitto/enforce/internal/view"
)

// Another run that shares the workspace could do this between the plan and the mount.
func TestAGrantThatHasBecomeALinkIsNotMounted(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.MkdirAll(dir+"/private/sub", 0o700), os.Symlink("private", dir+"/granted")); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir + "/granted", dir + "/granted/sub"} {
		if _, err := cloneTree(path, view.Entry{Kind: view.Bind}); !errors.Is(err, unix.ELOOP) {
			t.Errorf("%s: %v", path, err)
		}
	}
}
