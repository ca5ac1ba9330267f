package cli

import "github.com/kvitto/kvitto/internal/probes"

func probesDigest() string { return probes.Digest() }
