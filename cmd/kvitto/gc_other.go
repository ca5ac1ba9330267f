//go:build !linux

package main

import "github.com/kvitto/kvitto/internal/state"

// Where no run is made, there are no images.

func sweepDrafts(state.Dirs) error { return nil }

func pruneImages(state.Dirs, state.Retention) error { return nil }
