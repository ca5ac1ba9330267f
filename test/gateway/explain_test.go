//go:build linux

package gateway

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/kvitto/kvitto/receipt"
)

// Every address here is the loopback's, or one for documentation that is refused undialled.
func TestExplainAgreesWithTheGateway(t *testing.T) {
	w := newWorld(t, "python3")
	w.Resolver(map[string][]string{"a.test": {"127.0.0.1"}, "x.a.test": {"127.0.0.1"}, "b.test": {"127.0.0.1"}})
	greet := func(conn *net.TCPConn) { _, _ = conn.Write([]byte("hi")); echo(conn) }
	for _, address := range []string{"127.0.0.1:7001", "[::1]:7001", "127.0.0.1:7002"} {
		w.TCP("", address, greet)
	}
	targets := strings.Fields("a.test:7001 A.Test.:7001 a.test:7002 x.a.test:7001 b.test:7001 localhost:7001 127.0.0.1:7001 [::1]:7001 127.0.0.2:7001 localhost:7002 192.0.2.1:7001 [2001:db8::1]:7001")
	script := fmt.Sprintf(`
for target in %q.split():
    host, port = target.rsplit(":", 1)
    try: c = socket.create_connection((host.strip("[]"), port)); c.send(b"\0"); print(target + "=" + str(c.recv(2) == b"hi").lower())
    except OSError: print(target + "=false")`, strings.Join(targets, " "))
	for _, line := range []string{
		"--network=none", "--allow-host=a.test:7001 --allow-private=a.test", "--allow-host=*.a.test:7001 --allow-host=a.test:7002 --allow-private=127.0.0.1",
		"--allow-host=*:7001 --allow-private=127.0.0.0/8", "--forward=7001", "--allow-host=localhost:7001", "--allow-host=localhost:7001 --allow-private=localhost",
		"--allow-host=127.0.0.1:7001 --allow-host=192.0.2.1:7001 --allow-private=127.0.0.1",
	} {
		flags := strings.Fields(line)
		r := python(w, script, flags...).OK()
		for _, target := range targets {
			var answer struct {
				Allowed bool
				Denied  string
			}
			out, _ := w.Verb(slices.Concat([]string{"explain", "--json", "--host", target}, flags)...)
			w.Must(json.Unmarshal([]byte(out), &answer))
			if reached := r.Results()[target]; reached != fmt.Sprint(answer.Allowed) {
				t.Errorf("with %s, reaching %s is %s, and explain says %s", line, target, reached, out)
			}
			if answer.Denied == "net.private_address" && !slices.ContainsFunc(r.Events(receipt.Egress), func(e receipt.Event) bool {
				return e.Subject() == target && e.Denied == answer.Denied
			}) {
				t.Errorf("with %s the gateway has another reason to refuse %s: %q", line, target, decisions(r, "connect"))
			}
		}
	}
}
