//go:build !linux

package cli

func probesDigest() string { return "none" }
