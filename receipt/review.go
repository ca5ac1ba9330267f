package receipt

// Review says that the workspace was left as it was, and that what the command wrote there went
// to a layer.
type Review struct {
	// SHA256 is the digest of the layer's manifest, which has that of each file. It and the counts
	// are nil until the layer is sealed.
	SHA256  *string `json:"sha256"`
	Changes *int    `json:"changes"`
	// LeftOut counts what the layer does not carry, such as sockets and setuid bits.
	LeftOut *int `json:"left_out"`
	// InMemory says that during the run the layer was in the sandbox's own storage.
	InMemory bool `json:"in_memory"`
}
