//go:build linux

package main

import (
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// loop does ROUNDS of create, write, rename and unlink.
func loop(args []string) {
	for range number(args[0]) {
		fd := must(unix.Open("a", unix.O_WRONLY|unix.O_CREAT, 0o644))
		must(unix.Write(fd, []byte("x")))
		check(unix.Close(fd))
		check(unix.Rename("a", "b"))
		check(unix.Unlink("b"))
	}
}

// flood has THREADS each make CALLS failing unlinks of NAME, which are the cheapest events.
func flood(args []string) {
	runtime.GOMAXPROCS(number(args[0]))
	name := text(args[2])
	var threads sync.WaitGroup
	for range number(args[0]) {
		threads.Go(func() {
			runtime.LockOSThread()
			for range number(args[1]) {
				_, _, _ = unix.RawSyscall(unix.SYS_UNLINKAT, cwd, name, 0)
			}
		})
	}
	threads.Wait()
}

// hog touches so many MiB.
func hog(args []string) {
	memory := must(unix.Mmap(-1, 0, number(args[0])<<20, unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE))
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
}

// spin uses so many milliseconds of CPU time.
func spin(args []string) {
	var used unix.Timespec
	for time.Duration(used.Nano()) < time.Duration(number(args[0]))*time.Millisecond {
		check(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used))
	}
}
