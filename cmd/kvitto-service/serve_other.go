//go:build !linux

package main

// serve is never called where there are no sandboxes.
var serve any
