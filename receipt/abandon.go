package receipt

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
)

// ErrLive is returned for a record whose supervisor is still running.
var ErrLive = errors.New("the run is still going")

// Abandon closes the record in dir if its supervisor died: it cuts a torn last line,
// recounts the journal and rewrites the receipt as [Abandoned]. It reports whether there
// was anything to do.
func Abandon(dir string) (bool, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return false, err
	}
	defer root.Close()
	out, err := root.OpenFile(JournalFile, os.O_RDWR, 0)
	if err != nil {
		return false, err
	}
	defer out.Close()
	if live, err := isLocked(out); err != nil {
		return false, err
	} else if live {
		return false, ErrLive
	}
	// The receipt is read under the lock: another caller may be abandoning it too.
	if err := lock(out); err != nil {
		return false, err
	}
	record, err := Open(dir)
	if err != nil || record.Receipt.Phase != Running {
		return false, err
	}
	r := record.Receipt
	_ = root.Remove(reserveFile) // absent if the supervisor died while settling
	if err := errors.Join(recount(out, r), bindCaptures(root, r)); err != nil {
		return false, err
	}
	r.Phase, r.Outcome = Abandoned, Outcome{Kind: UnknownOutcome}
	r.Errors = append(r.Errors, Error{Code: "supervisor_died", Retry: true,
		Message: "kvitto was killed before it could settle the run"})
	_, err = writeReceipt(root, r)
	return err == nil, err
}

// recount keeps the journal up to its first damaged line and rebuilds r's ledgers from it.
func recount(out *os.File, r *Receipt) error {
	file, journaled := newJournalFile(out), map[Class]uint64{}
	scanner := newLineScanner(out)
	for scanner.Scan() {
		var e Event
		if json.Unmarshal(scanner.Bytes(), &e) != nil {
			break
		}
		file.account(scanner.Bytes())
		journaled[e.Class] += e.Calls()
	}
	if err := scanner.Err(); err != nil && !errors.Is(err, errTorn) && !errors.Is(err, errLongLine) {
		return err
	}
	if r.Files == nil {
		r.Files = map[string]File{}
	}
	file.bind(r)
	for class, c := range r.Coverage {
		if c.Observer != nil {
			l := ledger{observer: *c.Observer, journaled: journaled[class], blindTo: c.BlindTo}
			l.add(Gap{Reason: SupervisorDied})
			r.Coverage[class] = l.coverage()
		}
	}
	return out.Truncate(file.size)
}

func bindCaptures(dir *os.Root, r *Receipt) error {
	for _, name := range []string{StdoutFile, StderrFile} {
		f, err := dir.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		digest := sha256.New()
		size, err := io.Copy(digest, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		r.Files[name] = File{SHA256: hex.EncodeToString(digest.Sum(nil)), Size: size, Truncated: true}
	}
	return nil
}
