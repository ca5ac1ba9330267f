//go:build linux

package enforce

import (
	"cmp"
	"slices"
	"strings"
)

// Image is an unpacked image, to stand in for the host's system directories.
type Image struct {
	// Root is the top of its files. It leads through no link, and no command can write there.
	Root string
	// Env is NAME=VALUE.
	Env []string
}

// usualPath is what container engines give an image that sets none.
const usualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// withoutLocale drops the caller's locale, whose files the image may lack.
func withoutLocale(environ []string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		return strings.HasPrefix(entry, "LANG=") || strings.HasPrefix(entry, "LANGUAGE=") || strings.HasPrefix(entry, "LC_")
	})
}

// imageDefaults returns the image's variables, in the order in which they count. Its PATH
// comes after those of the policy's directories that are granted.
func (p *Plan) imageDefaults() []string {
	env := slices.Clone(p.image.Env)
	slices.Reverse(env)
	var path string
	if i := slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }); i >= 0 {
		path = env[i][len("PATH="):]
	}
	dirs := slices.DeleteFunc(slices.Clone(p.policy.Env.Path), func(dir string) bool { return !p.view.Shows(dir) })
	return append([]string{"PATH=" + strings.Join(append(dirs, cmp.Or(path, usualPath)), ":")}, env...)
}
