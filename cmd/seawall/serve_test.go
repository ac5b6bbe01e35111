package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"
)

// goodFiles fills the working directory and returns flags that start a server.
func goodFiles(t *testing.T) []string {
	t.Chdir(t.TempDir())
	kubeconfig := func(cluster string) string {
		return fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {%s}}]\n", cluster)
	}
	// Nothing answers on this port, and nothing else can take it.
	upstream, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { upstream.Close() })
	t.Setenv("TAKEN", upstream.Addr().String())
	server := "server: https://" + upstream.Addr().String()
	files := map[string]string{
		"good.conf":     kubeconfig(server + ", certificate-authority: a.crt"),
		"insecure.conf": kubeconfig(server + ", insecure-skip-tls-verify: true"),
		"lost-ca.conf":  kubeconfig(server + ", certificate-authority: lost.crt"),
		"plain.conf":    kubeconfig("server: http://" + upstream.Addr().String()),
		"empty":         "",
	}
	for _, name := range []string{"a", "b"} {
		cert, key, err := certutil.GenerateSelfSignedCertKey(name, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		files[name+".crt"], files[name+".key"] = string(cert), string(key)
	}
	for _, name := range []string{"a.crt", "a.key", "good.conf"} {
		files["windows-"+name] = "\ufeff" + strings.ReplaceAll(strings.Replace(files[name], "a.crt", "windows-a.crt", 1), "\n", "\r\n")
	}
	for name, content := range files {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return strings.Fields("serve --kubeconfig=good.conf --tls-cert-file=a.crt --tls-private-key-file=a.key " +
		"--data-dir=data --listen=127.0.0.1:0 --metrics-listen=127.0.0.1:0")
}

// start runs the command as if it were interrupted the moment it is serving.
func start(t *testing.T, base []string, flags string) error {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	cmd := newRootCommand()
	cmd.SetArgs(append(base[:len(base):len(base)], strings.Fields(os.ExpandEnv(flags))...))
	cmd.SetErr(io.Discard)
	return cmd.ExecuteContext(ctx)
}

func TestStart(t *testing.T) {
	base := goodFiles(t)
	const frontProxy = "--client-ca-file=a.crt --proxy-client-cert-file=b.crt "
	for _, flags := range []string{
		"",
		frontProxy + "--proxy-client-key-file=b.key --share-node-reviews --goaway-chance=0.02",
		"--mirror=off --review-cache-ttl=0",
		"--mirror=auto,pods,deployments.apps --mirror-audit-log=audit.log --mirror-max-bandwidth=0",
		"--kubeconfig=windows-good.conf --tls-cert-file=windows-a.crt --tls-private-key-file=windows-a.key --client-ca-file=windows-a.crt",
	} {
		if err := start(t, base, flags); err != nil {
			t.Errorf("%s: %v", flags, err)
		}
	}

	for flags, want := range map[string][2]string{
		"--kubeconfig=":                              {"--kubeconfig", "required"},
		"--kubeconfig=lost":                          {"--kubeconfig", "no such file"},
		"--kubeconfig=empty":                         {"--kubeconfig", "current-context"},
		"--kubeconfig=insecure.conf":                 {"--kubeconfig", "insecure-skip-tls-verify"},
		"--kubeconfig=lost-ca.conf":                  {"--kubeconfig", "lost.crt"},
		"--kubeconfig=plain.conf":                    {"--kubeconfig", "https://"},
		"--tls-cert-file=lost":                       {"--tls-cert-file", "no such file"},
		"--tls-private-key-file=b.key":               {"--tls-private-key-file", "does not match"},
		"--client-ca-file=a.key":                     {"--client-ca-file", "certificates"},
		"--upstream=127.0.0.1:6443":                  {"--upstream", "https://"},
		"--upstream=https://$TAKEN/api":              {"--upstream", "path"},
		"--goaway-chance=0.5":                        {"--goaway-chance", "0.02"},
		"--goaway-chance=NaN":                        {"--goaway-chance", "between"},
		"--review-cache-ttl=10":                      {"--review-cache-ttl", "missing unit"},
		"--max-requests-inflight=-1":                 {"--max-requests-inflight", "between 0"},
		"--mirror=secrets":                           {"--mirror", "never mirrored"},
		"--mirror=off,auto":                          {"--mirror", "off by itself"},
		"--mirror=apps/deployments":                  {"--mirror", "deployments.apps"},
		"--mirror=auto --review-cache-ttl=0":         {"--mirror", "--review-cache-ttl"},
		"--mirror-audit-log=audit.log":               {"--mirror-audit-log", "needs --mirror"},
		"--mirror=auto --mirror-audit-log=empty/a":   {"--mirror-audit-log", "not a directory"},
		"--mirror-max-bandwidth=fast":                {"--mirror-max-bandwidth", "100Mi"},
		"--mirror-max-bandwidth=100":                 {"--mirror-max-bandwidth", "at least 1Mi"},
		"--mirror-max-bandwidth=-1Gi":                {"--mirror-max-bandwidth", "at least 1Mi"},
		"--log-level=trace":                          {"--log-level", "debug"},
		"--listen=$TAKEN":                            {"--listen", "in use"},
		"--metrics-listen=8080":                      {"--metrics-listen", "port"},
		"--data-dir=empty":                           {"--data-dir", "not a directory"},
		"--lisen=:1":                                 {"--lisen", "--help"},
		frontProxy:                                   {"--proxy-client-key-file", "together"},
		frontProxy + "--proxy-client-key-file=a.key": {"--proxy-client-key-file", "does not match"},
		"--proxy-client-cert-file=b.crt --proxy-client-key-file=b.key": {"--client-ca-file", "needs"},
		"--upstream=https://$TAKEN,https://$TAKEN":                     {"--upstream", "twice"},
	} {
		if err := start(t, base, flags); err == nil || !strings.Contains(err.Error(), want[0]) || !strings.Contains(err.Error(), want[1]) {
			t.Errorf("%s: %v, want an error with %q", flags, err, want)
		}
	}
}
