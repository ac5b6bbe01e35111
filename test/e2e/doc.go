// Package e2e tests the seawall binary from outside, in front of a real etcd and
// kube-apiserver. Where it can, a test sends the same request directly and
// through seawall, and compares the answers.
//
// Most tests share one control plane. A test runs alone if it counts that one's
// requests, freezes it, needs its revision to stand still, or depends on a calm
// apiserver, as storms, honest traffic and the mirror's proofs do. The others call
// t.Parallel, and must pass on a busy machine. No test asserts a speed.
//
// Run "make tools" first. Set SEAWALL_BIN to test a binary other than the
// checkout's.
package e2e
