package receipt

import (
	"encoding/json"
	"time"

	"github.com/kvitto/kvitto/internal/bundle"
)

// CheckpointSchema names the format of a [Checkpoint].
const CheckpointSchema = "kvitto.checkpoint/1"

// checkpointPredicate is a type of its own, so that no verifier takes a checkpoint for a receipt.
const checkpointPredicate = "urn:kvitto:checkpoint:v1"

// Checkpoint is what a long-lived sandbox's record held when an exec ended. It says nothing of the
// time after, and takes no number in a key's chain.
type Checkpoint struct {
	Schema string `json:"schema"`
	// ID is the record's. ExecID is 0 in the checkpoint that comes before any exec.
	ID     string    `json:"id"`
	ExecID uint32    `json:"exec_id"`
	Time   time.Time `json:"time"`
	// Receipt is the SHA-256 of receipt.json while the sandbox lives, and Policy that of policy.json.
	Receipt  string             `json:"receipt"`
	Policy   string             `json:"policy"`
	Sandbox  Sandbox            `json:"sandbox"`
	Coverage map[Class]Coverage `json:"coverage"`
	Journal  JournalRef         `json:"journal"`
	// Files binds the beginnings of the journal and of the execs' file.
	Files   map[string]File `json:"files"`
	Witness *Witness        `json:"witness,omitempty"` // if a recorder signed it
}

// SignCheckpoint returns c as a Sigstore bundle, whose subject is the running receipt.
func (s *Signer) SignCheckpoint(c *Checkpoint) ([]byte, error) {
	predicate, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	return bundle.Sign(s.key, checkpointPredicate, predicate, c.subject())
}

func (c *Checkpoint) subject() bundle.Subject {
	return bundle.Subject{Name: ReceiptFile, Digest: bundle.Digest{SHA256: c.Receipt}}
}
