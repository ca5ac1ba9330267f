package main

import (
	"os"
	"os/signal"
	"syscall"
)

// catchSignals catches those that are a command's to get, and more. It leaves ignored what the
// caller ignores, as nohup does.
func catchSignals(more ...os.Signal) chan os.Signal {
	caught := make(chan os.Signal, 16)
	for _, s := range append(more, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGWINCH, syscall.SIGUSR1, syscall.SIGUSR2) {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	ignoreBrokenPipes() // a closed stderr must not turn the command's exit code into ours
	return caught
}

// ignoreBrokenPipes makes a write to a closed stdout or stderr an error, and not this process's end.
func ignoreBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
