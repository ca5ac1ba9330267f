package profiles

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/kvitto/kvitto/profiles/internal/toolchain"
	"github.com/kvitto/kvitto/receipt"
)

// anchor splits a path into the directory that it starts at and the rest.
func (req *Request) anchor(path string) (dir, rest string, err error) {
	switch {
	case path == "" || strings.ContainsRune(path, 0):
		return "", "", receipt.Errorf("usage", "%q is not a path", path).WithHint("look for an unset variable where it is given")
	case path == "~" || strings.HasPrefix(path, "~/"):
		if req.Home == "" {
			return "", "", receipt.Errorf("usage", "%s: this user has no home directory", path).WithHint("set HOME, or give the whole path")
		}
		return req.Home, path[1:], nil
	case path[0] == '~' || strings.HasPrefix(path, "$HOME") || strings.HasPrefix(path, "${"):
		return "", "", receipt.Errorf("usage", "%s: variables and other users' homes are not expanded", path).
			WithHint("write ~/ or the whole path; for a file of that name, ./%s", path)
	case path[0] == '/':
		return "/", path, nil
	}
	return req.Workspace, path, nil
}

func (req *Request) absolute(path string) (string, error) {
	dir, rest, err := req.anchor(path)
	return filepath.Join(dir, rest), err
}

// granted is absolute for a path that gives more than the right to read.
func (req *Request) granted(path string) (string, error) {
	whole, err := req.absolute(path)
	if err != nil {
		return "", err
	}
	return whole, req.checkLinks(whole, false)
}

// readable is absolute for a path that gives the right to read.
func (req *Request) readable(path string) (string, error) {
	whole, err := req.absolute(path)
	if err != nil {
		return "", err
	}
	return whole, req.checkLinks(whole, true)
}

// wildcard is readable for a path that may hold wildcards.
func (req *Request) wildcard(pattern string) (string, error) {
	dir, rest, err := req.anchor(pattern)
	if err != nil {
		return "", err
	}
	if _, err := filepath.Match(rest, ""); err != nil {
		return "", receipt.Errorf("usage", "%q is not a valid pattern", pattern).WithHint(`close each [, or write \[`)
	}
	if !strings.ContainsAny(dir+rest, "*?[") {
		return req.readable(pattern)
	}
	whole := filepath.Join(toolchain.Escape(dir), rest)
	matches, _ := filepath.Glob(whole) // checked above
	for _, match := range matches {
		if err := req.checkLinks(match, true); err != nil {
			return "", err
		}
	}
	return whole, nil
}

func (req *Request) searchDir(dir string) (string, error) {
	whole, err := req.absolute(dir)
	if err == nil && strings.Contains(whole, ":") {
		err = receipt.Errorf("usage", "%s cannot be on PATH, since it holds a colon", whole).WithHint("list each directory on its own")
	}
	return whole, err
}

func variableName(name string) (string, error) {
	if name == "" || strings.ContainsAny(name, "=\x00") {
		return "", receipt.Errorf("usage", "%q is not the name of a variable", name).WithHint("use --env NAME or --env NAME=VALUE")
	}
	return name, nil
}

func commandRule(rule string) (string, error) {
	words := strings.Fields(rule)
	if len(words) == 0 {
		return "", receipt.Errorf("usage", "a command rule is empty").WithHint(`for example: "git push --force"`)
	}
	return strings.Join(words, " "), nil
}

// oneOf checks a value that has few choices.
func oneOf(format string, choices ...string) func(string) (string, error) {
	return func(value string) (string, error) {
		if slices.Contains(choices, value) {
			return value, nil
		}
		return "", receipt.Errorf("usage", format, value).WithHint("use %s", strings.Join(choices, " or "))
	}
}
