//go:build linux

// Command loop is the part of the benchmark that must be small: its loops, and its stopwatch.
//
//	loop files|spawns|connects|null COUNT   repeat one thing, and print the nanoseconds it took
//	loop idle                               print a line, and wait for the end of stdin
//	loop time COUNT PROGRAM [ARG...]        run a program, and report its cost on descriptor 3
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	usage := errors.New(`give "files|spawns|connects|null COUNT", "idle" or "time COUNT PROGRAM [ARG...]"`)
	if len(args) == 1 && args[0] == "idle" {
		fmt.Println("ready")
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	}
	if len(args) < 2 {
		return usage
	}
	count, err := strconv.Atoi(args[1])
	if err != nil || count < 1 {
		return usage
	}
	if args[0] == "time" && len(args) > 2 {
		return stopwatch(count, args[2:])
	}
	loop := map[string]func(int) error{"files": files, "spawns": spawns, "connects": connects, "null": null}[args[0]]
	if loop == nil || len(args) > 2 {
		return usage
	}
	start := time.Now()
	if err := loop(count); err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	_, err = fmt.Println(time.Since(start).Nanoseconds())
	return err
}
