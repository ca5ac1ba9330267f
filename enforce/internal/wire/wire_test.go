package wire

import (
	"bytes"
	"math"
	"reflect"
	"testing"
)

type message struct {
	Flag    bool
	Signed  int64
	Errno   uintptr
	Names   []string
	Streams [3]int
	Parts   []message
	Next    *message
}

var full = message{true, math.MinInt64, 13, []string{"", "a\x00\xff"}, [3]int{0, -1, 300}, []message{{}, {Flag: true}}, &message{}}

func TestMessagesArriveAsSentIntoAUsedValue(t *testing.T) {
	conn, sent := New(new(bytes.Buffer)), []message{full, {}, {Signed: 1}}
	for _, m := range sent {
		if err := conn.Send(m); err != nil {
			t.Fatal(err)
		}
	}
	var got message
	for _, want := range sent {
		if err := conn.Receive(&got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestACutMessageIsAnError(t *testing.T) {
	whole := appendValue(nil, reflect.ValueOf(full))
	for n := range whole {
		if New(bytes.NewBuffer(whole[:n])).Receive(new(message)) == nil {
			t.Errorf("%d of %d bytes passed for a message", n, len(whole))
		}
	}
}
