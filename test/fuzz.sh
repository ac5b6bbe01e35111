#!/bin/sh
# Runs every fuzzer of the root module, one after another, each for the same time. Further
# arguments go to go test. An input that fails is left in its package's testdata/fuzz.
set -eu

if [ $# -eq 0 ]; then
	echo "usage: $0 TIME [FLAGS], as in: $0 10m -parallel=1" >&2
	exit 2
fi
time=$1
shift
cd "$(dirname "$0")/.."

# The sources are searched, since go test -list would link every package's tests.
files=$(go list -f '{{range .TestGoFiles}}{{$.ImportPath}} {{$.Dir}}/{{.}}
{{end}}{{range .XTestGoFiles}}{{$.ImportPath}} {{$.Dir}}/{{.}}
{{end}}' ./...)
fuzzers=$(echo "$files" | while read -r package file; do
	[ -z "$file" ] || sed -n "s|^func \(Fuzz[A-Za-z0-9_]*\)(.*|$package:\1|p" "$file"
done)
if [ -z "$fuzzers" ]; then
	echo "found no fuzzer" >&2
	exit 1
fi

failed=
for fuzzer in $fuzzers; do
	echo "=== $fuzzer"
	# Go would otherwise spend up to a minute on shrinking each input that reaches new code.
	go test "${fuzzer%:*}" -run '^$' -fuzz "^${fuzzer#*:}\$" -fuzztime "$time" -fuzzminimizetime 200x "$@" ||
		failed="$failed $fuzzer"
done
for fuzzer in $failed; do
	echo "FAIL $fuzzer" >&2
done
[ -z "$failed" ]
