//go:build linux

package cgroup

import "testing"

func TestOnlyAnIdThatIsFarFromReuseIsRecent(t *testing.T) {
	for _, c := range []struct {
		pid, last uint64
		want      bool
	}{{500, 500, true}, {500, 16000, true}, {32700, 400, true}, {500, 17000, false}, {500, 499, false}, {400, 32767, false}, {40000, 7300, false}} {
		if got := isRecent(c.pid, c.last, 32768); got != c.want {
			t.Errorf("process %d when %d was the last: %v", c.pid, c.last, got)
		}
	}
}

func TestTheTighterLimitIsKept(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"400", "500"}: true, {"500", "400"}: false, {"max", "400"}: false, {"", "400"}: false,
		{"60000 200000", "50000 100000"}: true, {"max 100000", "50000 100000"}: false,
	} {
		if allowsLess(pair[0], pair[1]) != want {
			t.Errorf("%q against %q is not %v", pair[0], pair[1], want)
		}
	}
}
