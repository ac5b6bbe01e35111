//go:build !linux

package suite

import "errors"

func describeHardware() (string, error) {
	return "", errors.New("measuring CPU time and memory needs Linux")
}
