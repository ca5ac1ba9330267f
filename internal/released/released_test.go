// Package released holds the Go API, the command line and the routes to interface.txt, which
// lists all that programs may have been written against. A line there is never taken out.
package released

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const listing = "interface.txt"

var add = flag.Bool("add", false, "add what is new to "+listing)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestWhatWasReleasedIsStillThere(t *testing.T) {
	today := slices.Concat(goAPI(t), commandLine(t), routes(t), tools(t))
	released := strings.FieldsFunc(read(t, listing), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range released {
		if !slices.Contains(today, line) {
			t.Errorf("this is gone or has changed, which breaks its users: %s", line)
		}
	}
	if *add {
		all := slices.Compact(slices.Sorted(slices.Values(append(released, today...))))
		if err := os.WriteFile(listing, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range today {
		if !slices.Contains(released, line) {
			t.Errorf("this is new; if it is meant for good, run \"go test ./internal/released -add\": %s", line)
		}
	}
}

// commandLine reads the reference, which test/manual holds to the program.
func commandLine(t *testing.T) (lines []string) {
	option := regexp.MustCompile("(?m)^\\| `(?:(-\\w), )?(--[\\w-]+)( ?)")
	for _, section := range strings.Split(read(t, "../../docs/cli.md"), "\n## ")[1:] {
		verb, _, _ := strings.Cut(section, "\n")
		lines = append(lines, "kvitto "+verb)
		for _, match := range option.FindAllStringSubmatch(section, -1) {
			for _, name := range match[1:3] {
				if name != "" {
					lines = append(lines, "kvitto "+verb+" "+name+strings.ReplaceAll(match[3], " ", " VALUE"))
				}
			}
		}
	}
	return lines
}

// tools reads their declarations.
func tools(t *testing.T) (lines []string) {
	for _, name := range regexp.MustCompile(`add\(s, t, t\.\w+, "(\w+)"`).FindAllStringSubmatch(read(t, "../service/mcptools/tools_linux.go"), -1) {
		lines = append(lines, "mcp "+name[1])
	}
	return lines
}
