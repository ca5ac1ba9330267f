//go:build linux

package review

import (
	"bytes"
	"crypto/sha256"
	"testing"
)

// The command writes the index, and the supervisor reads it before the record is sealed.
func TestAnIndexThatIsTooShortStagesNothing(t *testing.T) {
	const header = "DIRC\x00\x00\x00\x02\x00\x00\x00\x00"
	for length := len("DIRC"); length <= len(header); length++ {
		sum := sha256.Sum256([]byte(header[:length]))
		index := append([]byte(header[:length]), sum[:]...)
		if digest := staged(bytes.NewReader(index), int64(len(index))); (digest != "") != (length == len(header)) {
			t.Errorf("with %d bytes of its header, the digest is %q", length, digest)
		}
	}
}
