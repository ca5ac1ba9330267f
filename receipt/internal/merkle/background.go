package merkle

import "bytes"

// batchSize is large enough to hide the cost of handing a batch over.
const batchSize = 256 << 10

// Background builds the tree over lines on a goroutine of its own. The tree costs more
// than all else that a reader does with a line.
type Background struct {
	batch       []byte
	full, empty chan []byte
	tree        chan *Tree
}

// Start returns a Background, whose goroutine lives until [Background.Finish].
func Start() *Background {
	b := &Background{full: make(chan []byte, 4), empty: make(chan []byte, 4), tree: make(chan *Tree)}
	for range cap(b.empty) - 1 {
		b.empty <- nil
	}
	go func() {
		tree := new(Tree)
		for batch := range b.full {
			for line := range bytes.Lines(batch) {
				tree.Add(line[:len(line)-1])
			}
			b.empty <- batch[:0]
		}
		b.tree <- tree
	}()
	return b
}

// Add appends a leaf, given as a line with its newline.
func (b *Background) Add(line []byte) {
	if b.batch = append(b.batch, line...); len(b.batch) >= batchSize {
		b.full <- b.batch
		b.batch = <-b.empty
	}
}

// Finish returns the tree. It must be called once.
func (b *Background) Finish() *Tree {
	b.full <- b.batch
	close(b.full)
	return <-b.tree
}
