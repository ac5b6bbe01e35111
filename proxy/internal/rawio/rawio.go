// Package rawio reads and writes sockets without telling Go's scheduler.
//
// An ordinary system call may block, so each one wakes the scheduler's monitor thread, which then
// polls for a while. In a process that is mostly idle, that is a sixth of a request's cost. Go's
// sockets never block, so they need no monitor. Without this package, a steady GET takes 1.55 times
// haproxy's CPU instead of 1.33.
//
// The monitor also preempts goroutines. Without being woken it sleeps until the next timer, and
// so large writes, which come with work that is worth preempting, are left to the ordinary call.
package rawio
