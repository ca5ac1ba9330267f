// Package schema holds the JSON Schemas of a record's files.
//
// They describe what this version writes, and reject any other field. A later version may
// add fields without changing the receipt's "schema".
package schema

import "embed"

// FS holds receipt.schema.json, policy.schema.json, and event.schema.json for one line of
// the journal; for a long-lived sandbox also exec.schema.json and checkpoint.schema.json, which
// refer to the receipt's by its $id.
//
//go:embed *.schema.json
var FS embed.FS
