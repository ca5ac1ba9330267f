// Package wire carries messages between the supervisor and the init.
//
// Both ends are the same program, so a message is only its values, in order. encoding/gob
// would do, but describing and compiling its types adds over a millisecond to every run.
package wire

import (
	"bufio"
	"encoding/binary"
	"io"
	"reflect"
)

// Conn sends and receives messages: structs of exported booleans, integers and strings,
// and of structs, pointers, arrays and slices of those. One goroutine may send while
// another receives.
type Conn struct {
	w io.Writer
	r *bufio.Reader
}

// New returns a connection over a stream.
func New(stream io.ReadWriter) *Conn { return &Conn{stream, bufio.NewReader(stream)} }

// Send writes a message in one call.
func (c *Conn) Send(message any) error {
	_, err := c.w.Write(appendValue(nil, reflect.Indirect(reflect.ValueOf(message))))
	return err
}

// Receive reads the next message into what the pointer points to.
func (c *Conn) Receive(pointer any) error { return c.read(reflect.ValueOf(pointer).Elem()) }

// Every value is one number, and then its contents if it has any.
func appendValue(b []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case v.CanInt():
		return binary.AppendUvarint(b, uint64(v.Int()))
	case v.CanUint():
		return binary.AppendUvarint(b, v.Uint())
	case v.IsZero():
		return append(b, 0)
	case kind == reflect.Bool:
		return append(b, 1)
	case kind == reflect.String:
		return append(binary.AppendUvarint(b, uint64(v.Len())), v.String()...)
	case kind == reflect.Pointer:
		return appendValue(append(b, 1), v.Elem())
	}
	n, member := members(v)
	b = binary.AppendUvarint(b, uint64(n))
	for i := range n {
		b = appendValue(b, member(i))
	}
	return b
}

func members(v reflect.Value) (int, func(int) reflect.Value) {
	if v.Kind() == reflect.Struct {
		return v.NumField(), v.Field
	}
	return v.Len(), v.Index
}

func (c *Conn) read(v reflect.Value) error {
	number, err := binary.ReadUvarint(c.r)
	switch kind := v.Kind(); {
	case err != nil:
	case number == 0:
		v.SetZero()
	case v.CanInt():
		v.SetInt(int64(number))
	case v.CanUint():
		v.SetUint(number)
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		text := make([]byte, number)
		_, err = io.ReadFull(c.r, text)
		v.SetString(string(text))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		err = c.read(v.Elem())
	default:
		if kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), int(number), int(number)))
		}
		n, member := members(v)
		for i := 0; i < n && err == nil; i++ {
			err = c.read(member(i))
		}
	}
	return err
}
