package receipt

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/kvitto/kvitto/internal/archive"
)

// File opens one file of the record, in a directory and in an archive alike. If the record
// has no such file, the error is [fs.ErrNotExist].
func (r *Record) File(name string) (io.ReadCloser, error) {
	f, _, err := r.open(name)
	return f, err
}

func (r *Record) open(name string) (io.ReadCloser, int64, error) {
	if !archive.IsPlainName(name) {
		return nil, 0, fmt.Errorf("%q is not the name of a file in a record", name)
	}
	if !r.archived {
		f, size, err := openRegular(filepath.Join(r.Path, name))
		if err != nil {
			return nil, 0, err
		}
		return f, size, nil
	}
	f, size, err := openRegular(r.Path)
	if err != nil {
		return nil, 0, err
	}
	member, size, err := archive.Member(f, size, name)
	if err != nil {
		f.Close()
		return nil, 0, err
	}
	return struct {
		io.Reader
		io.Closer
	}{member, f}, size, nil
}

// readFile returns a file of at most limit bytes.
func (r *Record) readFile(name string, limit int64) ([]byte, error) {
	f, size, err := r.open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if size > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return io.ReadAll(io.LimitReader(f, limit))
}

// openRegular refuses pipes and devices, which would block a reader or never end. It looks
// first because opening a device can act on it, and again because the name can be replaced.
func openRegular(path string) (*os.File, int64, error) {
	irregular := &fs.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, 0, irregular
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		f.Close()
		return nil, 0, irregular
	}
	return f, info.Size(), nil
}
