package profiles

import _ "embed" // for the schema

//go:embed profile.schema.json
var schema string

// Schema returns the JSON Schema of a profile file, for editors.
func Schema() string { return schema }
