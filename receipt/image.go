package receipt

// Image is the OCI image that was the sandbox's root.
type Image struct {
	// Reference is what the policy named. A tag or a path may mean another image later.
	Reference string `json:"reference"`
	// Digest is that of the image's manifest or, if it came without one, of its configuration.
	Digest string `json:"digest"`
	// Index is the digest of the index from which the manifest was chosen, if it was.
	Index    string `json:"index,omitempty"`
	Platform string `json:"platform"`
	Redacted bool   `json:"redacted,omitempty"`
}
