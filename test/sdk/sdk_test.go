//go:build linux && sdk

// Package sdk runs the clients' own suites against real servers. ci/sdk installs the clients from
// their packages.
package sdk

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kvitto/kvitto/test/internal/rig"
	"github.com/kvitto/kvitto/test/internal/served"
)

func TestMain(m *testing.M) { rig.Main(m, "kvitto-service") }

const installed = "../../build/sdk/"

// notForClients are the operations that no client wraps: an operator's, and MCP.
var notForClients = []string{"health", "describe", "listKeys", "createKey", "revokeKey", "metrics", "mcp"}

func TestTypeScript(t *testing.T) {
	t.Parallel()
	plain := served.Start(rig.AsRoot(t), "--listen=127.0.0.1:0")
	files, _ := fs.Glob(os.DirFS(installed+"node/app"), "test/*.test.js")
	out := suite(t, "node/app", append([]string{"../node", "--test", "--test-reporter=spec", "--test-concurrency=2"}, files...),
		"TEST_MCP_URL="+plain.URL+"/v1/mcp", "TEST_MCP_KEY="+plain.Key("mcp"), "TEST_MCP_HOME="+plain.State)
	ranWhole(t, out, `pass [1-9]\d*\n. fail 0\n. cancelled 0\n. skipped 0\n`)
}

func TestPython(t *testing.T) {
	t.Parallel()
	out := suite(t, "python/app", []string{"bin/python", "-B", "-W", "error", "-m", "unittest", "discover", "-v", "-s", "tests"})
	ranWhole(t, out, `\nRan [1-9]\d* tests in .*\n\nOK\n`)
}

func ranWhole(t *testing.T, out, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(out) {
		t.Error("the suite found no test, or skipped one")
	}
}

// suite runs a client's tests in its directory under build/sdk. They must pass, leave no sandbox,
// and use every operation of the description.
func suite(t *testing.T, dir string, argv []string, env ...string) string {
	dir, err := filepath.Abs(installed + dir)
	if _, missing := os.Stat(filepath.Join(dir, argv[0])); err != nil || missing != nil {
		t.Fatal(`this test needs the clients from ci/sdk; "make test-sdk" sees to that`)
	}
	s := served.Start(rig.AsRoot(t), "--quota=file_size=1MiB", "--quota=sandboxes=32", "--quota=memory=64GiB")
	secure := startWithTLS(rig.AsRoot(t))
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(dir, argv[0]), argv[1:]...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	cmd.Env = slices.Concat(s.Env, env, []string{
		"KVITTO_URL=" + s.URL, "KVITTO_API_KEY=" + s.Key("client"), "TEST_OTHER_KEY=" + s.Key("other"),
		"TEST_TLS_URL=" + secure.URL, "TEST_TLS_KEY=" + secure.Key("client"), "TEST_TLS_CA=" + secure.Path("cert.pem"),
		"TEST_KVITTO=" + rig.Kvitto, "TEST_DESCRIPTION=" + description(s),
	})
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
	if left := s.Sandboxes(); len(left) > 0 {
		t.Errorf("the suite left %v", left)
	}
	requests := s.Entries("request")
	for _, op := range served.Described().Operations {
		if !slices.Contains(notForClients, op.ID) && !slices.ContainsFunc(requests, func(r map[string]any) bool {
			return r["operation"] == op.ID && r["status"].(float64) < 300
		}) {
			t.Errorf("the client never made use of %s %s", op.Method, op.Path)
		}
	}
	return string(out)
}

func startWithTLS(h *rig.Host) *served.Server {
	cmd := exec.Command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
		"-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", h.Path("key.pem"), "-out", h.Path("cert.pem"))
	if out, err := cmd.CombinedOutput(); err != nil {
		h.Fatalf("openssl: %v\n%s", err, out)
	}
	return served.Start(h, "--listen=127.0.0.1:0", "--tls-cert=cert.pem", "--tls-key=key.pem")
}

// description saves the server's as JSON, which both languages read without a library.
func description(s *served.Server) (path string) {
	var document any
	s.Must(yaml.Unmarshal(s.With("").Do("GET /v1/openapi.yaml", nil).Is(200).Data, &document))
	text, err := json.Marshal(document)
	s.Must(err)
	return s.Host.Write("openapi.json", string(text))
}
