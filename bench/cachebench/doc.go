// Package cachebench compares package cache with golang-lru and otter.
//
// Its benchmarks take turns between the caches in short rounds and report the
// median ratio, so that a change in the machine's load falls on all alike:
//
//	go test -run '^$' -bench . -cpu 2 -benchtime 21x ./cachebench
package cachebench
