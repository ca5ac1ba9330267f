//go:build linux

package main

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// meddle calls f over and over on another thread.
func meddle(f func()) {
	runtime.GOMAXPROCS(4)
	started := make(chan struct{})
	go func() {
		close(started)
		for {
			f()
		}
	}()
	<-started
}

// flipped returns a name that another thread keeps changing between two of three letters.
func flipped(a, b string) uintptr {
	word := func(s string) uint32 { return *(*uint32)(unsafe.Pointer(must(unix.BytePtrFromString(s)))) }
	name, first, other := new(word(a)), word(a), word(b)
	// One change a round: an emulator may switch threads only between rounds.
	meddle(func() { atomic.StoreUint32(name, atomic.LoadUint32(name)^first^other) })
	return address(name)
}

// raceOpen opens for writing ROUNDS times while another thread meddles in the way that
// KIND says. It prints how often each file was really opened so, where it can know.
func raceOpen(args []string) {
	name, how := text("aaa"), &unix.OpenHow{Flags: unix.O_WRONLY}
	// The open gets the lowest free descriptor.
	decoy := must(unix.Open("zzz", unix.O_WRONLY, 0))
	next := must(unix.Dup(decoy))
	check(unix.Close(next))
	switch args[0] {
	case "name":
		name = flipped("aaa", "bbb")
	case "flags":
		meddle(func() { atomic.StoreUint64(&how.Flags, atomic.LoadUint64(&how.Flags)^unix.O_WRONLY) })
	case "close":
		meddle(func() { _ = unix.Close(next) })
	case "replace":
		meddle(func() { _, _ = unix.Dup3(decoy, next, 0), unix.Close(next) })
	}
	var aaa, stat unix.Stat_t
	check(unix.Stat("aaa", &aaa))
	opened, howAt := map[string]int{}, address(how)
	for range number(args[1]) {
		fd := must(raw(unix.SYS_OPENAT2, cwd, name, howAt, 24))
		flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		switch {
		case args[0] == "flags" && flags&unix.O_ACCMODE == unix.O_RDONLY:
		case args[0] == "name" && unix.Fstat(fd, &stat) == nil && stat.Ino != aaa.Ino:
			opened["bbb"]++
		default:
			opened["aaa"]++
		}
		_ = unix.Close(fd) // the other thread may have
	}
	fmt.Printf("aaa=%d\nbbb=%d\n", opened["aaa"], opened["bbb"])
}

// raceUnlink removes the file "aaa" of each directory under a name that keeps changing.
func raceUnlink(dirs []string) {
	name := flipped("aaa", "bbb")
	for _, path := range dirs {
		dir := must(unix.Open(path, unix.O_PATH, 0))
		for second(raw(unix.SYS_UNLINKAT, uintptr(dir), name)) != nil {
			runtime.Gosched()
		}
		check(unix.Close(dir))
	}
}
