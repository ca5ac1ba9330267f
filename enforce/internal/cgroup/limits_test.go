//go:build linux

package cgroup

import (
	"os"
	"testing"

	"github.com/kvitto/kvitto/profiles"
)

// standIn returns a plain directory with these files, in a cgroup's place.
func standIn(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(dir+"/"+name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestALimitMustReadBackAsTightAsItWasSet(t *testing.T) {
	for text, want := range map[string]bool{"4096\n": true, "5000 100000\n": true, "5001\n": false, "max\n": false, "-1\n": false, "": false} {
		if err := confirm(standIn(t, map[string]string{"limit": text}), "limit", 5000); (err == nil) != want {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestAMemoryLimitCoversSwap(t *testing.T) {
	for file, want := range map[string]string{"memory.memsw.limit_in_bytes": "4096", "memory.swappiness": "0"} {
		dir := standIn(t, map[string]string{"memory.limit_in_bytes": "", file: ""})
		err := (&Group{limits: profiles.Limits{Memory: 4096}, v1: map[string]string{"memory": dir}}).limitMemory()
		if got, _ := read(dir, file); err != nil || got != want {
			t.Errorf("%s is %q, want %s (%v)", file, got, want, err)
		}
	}
}

func TestACgroupThatNoOneEnteredIsNotSealed(t *testing.T) {
	entered, empty := standIn(t, map[string]string{"cgroup.procs": "7\n"}), standIn(t, map[string]string{"cgroup.procs": ""})
	for _, other := range []string{entered, empty} {
		if _, err := (&Group{leaf: entered, v1: map[string]string{"memory": other}}).Seal(); (err == nil) != (other == entered) {
			t.Errorf("entered %t: %v", other == entered, err)
		}
	}
}
