// Package pause builds the program that holds a sandbox's namespaces open.
//
// It is a few instructions and not a Go program, so it needs no registry and no second
// build step, and costs a pod a few pages of memory where a Go runtime would cost megabytes.
package pause

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
)

// Executable returns a static Linux program for a GOARCH. It ignores SIGCHLD, so that as
// process 1 it leaves no zombies, and then sleeps until it is killed.
func Executable(arch string) ([]byte, error) {
	switch arch {
	case "amd64":
		return link(elf.EM_X86_64, []byte{
			0x6a, 0, 0x6a, 0, 0x6a, 0, // push 0 three times: mask, restorer, flags
			0x6a, 1, // push SIG_IGN
			0xbf, 17, 0, 0, 0, // mov edi, SIGCHLD
			0x48, 0x89, 0xe6, // mov rsi, rsp
			0x31, 0xd2, // xor edx, edx
			0x41, 0xba, 8, 0, 0, 0, // mov r10d, 8
			0xb8, 13, 0, 0, 0, // mov eax, rt_sigaction
			0x0f, 0x05, // syscall
			0xb8, 34, 0, 0, 0, // loop: mov eax, pause
			0x0f, 0x05, // syscall
			0xeb, 0xf7, // jmp loop
		})
	case "arm64":
		code, err := binary.Append(nil, binary.LittleEndian, []uint32{
			0xd2800020, // mov x0, SIG_IGN
			0xa9bf7fff, // stp xzr, xzr, [sp, -16]!: restorer, mask
			0xa9bf7fe0, // stp x0, xzr, [sp, -16]!: handler, flags
			0xd2800220, // mov x0, SIGCHLD
			0x910003e1, // mov x1, sp
			0xd2800002, // mov x2, 0
			0xd2800103, // mov x3, 8
			0xd28010c8, // mov x8, rt_sigaction
			0xd4000001, // svc 0
			0xd2800000, // loop: mov x0, 0
			0xd2800001, // mov x1, 0
			0xd2800002, // mov x2, 0
			0xd2800003, // mov x3, 0
			0xd2800928, // mov x8, ppoll
			0xd4000001, // svc 0
			0x17fffffa, // b loop
		})
		if err != nil {
			return nil, fmt.Errorf("encoding the pause program's code: %w", err)
		}
		return link(elf.EM_AARCH64, code)
	}
	return nil, fmt.Errorf("this sandbox needs amd64 or arm64, and the node is %s", arch)
}

func link(machine elf.Machine, code []byte) ([]byte, error) {
	const base, headerSize, segmentSize = 0x400000, 64, 56
	const codeOffset = headerSize + 2*segmentSize
	size := uint64(codeOffset + len(code))
	headers := struct {
		File        elf.Header64
		Code, Stack elf.Prog64
	}{
		File: elf.Header64{
			Ident:     [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
			Type:      uint16(elf.ET_EXEC),
			Machine:   uint16(machine),
			Version:   uint32(elf.EV_CURRENT),
			Entry:     base + codeOffset,
			Phoff:     headerSize,
			Ehsize:    headerSize,
			Phentsize: segmentSize,
			Phnum:     2,
		},
		Code:  elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: base, Filesz: size, Memsz: size, Align: 0x10000},
		Stack: elf.Prog64{Type: uint32(elf.PT_GNU_STACK), Flags: uint32(elf.PF_R | elf.PF_W)},
	}
	var program bytes.Buffer
	if err := binary.Write(&program, binary.LittleEndian, headers); err != nil {
		return nil, fmt.Errorf("encoding the pause program's headers: %w", err)
	}
	return append(program.Bytes(), code...), nil
}
