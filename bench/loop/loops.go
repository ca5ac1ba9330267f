//go:build linux

package main

import (
	"errors"
	"syscall"
)

// The loops use package syscall because os and net add calls of their own, and the
// benchmark checks the count of each kind.

func files(count int) error {
	content := make([]byte, 64)
	for range count {
		fd, err := syscall.Open("draft", syscall.O_WRONLY|syscall.O_CREAT|syscall.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		_, err = syscall.Write(fd, content)
		if err := errors.Join(err, syscall.Close(fd), syscall.Rename("draft", "final"), syscall.Unlink("final")); err != nil {
			return err
		}
	}
	return nil
}

func spawns(count int) error {
	for range count {
		if _, err := runOnce([]string{"/bin/true"}, nil); err != nil {
			return err
		}
	}
	return nil
}

func connects(count int) error {
	listener, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(listener)
	if err := errors.Join(syscall.Bind(listener, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}), syscall.Listen(listener, 16)); err != nil {
		return err
	}
	address, err := syscall.Getsockname(listener)
	for i := 0; i < count && err == nil; i++ {
		err = connect(listener, address)
	}
	return err
}

func connect(listener int, address syscall.Sockaddr) error {
	client, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	if err := syscall.Connect(client, address); err != nil {
		return errors.Join(err, syscall.Close(client))
	}
	server, _, err := syscall.Accept4(listener, 0)
	if err != nil {
		return errors.Join(err, syscall.Close(client))
	}
	// A reset leaves no socket in TIME_WAIT to slow the next sample down.
	err = syscall.SetsockoptLinger(client, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1})
	return errors.Join(err, syscall.Close(client), syscall.Close(server))
}

func null(count int) error { //nolint:unparam // Every loop has this type.
	for range count {
		syscall.Getppid()
	}
	return nil
}
