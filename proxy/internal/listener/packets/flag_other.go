//go:build !linux

package packets

const moreFollows = 0
