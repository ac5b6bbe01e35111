package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// user is also the group, and what the manifests run as.
const user = 65532

func newIndex(programs []program) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, p := range programs {
		image, err := newImage(p)
		if err != nil {
			return nil, err
		}
		platform := &v1.Platform{OS: "linux", Architecture: p.settings["GOARCH"]}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}

func newImage(p program) (v1.Image, error) {
	layer, err := newLayer(p)
	if err != nil {
		return nil, err
	}
	committed, _ := time.Parse(time.RFC3339, p.settings["vcs.time"]) // there is none outside a checkout
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: p.settings["GOARCH"], Created: v1.Time{Time: committed}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: fmt.Sprintf("%d:%d", user, user), Env: []string{"PATH=/usr/local/bin"}, Entrypoint: []string{"/usr/local/bin/" + p.name},
			Labels: map[string]string{
				"org.opencontainers.image.title": p.name, "org.opencontainers.image.version": p.version, "org.opencontainers.image.revision": p.settings["vcs.revision"],
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// newLayer has the program, and a directory that it may write.
func newLayer(p program) (v1.Layer, error) {
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	var err error
	for _, dir := range []string{"usr/", "usr/local/", "usr/local/bin/", "var/", "var/lib/"} {
		err = errors.Join(err, w.WriteHeader(&tar.Header{Name: dir, Mode: 0o755}))
	}
	if err := errors.Join(err,
		w.WriteHeader(&tar.Header{Name: "var/lib/" + p.name + "/", Mode: 0o700, Uid: user, Gid: user}),
		writeFile(w, "usr/local/bin/"+p.name, 0o755, p.content), w.Close(),
	); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

func writeFile(w *tar.Writer, path string, mode int64, content []byte) error {
	if err := w.WriteHeader(&tar.Header{Name: path, Mode: mode, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := w.Write(content)
	return err
}

// writeArchive writes an OCI layout, which "ctr images import" takes.
func writeArchive(path, fullName, tag string, index v1.ImageIndex) error {
	dir, err := os.MkdirTemp("", "image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	unpacked, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	names := map[string]string{"io.containerd.image.name": fullName, "org.opencontainers.image.ref.name": tag}
	if err := unpacked.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
		return err
	}
	// Not by AddFS, which would copy the files' times.
	var archive bytes.Buffer
	w, files := tar.NewWriter(&archive), os.DirFS(dir)
	if err := errors.Join(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, path)
		return errors.Join(err, writeFile(w, path, 0o644, content))
	}), w.Close()); err != nil {
		return err
	}
	return os.WriteFile(path, archive.Bytes(), 0o644)
}
