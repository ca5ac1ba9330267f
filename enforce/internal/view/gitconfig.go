//go:build linux

package view

import (
	"strings"

	"github.com/kvitto/kvitto/internal/wary"
)

// readSmall returns the trimmed start of a regular file, or "". It never blocks.
func readSmall(path string) string {
	const most = 1 << 20
	return strings.TrimSpace(strings.TrimPrefix(wary.Head(path, most), "\ufeff"))
}

// gitConfig returns the values in one of git's configuration files by "section.key", in
// lower case and without subsections. Running git would let the workspace run programs.
func gitConfig(path string) map[string][]string {
	values, section := map[string][]string{}, ""
	text := strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(readSmall(path))
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if header, ok := strings.CutPrefix(line, "["); ok {
			section = header[:max(strings.IndexAny(header, " \t.]"), 0)]
			_, line, _ = strings.Cut(header, "]")
		}
		if key, value, ok := strings.Cut(line, "="); ok {
			key = strings.ToLower(section + "." + strings.TrimSpace(key))
			values[key] = append(values[key], gitValue(strings.TrimSpace(value)))
		}
	}
	return values
}

func gitValue(text string) string {
	var value []byte
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && i+1 < len(text):
			i++
			value = append(value, text[i])
		case !quoted && (c == '#' || c == ';'):
			return strings.TrimSpace(string(value))
		default:
			value = append(value, c)
		}
	}
	return string(value)
}
