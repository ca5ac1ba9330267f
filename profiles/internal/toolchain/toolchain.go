// Package toolchain finds installed programs and reads their users' settings. It runs
// nothing, and takes nothing from the workspace that could earn a grant.
package toolchain

import "strings"

// Program is a program to find, whose installation is granted read-only.
type Program struct {
	Name string `toml:"name"`
	// LookIn lists directories to search beside PATH. They may hold wildcards, of whose
	// matches the highest version wins, and may start with ~ or $VARIABLE.
	LookIn []string `toml:"look_in"`
	// With lists more parts of the installation, from the directory above its bin or, if it
	// is not in a bin, from its own.
	With []string `toml:"with"`
}

// Setting is a value to take from the user's own configuration of a tool.
type Setting struct {
	Variable string `toml:"variable"`
}

// Within reports whether path is dir or lies under it. Both are clean.
func Within(path, dir string) bool {
	return dir != "" && (path == dir || dir == "/" || strings.HasPrefix(path, dir+"/"))
}

// Escape returns a glob that matches only path.
func Escape(path string) string {
	var glob []byte
	for _, c := range []byte(path) {
		if strings.IndexByte(`*?[]{}\`, c) >= 0 {
			glob = append(glob, '\\')
		}
		glob = append(glob, c)
	}
	return string(glob)
}
