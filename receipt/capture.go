package receipt

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"os"

	"github.com/kvitto/kvitto/internal/redact"
)

// capture is a copy of one of the command's output streams.
type capture struct {
	stream *redact.Stream
	out    *os.File
	digest hash.Hash
	limit  int64
	file   File
}

func newCapture(out *os.File, limit int64, redactor *redact.Redactor) *capture {
	c := &capture{out: out, digest: sha256.New(), limit: limit}
	c.stream = redactor.Stream(c)
	return c
}

// Write keeps the beginning of the stream and never fails, so that a full disk does not
// break the command's output.
func (c *capture) Write(p []byte) (int, error) {
	if !c.file.Truncated {
		n, _ := c.out.Write(p[:min(int64(len(p)), c.limit-c.file.Size)])
		c.digest.Write(p[:n])
		c.file.Size += int64(n)
		c.file.Truncated = n < len(p)
	}
	return len(p), nil
}

func (c *capture) finish() File {
	_ = c.stream.Flush() // it ends in Write, which never fails
	c.file.SHA256 = hex.EncodeToString(c.digest.Sum(nil))
	c.file.Redacted = c.file.Redacted || c.stream.Changed()
	return c.file
}
