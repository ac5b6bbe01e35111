//go:build !amd64

package cache

const haveCycles = false

func cycles() uint64 { return 0 }
