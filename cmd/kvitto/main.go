// Command kvitto runs a command in a sandbox and returns a receipt of what it did.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kvitto/kvitto/internal/inert"
	"github.com/kvitto/kvitto/receipt"
)

// Exit codes of the verbs that start no command.
const (
	exitNo    = 1 // the check says no
	exitUsage = 2 // wrong usage or unreadable input
)

// verb is one subcommand.
type verb struct {
	name     string
	args     string
	does     string
	details  string
	examples []string
	// failure is the exit code for an error; zero means exitUsage.
	failure int
	// define declares the flags, and returns the action that reads them.
	define func(*pflag.FlagSet) action
}

// exitFailed is the exit code of "run" when kvitto itself refused or failed.
const exitFailed = 125

// action carries out a verb. An exitCode error ends the program silently with that code.
type action func(args []string) error

type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func main() {
	os.Exit(dispatch(os.Args[1:]))
}

func dispatch(args []string) int {
	switch {
	case len(args) == 0:
		overview(os.Stderr)
		return exitUsage
	case args[0] == "--version":
		args[0] = "version"
	case slices.Contains([]string{"help", "--help", "-h"}, args[0]):
		if len(args) == 1 {
			overview(os.Stdout)
			return 0
		}
		args = []string{args[1], "--help"}
	}
	for _, v := range verbs() {
		if v.name == args[0] {
			return v.execute(args[1:])
		}
	}
	complain(receipt.Errorf("usage", "there is no verb %q", args[0]).
		WithHint(`"kvitto help" lists them; to run a command, use "kvitto run -- %s"`, args[0]))
	return exitUsage
}

func (v verb) execute(args []string) int {
	flags := pflag.NewFlagSet(v.name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	act := v.define(flags)
	err := flags.Parse(args)
	if err == nil {
		err = act(flags.Args())
	} else {
		err = receipt.Errorf("usage", "%w", err).WithHint(`"kvitto help %s" lists the flags`, v.name)
	}
	if errors.Is(err, pflag.ErrHelp) {
		v.help(os.Stdout, flags)
		return 0
	}
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	complain(receipt.AsError(err))
	return max(v.failure, exitUsage)
}

func complain(e *receipt.Error) {
	fmt.Fprintf(os.Stderr, "kvitto: %s\n", inert.Text(e.Message))
	if e.Hint != "" {
		fmt.Fprintf(os.Stderr, "hint: %s\n", inert.Text(e.Hint))
	}
}

func overview(w io.Writer) {
	fmt.Fprint(w, "kvitto runs a command in a sandbox and returns a receipt of what it ran, wrote and reached.\n\n")
	fmt.Fprint(w, "Usage: kvitto VERB [flags]\n\n")
	for _, v := range verbs() {
		fmt.Fprintf(w, "  %-9s %s\n", v.name, v.does)
	}
	fmt.Fprint(w, "\nFor example:\n  sudo kvitto run --limit wall=30s -- make\n  kvitto show last\n")
	fmt.Fprint(w, "\n\"kvitto help VERB\" tells more.\n")
}

func (v verb) help(w io.Writer, flags *pflag.FlagSet) {
	fmt.Fprintf(w, "Usage: %s\n\n%s.\n", strings.TrimSpace("kvitto "+v.name+" "+v.args), v.does)
	if v.details != "" {
		fmt.Fprintf(w, "\n%s\n", v.details)
	}
	if flags.HasFlags() {
		fmt.Fprintf(w, "\nFlags:\n%s", flags.FlagUsagesWrapped(100))
	}
	if len(v.examples) > 0 {
		fmt.Fprintf(w, "\nExamples:\n  %s\n", strings.Join(v.examples, "\n  "))
	}
}
