//go:build linux

// Package copier copies files into and out of a sandbox.
//
// Every call on the sandbox's files is made by a process inside it, so the walls and the limits
// apply and the observer journals it, as for any command. That process runs [Program], which
// does nothing but make the system calls that it is sent. It needs no library, no thread and
// nothing of the sandbox's root, and it shows the sandbox nothing of the calling program.
// Its answers are treated as hostile.
package copier

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The program reads a request from descriptor 0 into its buffer, makes the call, and writes
// the buffer back from the result on. It exits at the end of its input.
const (
	codeAt   = 0x1000_0000
	bufferAt = 0x2000_0000
	room     = 256 << 10

	// These are offsets in the buffer, of 64-bit numbers but for the data.
	requestSize = 0
	number      = 8
	arguments   = 16
	replySize   = 64
	result      = 72
	data        = 80

	sysRead, sysWrite, sysExit = unix.SYS_READ, unix.SYS_WRITE, unix.SYS_EXIT_GROUP //nolint:unused // The assembly uses them.

	// endMark follows the last instruction.
	endMark = 0x646e_652d_7469_766b
)

// code returns where the program's instructions are in this process, which never runs them.
func code() *byte

// Program returns a static executable of a few hundred bytes.
func Program() []byte {
	mark, size := binary.LittleEndian.AppendUint64(nil, endMark), 0
	for !bytes.HasSuffix(unsafe.Slice(code(), size), mark) {
		size++
	}
	const header, segment, segments, page = 64, 56, 3, 64 << 10
	const start = header + segments*segment
	whole, machine := uint64(start+size), elf.EM_X86_64
	if runtime.GOARCH == "arm64" {
		machine = elf.EM_AARCH64
	}
	head := elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
		Entry: codeAt + start, Phoff: header, Ehsize: header, Phentsize: segment, Phnum: segments,
	}
	image, _ := binary.Append(nil, binary.LittleEndian, head) // these types have a fixed size
	image, _ = binary.Append(image, binary.LittleEndian, [segments]elf.Prog64{
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: codeAt, Filesz: whole, Memsz: whole, Align: page},
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_W), Vaddr: bufferAt, Memsz: room, Align: page},
		{Type: uint32(elf.PT_GNU_STACK), Flags: uint32(elf.PF_R | elf.PF_W)},
	})
	return append(image, unsafe.Slice(code(), size)...)
}
