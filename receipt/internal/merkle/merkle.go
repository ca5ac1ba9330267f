// Package merkle computes an RFC 6962 tree hash over a stream, in logarithmic memory.
package merkle

import (
	"crypto/sha256"
	"encoding/hex"

	"golang.org/x/mod/sumdb/tlog"
)

// Tree is the right edge of a growing tree. The zero value is the empty tree.
type Tree struct {
	size  uint64
	peaks []tlog.Hash // roots of the complete subtrees, largest first
}

// Add appends a leaf.
func (t *Tree) Add(leaf []byte) {
	hash := tlog.RecordHash(leaf)
	for n := t.size; n&1 == 1; n >>= 1 {
		last := len(t.peaks) - 1
		hash, t.peaks = tlog.NodeHash(t.peaks[last], hash), t.peaks[:last]
	}
	t.peaks = append(t.peaks, hash)
	t.size++
}

// Size returns the number of leaves.
func (t *Tree) Size() uint64 { return t.size }

// Root returns the tree hash in hex.
func (t *Tree) Root() string {
	root := tlog.Hash(sha256.Sum256(nil))
	for i := len(t.peaks) - 1; i >= 0; i-- {
		if i == len(t.peaks)-1 {
			root = t.peaks[i]
		} else {
			root = tlog.NodeHash(t.peaks[i], root)
		}
	}
	return hex.EncodeToString(root[:])
}
