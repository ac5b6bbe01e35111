// Package netns sets up a network namespace in which nothing but loopback exists.
package netns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Raise brings up loopback. It refuses a network in which anything is up, and so never
// changes the machine's own.
func Raise() (*Loopback, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			return nil, fmt.Errorf("%s is up, so this is no new network namespace", i.Name)
		}
	}
	request, _ := unix.NewIfreq("lo") // the name is short enough
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return new(Loopback), configure(unix.SIOCSIFFLAGS, request)
}

// A Loopback is the one interface of a new namespace.
type Loopback struct{ aliases int }

// Add gives it a further IPv4 address.
func (l *Loopback) Add(address netip.Addr) error {
	l.aliases++
	alias, _ := unix.NewIfreq(fmt.Sprint("lo:", l.aliases)) // the name is short enough
	return errors.Join(
		alias.SetInet4Addr(address.AsSlice()), configure(unix.SIOCSIFADDR, alias),
		alias.SetInet4Addr(net.CIDRMask(32, 32)), configure(unix.SIOCSIFNETMASK, alias),
	)
}

func configure(setting uint, request *unix.Ifreq) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	return unix.IoctlIfreq(socket, setting, request)
}
