package receipt

// Fork says where the files came from that a sandbox began with.
type Fork struct {
	// Parent is the id of the sandbox, and of its record, that the snapshot was taken of.
	Parent string `json:"parent"`
	// Snapshot is the snapshot's id, and Digest covers its files and its policy.
	Snapshot string `json:"snapshot"`
	Digest   string `json:"digest"`
}
