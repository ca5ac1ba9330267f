// Package schema holds the JSON Schemas of a record's files.
//
// They describe what this version writes, and reject any other field. A later version may
// add fields without changing the receipt's "schema".
package schema

import "embed"

// FS holds receipt.schema.json, policy.schema.json, and event.schema.json for one line of
// the journal.
//
//go:embed *.schema.json
var FS embed.FS
