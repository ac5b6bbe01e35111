#!/bin/sh
# Packs an archive for each platform, and their checksums, into dist.
# "make dist" calls it, once it has built the programs.
set -eu
cd "$(dirname "$0")/.."

if [ $# -lt 2 ] || [ -z "$1" ]; then
	echo "usage: $0 VERSION OS/ARCH..." >&2
	exit 2
fi
version=$1
shift

rm -f dist/*.tar.gz
for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=seawall-$version-$os-$arch
	echo "Building dist/$name.tar.gz"
	mkdir -p "dist/$name"
	cp "bin/$platform/seawall" "dist/$name"
	cp -RL README.md CHANGELOG.md SECURITY.md deploy docs "dist/$name"
	rm "dist/$name/deploy/dist.sh"
	tar -C dist -czf "dist/$name.tar.gz" "$name"
	rm -r "dist/$name"
done

cd dist
if command -v sha256sum >/dev/null; then
	sha256sum -- *.tar.gz >SHA256SUMS
else
	shasum -a 256 -- *.tar.gz >SHA256SUMS
fi
