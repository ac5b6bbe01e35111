package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func build(t *testing.T, goos, arch string) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\nfunc main() {}\n"), 0o600))
	cmd := exec.CommandContext(t.Context(), "go", "build", "-o", "tiny", "main.go")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOOS="+goos, "GOARCH="+arch, "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(dir, "tiny")
}

func TestAnImageIsReproducibleAndCanBePulledByItsDigest(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	o := options{version: "v1.2.3", name: server.Listener.Addr().String() + "/tiny", push: true, programs: []string{build(t, "linux", "amd64"), build(t, "linux", "arm64")}}
	var pushed string
	var archives [2][]byte
	for i := range archives {
		var err error
		o.dir = t.TempDir()
		check(t, os.Chtimes(o.programs[0], time.Time{}, time.Unix(int64(i), 0)))
		pushed, err = o.run(t.Context())
		check(t, err)
		archives[i], err = os.ReadFile(filepath.Join(o.dir, "tiny-v1.2.3-image.tar"))
		check(t, err)
	}
	if !bytes.Equal(archives[0], archives[1]) || !strings.HasPrefix(pushed, o.name+":v1.2.3@sha256:") {
		t.Errorf("two archives of %s differ", pushed)
	}

	sums, err := os.ReadFile(filepath.Join(o.dir, "SHA256SUMS"))
	if check(t, err); strings.Count(string(sums), "\n") != 3 || !strings.Contains(string(sums), fmt.Sprintf("%x  tiny-v1.2.3-image.tar\n", sha256.Sum256(archives[1]))) {
		t.Errorf("the checksums are\n%s", sums)
	}

	digest, err := name.NewDigest(pushed)
	check(t, err)
	for i, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(digest, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		check(t, err)
		check(t, validate.Image(image))
		config, err := image.ConfigFile()
		check(t, err)
		if config.Config.User != "65532:65532" || config.Config.Labels["org.opencontainers.image.version"] != o.version {
			t.Errorf("the image has %+v", config.Config)
		}
		want, err := os.ReadFile(o.programs[i])
		check(t, err)
		if !bytes.Equal(fileOf(t, image, config.Config.Entrypoint[0]), want) {
			t.Errorf("the image for %s runs another program", arch)
		}
		sbom, err := os.ReadFile(filepath.Join(o.dir, "tiny-v1.2.3-linux-"+arch+".cdx.json"))
		if check(t, err); !strings.Contains(string(sbom), "pkg:golang/stdlib@"+strings.TrimPrefix(runtime.Version(), "go")) {
			t.Errorf("the SBOM is\n%s", sbom)
		}
	}
}

func fileOf(t *testing.T, image v1.Image, path string) []byte {
	t.Helper()
	files := mutate.Extract(image)
	defer files.Close()
	for archive := tar.NewReader(files); ; {
		header, err := archive.Next()
		if check(t, err); "/"+header.Name == path {
			content, err := io.ReadAll(archive)
			check(t, err)
			return content
		}
	}
}

func TestWhatCouldNotRunIsRefused(t *testing.T) {
	for complaint, o := range map[string]options{
		"GOOS=linux":      {version: "v1", programs: []string{build(t, "darwin", "arm64")}},
		"no name and tag": {version: "v1", name: "Not A Name", programs: []string{"tiny"}},
		"-push needs":     {version: "v1", push: true, programs: []string{"tiny"}},
	} {
		o.dir = t.TempDir()
		if _, err := o.run(t.Context()); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %v, want an error with %q", err, complaint)
		}
	}
}
