// Package e2e tests the seawall binary from outside, in front of a real etcd and
// kube-apiserver. Where it can, a test sends the same request directly and
// through seawall, and compares the answers.
//
// Most tests share one control plane. Those that count its requests or freeze it
// run one at a time; the others may call t.Parallel. No test asserts a speed.
//
// Run "make tools" first. Set SEAWALL_BIN to test a binary other than the
// checkout's.
package e2e
