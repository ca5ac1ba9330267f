// Command mock serves the mock model beside a command, as inside a sandbox without a network.
//
//	mock ADDRESS TOOL ARGUMENTS COMMAND [ARG...]
//
// It serves on ADDRESS while COMMAND runs, and exits as COMMAND does. The model calls TOOL
// with ARGUMENTS, which are JSON. The tool's result is printed on stderr at the end.
package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync/atomic"

	"github.com/kvitto/kvitto/test/interop/model"
)

func main() {
	if len(os.Args) < 5 || !json.Valid([]byte(os.Args[3])) {
		fail("usage: mock ADDRESS TOOL JSON COMMAND [ARG...]")
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		fail(err)
	}
	var result atomic.Value
	handler := &model.Handler{
		Call:     model.Call{Tool: os.Args[2], Arguments: json.RawMessage(os.Args[3])},
		OnResult: func(r map[string]any) { result.Store(r) },
	}
	go func() { fail(http.Serve(listener, handler)) }()
	cmd := exec.Command(os.Args[4], os.Args[5:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		fail(err)
	}
	fmt.Fprintln(os.Stderr, "mock: result:", result.Load())
	os.Exit(cmd.ProcessState.ExitCode())
}

func fail(cause any) {
	fmt.Fprintln(os.Stderr, "mock:", cause)
	os.Exit(99)
}
