package report

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/kvitto/kvitto/receipt"
)

const (
	maxPolicy     = 16 << 20
	longestPrefix = 64
)

// policy lists policy.json key by key, so that a key which this version does not know
// is shown too.
func policy(record *receipt.Record, verdict receipt.Verdict) (f facts, err error) {
	f.add("sha256", record.Receipt.Policy.SHA256)
	content, err := readPolicy(record)
	if err != nil && verdict == receipt.Verified {
		return nil, receipt.Errorf("unreadable", "%s: %s: %w", record.Path, receipt.PolicyFile, err).
			WithHint("if something is writing to the record, try again when it has finished")
	}
	var keys map[string]any
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(content))
		decoder.UseNumber()
		err = decoder.Decode(&keys)
	}
	if err != nil {
		f.add("not shown", err.Error())
	}
	delete(keys, "schema")
	f.flatten("", keys)
	return f, nil
}

func readPolicy(record *receipt.Record) ([]byte, error) {
	file, err := record.File(receipt.PolicyFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxPolicy+1))
	switch sum := sha256.Sum256(content); {
	case err != nil:
		return nil, err
	case len(content) > maxPolicy:
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxPolicy>>20)
	case hex.EncodeToString(sum[:]) != record.Receipt.Policy.SHA256:
		return nil, errors.New("it is not the policy that the receipt names")
	}
	return content, nil
}

func (f *facts) flatten(prefix string, keys map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		switch value := keys[key].(type) {
		case nil:
		case map[string]any:
			// The prefix is repeated for each key under it, so a long one would multiply.
			if len(prefix)+len(key) > longestPrefix {
				f.add(prefix+key, fmt.Sprint(value))
			} else {
				f.flatten(prefix+key+".", value)
			}
		case []any:
			items := make([]string, len(value))
			for i, item := range value {
				items[i] = fmt.Sprint(item)
			}
			f.add(prefix+key, items...)
		default:
			f.add(prefix+key, fmt.Sprint(value))
		}
	}
}
