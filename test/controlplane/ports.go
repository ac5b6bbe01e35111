package controlplane

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// These ports lie below the kernel's ephemeral range, so no outgoing
// connection takes one before its server starts or while it restarts.
const firstPort, portCount = 12000, 18000

// reservedPorts keeps this process from handing out a port twice.
var reservedPorts sync.Map

// FreeAddress returns a loopback host:port that nothing listens on.
func FreeAddress() (string, error) {
	var lastErr error
	for range 100 {
		port := firstPort + rand.IntN(portCount)
		if _, taken := reservedPorts.LoadOrStore(port, true); taken {
			continue
		}
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		if err == nil {
			return listener.Addr().String(), listener.Close()
		}
		lastErr = err
	}
	return "", fmt.Errorf("find a free loopback port: %w", lastErr)
}
