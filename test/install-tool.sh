#!/bin/sh
# Installs one pinned tool into the checkout's .tools directory. The Makefile
# calls it, and running it again is safe.
set -eu

kubernetes_version=1.34.3
setup_envtest_version=v0.25.3
golangci_lint_version=2.12.2
buf_version=1.66.0
protoc_gen_go_grpc_version=v1.6.2
helm_version=4.2.0
python_version=3.13
python_client_version=35.0.0
javascript_client_version=1.4.0
prometheus_version=2.34.0
prometheus_module_version=v0.42.0
coredns_version=v1.15.0

root=$(cd "$(dirname "$0")/.." && pwd)
tools=$root/.tools
mkdir -p "$tools"
staging=$(mktemp -d "$tools/staging.XXXXXX")
trap 'rm -rf "$staging"' EXIT
trap 'exit 130' INT TERM

have_micromamba() { command -v micromamba >/dev/null; }

from_conda_forge() {
	micromamba create --yes --quiet --prefix "$staging/env" --override-channels --channel conda-forge "$@"
}

from_conda_forge_only() {
	have_micromamba || { echo "Install micromamba, which fetches $1 from conda-forge, and run this again." >&2 && exit 1; }
	echo "Installing $* from conda-forge"
	from_conda_forge "$@"
}

# With lists of its own, apt-get needs no root and installs nothing on the system.
private_apt() {
	mkdir -p "$staging/lists/partial" "$staging/archives/partial"
	apt-get -qq -o Dir::State::Lists="$staging/lists" -o Dir::Cache="$staging" -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1 "$@"
}

