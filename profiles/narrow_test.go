package profiles

import (
	"slices"
	"testing"
)

func TestOnlyNarrowerHostsAreWithin(t *testing.T) {
	n := Net{Allow: []string{"*.example.com:443", "example.org:8443"}}
	for host, within := range map[string]bool{
		"a.example.com": true, "*.example.com": true, "*.a.example.com": true, "EXAMPLE.org.:8443": true,
		"example.com": false, "aexample.com": false, "*.com": false, "*": false, "a.example.com:80": false,
		"example.org": false, "*.example.org:8443": false,
	} {
		if _, outside, err := n.Within([]string{"b.example.com", host}); err != nil || (outside == "") != within {
			t.Errorf("%s: outside is %q, %v", host, outside, err)
		}
	}
	if allow, _, _ := n.Within([]string{"B.example.com", "b.example.com:443"}); !slices.Equal(allow, []string{"b.example.com:443"}) {
		t.Error(allow)
	}
	if _, _, err := n.Within([]string{"a.example.com:0"}); err == nil {
		t.Error("port 0, which matches any, was taken")
	}
}

func TestALimitThatIsHigherOrLiftedExceeds(t *testing.T) {
	ceiling := Limits{Requested: map[string]string{"memory": "1GiB", "cpu": "2"}}
	for want, asked := range map[string]map[string]string{
		"":       {"memory": "1024 mb", "cpu": "0.5", "pids": "9"},
		"memory": {"memory": "1025MiB", "cpu": "2"},
		"cpu":    {"memory": "1GiB"},
	} {
		if got := (Limits{Requested: asked}).Exceeds(ceiling); got != want {
			t.Errorf("%v exceeds in %q, not %q", asked, got, want)
		}
	}
}
