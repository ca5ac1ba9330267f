package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kvitto/kvitto/internal/service/broker"
	"github.com/kvitto/kvitto/receipt"
)

// How long a client may keep the server waiting for its next byte, and for room for the server's.
const (
	readPatience  = time.Minute
	writePatience = 5 * time.Minute
)

// call is one request, and the writer of its answer.
type call struct {
	http.ResponseWriter
	server  *Server
	request *http.Request
	control *http.ResponseController
	ctx     context.Context
	agent   *broker.Agent // nil on a route that takes no key
	query   url.Values

	status  int    // 0 until the answer has begun
	sandbox string // for the log
	failure error  // for the log, if a frame has told of it
}

func (c *call) WriteHeader(status int) {
	c.status = status
	c.ResponseWriter.WriteHeader(status)
}

func (c *call) Write(p []byte) (int, error) {
	c.status = cmp.Or(c.status, http.StatusOK)
	_ = c.control.SetWriteDeadline(time.Now().Add(writePatience)) // the write reports a dead connection
	return c.ResponseWriter.Write(p)
}

// Unwrap is for [http.ResponseController].
func (c *call) Unwrap() http.ResponseWriter { return c.ResponseWriter }

// Flush is for handlers that ask for an [http.Flusher].
func (c *call) Flush() { _ = c.control.Flush() }

func (c *call) id() string { return c.request.PathValue("id") }

func (c *call) answersWith(contentType string) { c.Header().Set("Content-Type", contentType) }

func (c *call) reply(status int, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	c.answersWith("application/json")
	c.WriteHeader(status)
	_, err = c.Write(append(data, '\n'))
	return err
}

// noContent answers a request that has nothing to tell but its error.
func (c *call) noContent(err error) error {
	if err == nil {
		c.WriteHeader(http.StatusNoContent)
	}
	return err
}

// bodyError is the client's fault, whatever has wrapped it since.
type bodyError struct{ error }

// body is a request's, under a quota and a deadline for each read.
type body struct {
	io.ReadCloser
	call  *call
	quota string
}

func (b *body) Read(p []byte) (int, error) {
	_ = b.call.control.SetReadDeadline(time.Now().Add(readPatience)) // the read reports a dead connection
	n, err := b.ReadCloser.Read(p)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return n, bodyError{b.call.server.broker.Quotas.TooLarge(b.quota)}
	} else if err != nil && !errors.Is(err, io.EOF) {
		return n, bodyError{receipt.Errorf("usage", "the body did not arrive whole: %w", err)}
	} else if err != nil {
		// From here on the connection is read only to learn that the client has gone.
		_ = b.call.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

// limitBody refuses at once a body that says that it is too large.
func (c *call) limitBody(quota string) error {
	quotas := c.server.broker.Quotas
	if c.request.ContentLength > quotas[quota] {
		return quotas.TooLarge(quota)
	}
	c.request.Body = &body{http.MaxBytesReader(c.ResponseWriter, c.request.Body, quotas[quota]), c, quota}
	return nil
}

// decode reads a JSON object into v. No body at all is an empty object.
func (c *call) decode(v any) error {
	data, err := io.ReadAll(c.request.Body)
	if data = bytes.TrimSpace(data); err != nil || len(data) == 0 {
		return err
	}
	malformed := func(why string) error {
		return receipt.Errorf("usage", "the body is malformed: %.300s", why).WithHint("GET /v1/openapi.yaml describes it")
	}
	// The decoder would put U+FFFD in place of the bytes, and so run another command.
	if !utf8.Valid(data) || data[0] != '{' {
		return malformed("it is not a JSON object in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return malformed(strings.TrimPrefix(wrong.Field, "ForkSpec.") + " cannot be this " + wrong.Value)
	} else if err != nil {
		return malformed(strings.TrimPrefix(err.Error(), "json: "))
	} else if decoder.InputOffset() < int64(len(data)) {
		return malformed("more follows the object")
	}
	return nil
}

// parseQuery refuses a parameter that the route does not have, as a misspelt filter would show too much.
func (c *call) parseQuery(known []string) (err error) {
	if c.query, err = url.ParseQuery(c.request.URL.RawQuery); err != nil {
		return receipt.Errorf("usage", "the query is malformed").WithHint("percent-encode its values")
	}
	for name, values := range c.query {
		if !slices.Contains(known, name) || len(values) > 1 {
			return receipt.Errorf("usage", "the parameter %.50q is unknown or repeated", name).WithHint("this route takes: %s", cmp.Or(strings.Join(known, ", "), "none"))
		}
	}
	return nil
}

func (c *call) flag(name string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(c.query.Get(name), strconv.FormatBool(c.query.Has(name))))
	if err != nil {
		return false, receipt.Errorf("usage", "%s must be true or false", name)
	}
	return on, nil
}

func (c *call) number(name string, byDefault, least, most int64) (int64, error) {
	if !c.query.Has(name) {
		return byDefault, nil
	}
	n, err := strconv.ParseInt(c.query.Get(name), 10, 64)
	if err != nil || n < least || n > most {
		return 0, receipt.Errorf("usage", "%s must be a whole number from %d to %d", name, least, most)
	}
	return n, nil
}
