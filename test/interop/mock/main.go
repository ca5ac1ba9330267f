// Command mock is a model server that asks an agent for one tool call.
//
//	mock ADDRESS TOOL ARGUMENTS COMMAND [ARG...]
//
// It serves on ADDRESS while COMMAND runs, and exits as COMMAND does. A request that offers
// TOOL is answered with a call of it, with ARGUMENTS as JSON, until a request brings the
// result. All others get a word of text. Results are printed on stderr.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
)

type object = map[string]any

// call is the tool call to ask for.
type call struct {
	tool      string
	arguments json.RawMessage
}

type server struct {
	call
	answered atomic.Bool
}

func main() {
	if len(os.Args) < 5 || !json.Valid([]byte(os.Args[3])) {
		fail("usage: mock ADDRESS TOOL JSON COMMAND [ARG...]")
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		fail(err)
	}
	go func() { fail(http.Serve(listener, &server{call: call{os.Args[2], json.RawMessage(os.Args[3])}})) }()
	cmd := exec.Command(os.Args[4], os.Args[5:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		fail(err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}

func fail(cause any) {
	fmt.Fprintln(os.Stderr, "mock:", cause)
	os.Exit(99)
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var speak func(stream, *call)
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/messages"):
		speak = anthropic
	case strings.HasSuffix(path, "/responses"):
		speak = responses
	case strings.HasSuffix(path, "/chat/completions"):
		speak = chat
	case strings.HasSuffix(path, ":streamGenerateContent"):
		speak = gemini
	}
	var request any
	if speak == nil || json.NewDecoder(r.Body).Decode(&request) != nil {
		http.NotFound(w, r)
		return
	}
	var offered bool
	walk(request, func(o object) {
		offered = offered || o["name"] == s.tool
		if o["type"] == "tool_result" || o["type"] == "function_call_output" || o["role"] == "tool" || o["functionResponse"] != nil {
			if !s.answered.Swap(true) {
				fmt.Fprintf(os.Stderr, "mock: result: %s\n", encode(o))
			}
		}
	})
	w.Header().Set("Content-Type", "text/event-stream")
	if offered && !s.answered.Load() {
		speak(stream{w}, &s.call)
	} else {
		speak(stream{w}, nil)
	}
}

// walk visits every object in a JSON value.
func walk(value any, visit func(object)) {
	switch value := value.(type) {
	case object:
		visit(value)
		for _, member := range value {
			walk(member, visit)
		}
	case []any:
		for _, element := range value {
			walk(element, visit)
		}
	}
}

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		fail(err)
	}
	return data
}

// stream writes server-sent events.
type stream struct{ io.Writer }

func (s stream) data(o object) { fmt.Fprintf(s, "data: %s\n\n", encode(o)) }

func (s stream) event(kind string, o object) {
	o["type"] = kind
	fmt.Fprintf(s, "event: %s\n", kind)
	s.data(o)
}
