//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/kvitto/kvitto/bench/internal/results"
	"github.com/kvitto/kvitto/receipt"
)

// The arms that the rest of the harness knows by name.
const (
	bare       = "bare"
	kvitto     = "kvitto"
	other      = "kvitto-other"
	bubblewrap = "bubblewrap"
)

const workspaceMark = "{workspace}"

// arm is one way to run a command.
type arm struct {
	name string
	// prefix comes before the command, and grant makes one more path readable.
	prefix  []string
	grant   func(path string) []string
	version []string // the command that prints it
	// kvitto is the program, if the arm is one; classes are those that must be complete.
	kvitto  string
	classes []receipt.Class
	// attempts is true if it runs without privilege, and they need only have every attempt.
	attempts bool
	missing  error
}

func builtinArms() []string {
	return []string{bare, "kvitto-off", kvitto, "kvitto-read", "kvitto-user", bubblewrap, "strace", "fence", "sandbox-runtime"}
}

// wrap returns the command line that runs argv in a job's workspace.
func (a *arm) wrap(j *job, argv []string) []string {
	var line []string
	for _, word := range a.prefix {
		line = append(line, strings.ReplaceAll(word, workspaceMark, j.dir))
	}
	if a.grant != nil {
		for _, path := range j.grants {
			line = append(line, a.grant(path)...)
		}
		line = append(line, "--")
	}
	return append(line, argv...)
}

// probes returns the program whose probes the arm attaches, or "".
func (a *arm) probes() string {
	if len(a.classes) == 0 || a.attempts {
		return ""
	}
	return a.kvitto
}

func (r *rig) kvittoArm(name, program string, classes []receipt.Class, flags ...string) *arm {
	return &arm{name: name, kvitto: program, classes: classes, version: []string{program, "version"},
		prefix: slices.Concat([]string{program, "run", "--quiet"}, r.kvittoFlags, flags),
		grant:  func(path string) []string { return []string{"--ro", path} }}
}

func (r *rig) allArms() ([]*arm, error) {
	classes := []receipt.Class{receipt.Exec, receipt.FSWrite, receipt.FSDeny, receipt.Net, receipt.Syscall}
	user := r.kvittoArm("kvitto-user", r.kvitto, slices.Clip(classes[:4]), "--mode=user")
	user.attempts = true
	arms := []*arm{
		{name: bare},
		r.kvittoArm("kvitto-off", r.kvitto, nil, "--observe=none"),
		r.kvittoArm(kvitto, r.kvitto, classes),
		r.kvittoArm("kvitto-read", r.kvitto, append(slices.Clone(classes), receipt.FSRead), "--observe=fs.read"),
		user,
	}
	if r.compare != "" {
		arms = append(arms, r.kvittoArm(other, r.compare, classes))
	}
	peers, err := r.peers()
	if err != nil {
		return nil, err
	}
	arms = append(arms, peers...)
	for _, text := range r.wrappers {
		name, command, _ := strings.Cut(text, "=")
		words := strings.Fields(command)
		if !regexp.MustCompile(`^[\w.-]{1,20}$`).MatchString(name) || len(words) == 0 || slices.Contains(armNames(arms), name) {
			return nil, fmt.Errorf(`--wrapper %q is not NAME=COMMAND with a short new name, as in "nice=nice -n 5"`, text)
		}
		arms = append(arms, peer(name, "correct --wrapper", words...))
	}
	return arms, nil
}

func armNames(arms []*arm) (names []string) {
	for _, a := range arms {
		names = append(names, a.name)
	}
	return names
}

// chooseArms returns the wanted arms that work here, and tells the report of all.
func (r *rig) chooseArms(report *results.Report) (chosen []*arm, err error) {
	all, err := r.allArms()
	if err != nil {
		return nil, err
	}
	if err := checkNames("arm", r.arms, armNames(all)); err != nil {
		return nil, err
	}
	for _, a := range all {
		// An arm that has a flag of its own was asked for by that flag.
		if len(r.arms) > 0 && !slices.Contains(r.arms, a.name) && slices.Contains(builtinArms(), a.name) {
			continue
		}
		switch err := r.try(a); {
		case r.ctx.Err() != nil:
			return nil, errInterrupted
		case err != nil && a.kvitto != "" && !a.attempts: // a host may keep user namespaces from users
			return nil, fmt.Errorf(`%s cannot run "true": %w; check --kvitto, --compare and --kvitto-flag`, a.name, err)
		case err != nil:
			report.LeftOut = append(report.LeftOut, results.LeftOut{Name: a.name, Why: err.Error()})
		default:
			chosen = append(chosen, a)
			report.Arms = append(report.Arms, results.Arm{Name: a.name, Version: r.versionOf(a), Prefix: append([]string{}, a.prefix...)})
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no arm can run: %s", report.LeftOut[0])
	}
	if r.against != "" {
		err = checkNames("working arm", []string{r.against}, armNames(chosen))
	}
	return chosen, err
}

func (r *rig) try(a *arm) error {
	if a.missing != nil {
		return a.missing
	}
	if len(a.prefix) > 0 {
		if _, err := os.Stat(a.prefix[0]); err != nil {
			return err
		}
	}
	return r.runTrue(a)
}

func (r *rig) versionOf(a *arm) string {
	if a.version == nil {
		return ""
	}
	line, _ := r.output(r.dir, a.version...) // the arm works, which is what matters
	return cmp.Or(line, "unknown version")
}

// systemProgram finds a program that every sandbox can see.
func systemProgram(name string) (string, error) {
	for dir := range strings.SplitSeq(systemPath, ":") {
		if path, err := exec.LookPath(dir + "/" + name); err == nil {
			return path, nil
		}
	}
	return "", lack(fmt.Sprintf("%s is not in %s; install it", name, systemPath))
}
