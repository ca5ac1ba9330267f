package merkle

import (
	"encoding/hex"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// Path collects the audit path of one leaf from a stream of all the leaves.
type Path struct {
	siblings []sibling // from the root down
	next     uint64
}

// sibling is the subtree over the leaves from start up to end.
type sibling struct {
	start, end uint64
	tree       Tree
}

// NewPath prepares the path of leaf index in a tree of size leaves.
func NewPath(index, size uint64) *Path {
	p := new(Path)
	for start, end := uint64(0), size; end-start > 1; {
		split := start + 1<<(bits.Len64(end-start-1)-1)
		if index < split {
			p.siblings, end = append(p.siblings, sibling{start: split, end: end}), split
		} else {
			p.siblings, start = append(p.siblings, sibling{start: start, end: split}), split
		}
	}
	return p
}

// Add takes the next leaf.
func (p *Path) Add(leaf []byte) {
	for i := range p.siblings {
		if s := &p.siblings[i]; s.start <= p.next && p.next < s.end {
			s.tree.Add(leaf)
			break
		}
	}
	p.next++
}

// Hashes returns the path in hex, from the leaf up.
func (p *Path) Hashes() []string {
	hashes := []string{}
	for _, s := range slices.Backward(p.siblings) {
		hashes = append(hashes, s.tree.Root())
	}
	return hashes
}

// Includes reports whether the path proves leaf to be at index in the tree with this size and root.
func Includes(root string, size, index uint64, leaf []byte, path []string) bool {
	var hashes []tlog.Hash
	for _, text := range append([]string{root}, path...) {
		hash, err := hex.DecodeString(text)
		if err != nil || len(hash) != tlog.HashSize {
			return false
		}
		hashes = append(hashes, tlog.Hash(hash))
	}
	// tlog's search for a power of two does not end for a size beyond this.
	const maxSize = 1 << 62
	return size < maxSize && index < size &&
		tlog.CheckRecord(hashes[1:], int64(size), hashes[0], int64(index), tlog.RecordHash(leaf)) == nil
}
