#!/bin/sh
# Issues seawall's certificates and kubeconfig from a kubeadm cluster's CAs,
# valid for a year. Run it again to renew them.
set -eu

if [ $# -lt 3 ]; then
	cat >&2 <<USAGE
usage: $0 PKI_DIR OUT_DIR NAME...

PKI_DIR holds ca and front-proxy-ca, each as .crt and .key. Each NAME is one
that clients dial, as DNS:NAME or IP:ADDRESS. The DNS names of the kubernetes
Service are added, in the domain \$CLUSTER_DOMAIN or cluster.local.
USAGE
	exit 2
fi
pki=$1 out=$2
shift 2

names=DNS:kubernetes,DNS:kubernetes.default,DNS:kubernetes.default.svc
names=$names,DNS:kubernetes.default.svc.${CLUSTER_DOMAIN:-cluster.local}
for name; do
	case $name in
	DNS:?* | IP:?*) names=$names,$name ;;
	*)
		echo "$0: write $name as DNS:NAME or IP:ADDRESS" >&2
		exit 2
		;;
	esac
done

umask 077
mkdir -p "$out"
# A running seawall reloads OUT_DIR, so it gets nothing until all is issued.
staging=$(mktemp -d "$out/staging.XXXXXX")
trap 'rm -rf "$staging"' EXIT

# issue FILE CA SUBJECT EXTENSION...
issue() {
	file=$staging/$1 ca=$pki/$2 subject=$3
	shift 3
	# Only some releases of openssl add the identifiers, without which Python 3.13 refuses a certificate.
	printf '%s\n' keyUsage=critical,digitalSignature subjectKeyIdentifier=hash authorityKeyIdentifier=keyid,issuer "$@" >"$file.ext"
	openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$file.key"
	openssl req -new -key "$file.key" -subj "$subject" -out "$file.csr"
	openssl x509 -req -in "$file.csr" -CA "$ca.crt" -CAkey "$ca.key" -days 365 \
		-set_serial "0x$(openssl rand -hex 16)" -extfile "$file.ext" -out "$file.crt"
}

issue tls ca /CN=seawall-serving extendedKeyUsage=serverAuth "subjectAltName=$names"
issue identity ca /CN=seawall extendedKeyUsage=clientAuth
# kubeadm's --requestheader-allowed-names has only this name.
issue front-proxy front-proxy-ca /CN=front-proxy-client extendedKeyUsage=clientAuth
cp "$pki/ca.crt" "$staging/ca.crt"

# Every apiserver's certificate has this name. --upstream replaces the server.
cat >"$staging/seawall.conf" <<KUBECONFIG
apiVersion: v1
kind: Config
current-context: seawall
contexts:
  - name: seawall
    context: {cluster: cluster, user: seawall}
clusters:
  - name: cluster
    cluster: {server: "https://127.0.0.1:6443", tls-server-name: kubernetes, certificate-authority: ca.crt}
users:
  - name: seawall
    user: {client-certificate: identity.crt, client-key: identity.key}
KUBECONFIG

# Seawall reads them through the directory's group.
group=$(ls -dn "$out" | awk '{print $4}')
for file in "$staging"/*.crt "$staging"/*.key "$staging/seawall.conf"; do
	chgrp "$group" "$file"
	chmod 640 "$file"
	mv -f "$file" "$out"
done
