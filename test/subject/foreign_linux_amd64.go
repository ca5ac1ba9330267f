package main

import "golang.org/x/sys/unix"

// int80 makes a 32-bit system call with no arguments.
func int80(nr uint32) int32

func foreignCalls() {
	// As a 64-bit number, 39 is getpid, which is allowed.
	const mkdir32, x32 = 39, 1 << 30
	report("int80", unix.Errno(-int80(mkdir32)))
	report("x32", second(raw(x32|unix.SYS_GETPID)))
}
