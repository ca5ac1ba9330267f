package gitconfig

import (
	"slices"
	"testing"
)

func TestParse(t *testing.T) {
	const text = "\ufeff[Core] HooksPath = \"a #b\" ; why\r\n" +
		"[includeIf \"gitdir:~/Work/\"]\n\tpath = long\\\n\\\"name\n" +
		"[submodule.lib]\npath=lib\nbare\n"
	var got []string
	for _, e := range Parse(text) {
		got = append(got, e.Key()+"="+e.Value)
	}
	if want := []string{"core.hookspath=a #b", `includeif.gitdir:~/Work/.path=long"name`, "submodule.lib.path=lib"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
