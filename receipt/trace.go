package receipt

import "strings"

// Trace places a run in an OpenTelemetry trace. Its ids are in lower-case hex.
type Trace struct {
	ID string `json:"id"`
	// Span is the run's own span, if the run was asked to send spans.
	Span string `json:"span,omitempty"`
	// Parent is the caller's span.
	Parent string `json:"parent,omitempty"`
	// Sampled says that the trace was to be recorded, and not that any span arrived.
	Sampled bool `json:"sampled"`
}

// Valid reports whether the ids have the form that W3C Trace Context gives them, and
// name at least one span.
func (t *Trace) Valid() bool {
	isID := func(id string, digits int) bool {
		return len(id) == digits && strings.Trim(id, "0123456789abcdef") == "" && strings.Trim(id, "0") != ""
	}
	return isID(t.ID, 32) && t.Span+t.Parent != "" && (t.Span == "" || isID(t.Span, 16)) && (t.Parent == "" || isID(t.Parent, 16))
}
