// Package policyv1 is seawall's gRPC policy API, generated from the .proto files
// beside it by "make generate".
package policyv1
