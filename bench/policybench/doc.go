// Package policybench compares the CPU time of matching a request against 1,000
// rules with all that seawall spends on proxying one GET:
//
//	go test -run '^$' -bench . ./policybench
//
// The GET is measured on the real binary, with no rules, in front of a real
// apiserver. Run "make tools" first.
package policybench