# from_apt unpacks the first of these packages that exists.
from_apt() (
	echo "Fetching $1 with apt-get"
	cd "$staging" && private_apt update || exit
	for package; do
		private_apt download "$package" 2>/dev/null && dpkg-deb --extract ./*.deb . && exit
	done
	exit 1
)

# unpack_from_apt unpacks packages, and the libraries that they lack here, into $staging/root.
unpack_from_apt() {
	private_apt update
	private_apt install --download-only --reinstall --no-install-recommends "$@"
	for package in "$staging"/archives/*.deb; do
		dpkg-deb --extract "$package" "$staging/root"
	done
}

# publish ends with a rename, so an interrupted install leaves no broken
# program. The copy is newer than this script, which is what make looks at.
publish() {
	for program; do
		name=$(basename "$program")
		cp "$program" "$staging/$name.new"
		chmod 755 "$staging/$name.new"
		mv -f "$staging/$name.new" "$tools/$name"
	done
}

publish_directory() {
	rm -rf "${tools:?}/$2"
	mv "$1" "$tools/$2"
	touch "$tools/$2"
}

case "${1:-}" in
kubernetes)
	if have_micromamba; then
		echo "Installing kube-apiserver and kubectl $kubernetes_version from conda-forge"
		from_conda_forge "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version"
		assets=$staging/env/bin
	else
		# envtest does not publish every patch release.
		series=${kubernetes_version%.*}.x
		echo "Installing kube-apiserver and kubectl $series with setup-envtest"
		GOBIN=$staging go install "sigs.k8s.io/controller-runtime/tools/setup-envtest@$setup_envtest_version"
		assets=$("$staging/setup-envtest" use "$series" --bin-dir "$staging/envtest" --print path)
		# It makes its downloads read-only, which would defeat the clean-up.
		chmod -R u+w "$staging/envtest"
	fi
	publish "$assets/kubectl" "$assets/kube-apiserver"
	;;
kubernetes-source)
	module=$root/test/kubernetes
	version=$(go -C "$module" list -m -f '{{.Version}}' k8s.io/kubernetes)
	minor=$(echo "$version" | cut -d . -f 2)
	stamp=k8s.io/component-base/version
	flags="-s -w -X $stamp.gitVersion=$version -X $stamp.gitMajor=1 -X $stamp.gitMinor=$minor"
	echo "Building Kubernetes $version and its test suite; the first build takes about 12 minutes on 2 cores"
	export CGO_ENABLED=0
	go -C "$module" build -ldflags "$flags" -o "$staging/bin/" github.com/onsi/ginkgo/v2/ginkgo \
		k8s.io/kubernetes/cmd/kube-apiserver k8s.io/kubernetes/cmd/kube-controller-manager \
		k8s.io/kubernetes/cmd/kube-scheduler k8s.io/kubernetes/cmd/kubectl k8s.io/kubernetes/cmd/kubemark
	go -C "$module" test -c -vet=off -ldflags "$flags" -o "$staging/bin/e2e.test" k8s.io/kubernetes/test/e2e
	publish_directory "$staging/bin" "$1"
	;;
kubernetes-1.*)
	from_conda_forge_only "kubernetes-server=${1#kubernetes-}" "kubernetes-client=${1#kubernetes-}"
	mkdir "$staging/bin"
	cp "$staging/env/bin/kube-apiserver" "$staging/env/bin/kubectl" "$staging/bin"
	publish_directory "$staging/bin" "$1"
	;;
kubeadm)
	from_conda_forge_only "kubernetes-server=$kubernetes_version" "kubernetes-node=$kubernetes_version" "kubernetes-client=$kubernetes_version"
	mkdir "$staging/bin"
	(cd "$staging/env/bin" && cp kubeadm kubelet kube-proxy kubectl kube-apiserver kube-controller-manager kube-scheduler "$staging/bin")
	publish_directory "$staging/bin" kubeadm
	;;
containerd)
	echo "Fetching containerd, runc, the network plugins and nft with apt-get"
	unpack_from_apt containerd runc containernetworking-plugins nftables
	publish_directory "$staging/root" containerd
	;;
clients)
	command -v npm >/dev/null || { echo "Install Node.js with npm, and run this again." >&2 && exit 1; }
	from_conda_forge_only "python=$python_version" "python-kubernetes=$python_client_version" "prometheus=$prometheus_version"
	npm install --prefix "$staging/env" --no-audit --no-fund --ignore-scripts "@kubernetes/client-node@$javascript_client_version"
	go -C "$root/test/clients/go2022" build -o "$staging/env/bin/go2022" .
	publish_directory "$staging/env" clients
	;;
coredns)
	echo "Building CoreDNS $coredns_version; the first build takes about five minutes"
	module=github.com/coredns/coredns@$coredns_version
	go -C "$staging" mod download "$module"
	GOGC=300 go -C "$(go env GOMODCACHE)/$module" build -ldflags '-s -w' -o "$staging/coredns" .
	publish "$staging/coredns"
	;;
etcd)
	echo "Building etcd; the first build takes a minute or two"
	GOGC=300 go -C "$root/test/etcd" build -ldflags '-s -w' -o "$staging/etcd" go.etcd.io/etcd/server/v3
	publish "$staging/etcd"
	;;
golangci-lint)
	if have_micromamba; then
		echo "Installing golangci-lint $golangci_lint_version from conda-forge"
		from_conda_forge "golangci-lint=$golangci_lint_version"
		publish "$staging/env/bin/golangci-lint"
	else
		echo "Building golangci-lint $golangci_lint_version; the first build takes a few minutes"
		GOBIN=$staging go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_lint_version"
		publish "$staging/golangci-lint"
	fi
	;;
buf)
	if have_micromamba; then
		echo "Installing buf $buf_version from conda-forge"
		from_conda_forge "buf=$buf_version"
		cp "$staging/env/bin/buf" "$staging/buf"
	else
		echo "Building buf $buf_version; the first build takes a few minutes"
		GOBIN=$staging go install "github.com/bufbuild/buf/cmd/buf@v$buf_version"
	fi
	go -C "$root" build -o "$staging/protoc-gen-go" google.golang.org/protobuf/cmd/protoc-gen-go
	GOBIN=$staging go install "google.golang.org/grpc/cmd/protoc-gen-go-grpc@$protoc_gen_go_grpc_version"
	publish "$staging/protoc-gen-go" "$staging/protoc-gen-go-grpc" "$staging/buf"
	;;
helm)
	if have_micromamba; then
		echo "Installing helm $helm_version from conda-forge"
		from_conda_forge "kubernetes-helm=$helm_version"
		publish "$staging/env/bin/helm"
	else
		echo "Building helm $helm_version; the first build takes a few minutes"
		GOBIN=$staging go install "helm.sh/helm/v4/cmd/helm@v$helm_version"
		publish "$staging/helm"
	fi
	;;
promtool)
	# conda-forge's prometheus holds only the server. Later releases of Debian
	# give promtool a package of its own.
	if command -v apt-get >/dev/null && from_apt promtool prometheus; then
		publish "$staging/usr/bin/promtool"
	else
		echo "Building promtool $prometheus_module_version; the first build takes a few minutes"
		# "go install" refuses a module with replace lines, so build inside it.
		module=github.com/prometheus/prometheus@$prometheus_module_version
		go -C "$staging" mod download "$module"
		go -C "$(go env GOMODCACHE)/$module" build -o "$staging/promtool" ./cmd/promtool
		publish "$staging/promtool"
	fi
	;;
haproxy)
	if installed=$(PATH=$PATH:/usr/sbin command -v haproxy); then
		publish "$installed"
	elif command -v apt-get >/dev/null; then
		echo "Fetching haproxy, and the libraries that it lacks here, with apt-get"
		unpack_from_apt haproxy
		rm -rf "$tools/haproxy.d" && mkdir "$tools/haproxy.d"
		find "$staging/root" \( -name 'lib*.so*' -o -path '*/sbin/haproxy' \) -exec cp -P {} "$tools/haproxy.d" \;
		printf '#!/bin/sh\nLD_LIBRARY_PATH="$0.d" exec "$0.d/haproxy" "$@"\n' >"$staging/haproxy"
		publish "$staging/haproxy"
	else
		echo "Install haproxy, and run this again." >&2
		exit 1
	fi
	;;
*)
	echo "usage: $0 kubernetes|kubernetes-source|kubernetes-1.N.N|kubeadm|containerd|clients|coredns|etcd|golangci-lint|buf|helm|promtool|haproxy" >&2
	exit 2
	;;
esac
