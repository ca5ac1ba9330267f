//go:build linux

package view

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const mostLinks = 40

// resolved is a host path with its symbolic links taken out.
type resolved struct {
	real string
	dir  bool
	// links are those that were passed, which the sandbox needs for the spelling to work.
	links []Entry
}

// resolve walks an absolute path. If part of it is missing, the error says so and the
// result is where it would be.
func resolve(path string) (r resolved, err error) {
	r.real, r.dir = "/", true
	for rest := path; rest != ""; {
		var component string
		component, rest, _ = strings.Cut(strings.TrimLeft(rest, "/"), "/")
		next := filepath.Join(r.real, component)
		info, err := os.Lstat(next)
		if err != nil {
			r.real = filepath.Join(next, rest)
			return r, cause(err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			r.real, r.dir = next, info.IsDir()
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			return r, cause(err)
		}
		if r.links = append(r.links, Entry{Kind: Symlink, Path: next, Content: target}); len(r.links) > mostLinks {
			return r, unix.ELOOP
		}
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			r.real = "/"
		}
	}
	return r, nil
}

// cause drops the operation and the partial path, since callers name the whole one.
func cause(err error) error {
	if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // os returns it unwrapped.
		return e.Err
	}
	return err
}
