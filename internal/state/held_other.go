//go:build !unix

package state

// isHeld is false where no run is made.
func isHeld(string) bool { return false }
