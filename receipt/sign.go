package receipt

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/kvitto/kvitto/internal/bundle"
)

// The predicate types of a record's two bundles. Verifiers match subjects by digest alone,
// so with one type a command could pass off a receipt of its own making as an artifact.
const (
	receiptPredicate   = "urn:kvitto:receipt:v1"
	artifactsPredicate = "urn:kvitto:artifacts:v1"
)

const nextSignature = ".signature.next"

// headFormat has a fixed width, so that the head is overwritten in place even on a full disk.
const headFormat = "%16s %020d %64s\n"

// Signer signs receipts with one key and numbers them. Signers with the same key and
// directory share one chain, across goroutines and processes.
type Signer struct {
	key  *ecdsa.PrivateKey
	mu   sync.Mutex // flock does not part the users of one descriptor
	head *os.File   // the chain's id, its last number, and the digest of that receipt
}

// NewSigner returns a signer for a P-256 key. It keeps the end of the key's chain in a file
// in dir, which must exist.
func NewSigner(key *ecdsa.PrivateKey, dir string) (*Signer, error) {
	if key.Curve != elliptic.P256() {
		return nil, Errorf("key", "the signing key is not an ECDSA P-256 key")
	}
	head, err := os.OpenFile(filepath.Join(dir, bundle.KeyID(&key.PublicKey)+".chain"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	s := &Signer{key: key, head: head}
	if err := s.withNextLink(func(*Chain) error { return nil }); err != nil {
		return nil, errors.Join(err, head.Close())
	}
	return s, nil
}

// Close releases the chain's file.
func (s *Signer) Close() error { return s.head.Close() }

// withNextLink calls f with the next place in the chain, which no other signer can take
// meanwhile.
func (s *Signer) withNextLink(f func(*Chain) error) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := lock(s.head); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock(s.head)) }()
	head, err := io.ReadAll(io.NewSectionReader(s.head, 0, 256))
	if err != nil {
		return err
	}
	if len(head) == 0 {
		var id [8]byte
		rand.Read(id[:])
		head = fmt.Appendf(nil, headFormat, hex.EncodeToString(id[:]), 0, strings.Repeat("0", 64))
		if _, err := s.head.WriteAt(head, 0); err != nil {
			return err
		}
	}
	var id, last string
	var count uint64
	if _, err := fmt.Sscanf(string(head), "%s %d %s", &id, &count, &last); err != nil || len(id) != 16 || len(last) != 64 {
		return Errorf("chain", "%s is damaged", s.head.Name()).WithHint("remove it, and the key starts a new chain")
	}
	link := &Chain{Key: bundle.KeyID(&s.key.PublicKey), ID: id, Sequence: count + 1}
	if count > 0 {
		link.Previous = &last
	}
	return f(link)
}

// sign numbers and signs r. The head moves only if keep accepts the result.
func (s *Signer) sign(r *Receipt, keep func(data, signature []byte) error) error {
	return s.withNextLink(func(link *Chain) error {
		r.Chain = link
		data, err := r.marshalWithinLimit()
		if err != nil {
			return err
		}
		digest := describe(data).SHA256
		signature, err := bundle.Sign(s.key, receiptPredicate, data, bundle.Subject{Name: ReceiptFile, Digest: bundle.Digest{SHA256: digest}})
		if err != nil {
			return err
		}
		if err := keep(data, signature); err != nil {
			return err
		}
		_, err = s.head.WriteAt(fmt.Appendf(nil, headFormat, link.ID, link.Sequence, digest), 0)
		return err
	})
}

// seal writes r and its signature. The head moves once both are on disk and before either
// has its name, so a full disk uses up no number and a crash never gives one out twice.
func (s *Signer) seal(dir *os.Root, r *Receipt) error {
	err := s.sign(r, func(data, signature []byte) error { return stage(dir, data, signature) })
	if err == nil {
		err = publish(dir)
	}
	if err != nil {
		r.Chain = nil
		removeUnsealed(dir)
	}
	return err
}

func stage(dir *os.Root, data, signature []byte) error {
	return errors.Join(dir.WriteFile(nextReceipt, data, 0o600), dir.WriteFile(nextSignature, signature, 0o600))
}

func publish(dir *os.Root) error {
	if err := dir.Rename(nextSignature, SignatureFile); err != nil {
		return err
	}
	return dir.Rename(nextReceipt, ReceiptFile)
}

// removeUnsealed removes what a seal that did not finish may have left.
func removeUnsealed(dir *os.Root) {
	for _, name := range []string{nextReceipt, nextSignature, SignatureFile} {
		_ = dir.Remove(name) // mostly absent; what stays is overwritten or fails to verify
	}
}

// attest writes the bundle of r's artifacts and binds it to r.
func (s *Signer) attest(dir *os.Root, r *Receipt) error {
	if len(r.Artifacts) == 0 {
		return nil
	}
	subjects := make([]bundle.Subject, len(r.Artifacts))
	for i, artifact := range r.Artifacts {
		subjects[i] = bundle.Subject{Name: artifact.Path, Digest: bundle.Digest{SHA256: artifact.SHA256}}
	}
	predicate, err := json.Marshal(map[string]any{
		"run": r.ID, "commit": r.Workspace.Commit, "outcome": r.Outcome, "journal_root": r.Journal.Root,
	})
	if err != nil {
		return err
	}
	data, err := bundle.Sign(s.key, artifactsPredicate, predicate, subjects...)
	if err != nil {
		return err
	}
	r.Files[ArtifactsFile] = describe(data)
	return dir.WriteFile(ArtifactsFile, data, 0o600)
}

// Sign is [Writer.Seal] with a signature: it attests r.Artifacts, gives r the next number
// in the signer's chain, writes it and lets go of the record. If r cannot be signed, it is
// written unsigned with the cause among its errors, and that cause is returned.
func (w *Writer) Sign(r *Receipt, s *Signer) error {
	redactReceipt(r, w.journal.redactor)
	sign := func() error {
		if err := s.attest(w.dir, r); err != nil {
			return err
		}
		return s.seal(w.dir, r)
	}
	err := sign()
	if err != nil && dropChanges(r) {
		err = sign()
	}
	if err != nil && len(r.Artifacts) > 0 {
		w.dropArtifacts(r, err)
		err = sign()
	}
	if err == nil {
		return w.close()
	}
	failure := Errorf("sign", "cannot sign the receipt: %w", err).WithHint("%s", AsError(err).Hint)
	r.Errors = append(r.Errors, *failure)
	return errors.Join(failure, w.Seal(r))
}

func (w *Writer) dropArtifacts(r *Receipt, err error) {
	_ = w.dir.Remove(ArtifactsFile) // absent if it could not even be created
	delete(r.Files, ArtifactsFile)
	r.Artifacts, r.Errors = nil, append(r.Errors, *Errorf("artifact", "cannot attest the artifacts: %w", err))
}
