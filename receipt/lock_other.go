//go:build !unix

package receipt

import "os"

// No run is made on these systems, so a record here is a copy and has no writer.

func lock(*os.File) error { return nil }

func isLocked(*os.File) (bool, error) { return false, nil }

func unlock(*os.File) error { return nil }
