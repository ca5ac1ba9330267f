package model

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// Script is a model that asks for several calls in turn, over Anthropic's messages. It gets the
// results of those so far, and returns the next, or nil to answer with Text.
type Script func(results []string) *Call

func (s Script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ Messages any }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || !Answers(r.URL.Path) {
		http.NotFound(w, r)
		return
	}
	var results []string
	walk(request.Messages, func(o object) {
		if o["type"] == "tool_result" {
			results = append(results, fmt.Sprint(o["content"]))
		}
	})
	w.Header().Set("Content-Type", "text/event-stream")
	anthropicTurn(stream{w}, s(results), len(results)+1)
}
