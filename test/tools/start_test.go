//go:build linux

package tools

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kvitto/kvitto/test/internal/rig"
)

// It counts processor time, which a busy machine does not stretch.
func TestFiveThousandHiddenFilesStartQuickly(t *testing.T) {
	h := rig.New(t)
	for i := range 5000 {
		h.Write(fmt.Sprintf("d%d/%d.pem", i%50, i), "secret")
	}
	used := h.Sh("! cat d49/4999.pem", "--hide", "*.pem").OK().Cmd.ProcessState
	if took := used.UserTime() + used.SystemTime(); took > 3*time.Second {
		t.Errorf("it took %v", took)
	}
}

func TestARunOutlivesTheThreadThatStartedKvitto(t *testing.T) {
	h := rig.New(t)
	r := h.Prepare("sh", "-c", "touch began; until [ -e go-on ]; do sleep 0.05; done")
	thread, began := 0, make(chan error)
	var start func()
	start = func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		if thread = unix.Gettid(); thread == unix.Getpid() {
			// The main thread cannot end. While it is held here, the next try gets another.
			defer runtime.UnlockOSThread()
			done := make(chan struct{})
			go func() { start(); close(done) }()
			<-done
			return
		}
		err := r.Cmd.Start()
		for try := 0; err == nil && try < 6000 && !h.Exists("began"); try++ {
			time.Sleep(10 * time.Millisecond)
		}
		began <- err
	}
	go start()
	h.Must(<-began)
	h.Cleanup(func() { _ = r.Cmd.Process.Kill() })
	h.Eventually("the thread is gone", func() bool { return !h.Exists(fmt.Sprint("/proc/self/task/", thread)) })
	h.Write("go-on", "")
	r.Wait().OK()
}
