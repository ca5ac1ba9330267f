//go:build linux

// Package mcp drives the real "kvitto mcp", and the same tools in "kvitto serve".
package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/kvitto/kvitto/receipt"
	"github.com/kvitto/kvitto/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m, "kvitto-service") }

type args = map[string]any

type client struct {
	*rig.Host
	session *mcp.ClientSession

	// Only over stdio:
	cmd    *exec.Cmd
	stdin  io.Closer
	stderr bytes.Buffer
}

func (c *client) connect(transport mcp.Transport, options *mcp.ClientSessionOptions) *client {
	c.Helper()
	var err error
	if c.session, err = mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(c.Context(), transport, options); err != nil {
		c.Fatal(err)
	}
	return c
}

// start runs "kvitto mcp" as an agent would, in a process group of its own.
func start(h *rig.Host, flags ...string) *client {
	h.Helper()
	c := &client{Host: h, cmd: h.Command(append([]string{"mcp"}, flags...)...)}
	if c.cmd.SysProcAttr == nil {
		c.cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	c.cmd.SysProcAttr.Setpgid, c.cmd.Stderr = true, &c.stderr
	in, err := c.cmd.StdinPipe()
	h.Must(err)
	out, err := c.cmd.StdoutPipe()
	h.Must(err)
	h.Must(c.cmd.Start())
	c.stdin = in
	h.Cleanup(func() {
		if _, _ = in.Close(), c.cmd.Wait(); h.Failed() {
			h.Logf("kvitto mcp said: %s", &c.stderr)
		}
	})
	return c.connect(&mcp.IOTransport{Reader: out, Writer: in}, nil)
}

func (c *client) try(tool string, arguments args) (text string, failed bool) {
	c.Helper()
	result, err := c.session.CallTool(c.Context(), &mcp.CallToolParams{Name: "sandbox_" + tool, Arguments: arguments})
	c.Must(err)
	return result.Content[0].(*mcp.TextContent).Text, result.IsError
}

func (c *client) expect(fails bool, tool string, arguments args, patterns []string) string {
	c.Helper()
	text, failed := c.try(tool, arguments)
	if failed != fails {
		c.Fatalf("%s %.200v: failure is %t:\n%.2000s", tool, arguments, failed, text)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			c.Errorf("%s %.200v: want %q in:\n%.2000s", tool, arguments, pattern, text)
		}
	}
	return text
}

// call requires a tool to succeed, with a text that matches each pattern.
func (c *client) call(tool string, arguments args, patterns ...string) string {
	c.Helper()
	return c.expect(false, tool, arguments, patterns)
}

func (c *client) refused(tool string, arguments args, patterns ...string) {
	c.Helper()
	c.expect(true, tool, arguments, patterns)
}

// id returns one field of a tool's answer.
func (c *client) id(tool string, arguments args, field string) string {
	c.Helper()
	var answer args
	c.Must(json.Unmarshal([]byte(c.call(tool, arguments)), &answer))
	return answer[field].(string)
}

func (c *client) create() string { return c.id("create", nil, "sandbox") }

func (c *client) snapshot(id string) string { return c.id("snapshot", args{"sandbox": id}, "snapshot") }

func (c *client) fork(snapshot string) string {
	return c.id("fork", args{"snapshot": snapshot}, "sandbox")
}

func (c *client) sh(id, command string, patterns ...string) string {
	c.Helper()
	return c.call("exec", args{"sandbox": id, "command": command}, patterns...)
}

func (c *client) sleeps(id string) bool {
	return regexp.MustCompile("^exit code 0").MatchString(c.sh(id, "grep -qsx sleep /proc/[0-9]*/comm"))
}

// sleep leaves a call going, until ctx ends.
func (c *client) sleep(ctx context.Context, id string) {
	go func() {
		_, _ = c.session.CallTool(ctx, &mcp.CallToolParams{Name: "sandbox_exec", Arguments: args{"sandbox": id, "command": "sleep 3000 & wait", "timeout_seconds": 3000}})
	}()
	c.Eventually("the command runs", func() bool { return c.sleeps(id) })
}

func (c *client) receipt(id string) *receipt.Receipt {
	c.Helper()
	record, err := receipt.Open(c.State + "/runs/" + id)
	c.Must(err)
	return record.Receipt
}

// sealed waits until each sandbox has a settled record that verifies.
func (c *client) sealed(ids ...string) {
	c.Helper()
	for _, id := range ids {
		c.Eventually(id+" is sealed", func() bool {
			ended := c.receipt(id).Phase != receipt.Running // a living sandbox verifies too, by its checkpoint
			_, code := c.Verb("verify", id)
			return ended && code == 0
		})
		if r := c.receipt(id); r.Phase != receipt.Settled || !*r.Lifetime.TreeEmpty {
			c.Errorf("%s is %s, or has processes left", id, r.Phase)
		}
	}
}
