package deploy

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const patience = time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func tool(name string) string { return filepath.Join(checkout, ".tools", name) }

// shipped returns the content of a file of the checkout.
func shipped(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(checkout, path))
	check(t, err)
	return string(content)
}

func writeFile(t *testing.T, path string, content []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, content, 0o600))
}

// command runs in the checkout as the cluster's administrator, with none of the
// developer's own configuration.
func command(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = checkout
	cmd.Env = []string{
		"HOME=" + cluster.Dir,
		"KUBECONFIG=" + adminKubeconfig,
		"GORACE=" + os.Getenv("GORACE"),
		"PATH=" + strings.Join([]string{filepath.Dir(cluster.Tools.Kubectl), tool(""), os.Getenv("PATH")}, ":"),
	}
	return cmd
}

// output returns standard output; an error holds standard error too.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout), nil
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := output(cmd)
	check(t, err)
	return stdout
}

// objects returns the manifest's documents of one kind.
func objects[T any](t *testing.T, manifest, kind string) (found []T) {
	t.Helper()
	documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifest)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return found
		}
		check(t, err)
		var header metav1.TypeMeta
		check(t, yaml.Unmarshal(document, &header))
		if header.Kind == kind {
			var object T
			check(t, yaml.UnmarshalStrict(document, &object))
			found = append(found, object)
		}
	}
}

// only returns the manifest's one document of a kind.
func only[T any](t *testing.T, manifest, kind string) T {
	t.Helper()
	found := objects[T](t, manifest, kind)
	if len(found) != 1 {
		t.Fatalf("the manifest has %d of kind %s, want 1", len(found), kind)
	}
	return found[0]
}
