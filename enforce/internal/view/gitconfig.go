//go:build linux

package view

import (
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// readSmall returns the trimmed start of a regular file, or "". It never blocks.
func readSmall(path string) string {
	const most = 1 << 20
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, most)) // what was read will do
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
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
