// Command image packs static Linux programs into a container image, with no container engine.
// It reads no clock, so the same programs give the same digest. "make image" runs it.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type options struct {
	version, dir, name string
	push               bool
	// programs are one program, built for each architecture.
	programs []string
}

func main() {
	var o options
	flag.StringVar(&o.version, "version", "", "the version that the image carries")
	flag.StringVar(&o.dir, "out", ".", "directory for the archive, the SBOMs and their checksums")
	flag.StringVar(&o.name, "name", "", "the image's name and tag (default: PROGRAM:VERSION)")
	flag.BoolVar(&o.push, "push", false, "push it to -name, with the credentials of 'docker login'")
	flag.Parse()
	o.programs = flag.Args()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	built, err := o.run(ctx)
	if stop(); err != nil {
		log.SetFlags(0)
		log.Fatal("image: ", err)
	}
	fmt.Println(built)
}

// run returns the image's name with its digest.
func (o options) run(ctx context.Context) (string, error) {
	if len(o.programs) == 0 || o.version == "" || o.push && o.name == "" {
		return "", errors.New("it needs -version and a program for each architecture, and -push needs -name")
	}
	command := filepath.Base(o.programs[0])
	if o.name == "" {
		o.name = command + ":" + o.version
	}
	tag, err := name.NewTag(o.name, name.WithDefaultTag(o.version))
	if err != nil {
		return "", fmt.Errorf("%q is no name and tag of an image: %w", o.name, err)
	}
	prefix := filepath.Join(o.dir, command+"-"+o.version)
	var programs []program
	for _, path := range o.programs {
		p, err := readProgram(path, o.version)
		if err == nil {
			err = p.writeSBOM(prefix + "-linux-" + p.settings["GOARCH"] + ".cdx.json")
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		programs = append(programs, p)
	}
	index, err := newIndex(programs)
	if err != nil {
		return "", err
	}
	// The kubelet looks an image up by this spelling of its name.
	spelled, err := reference.ParseNormalizedNamed(tag.Name())
	if err != nil {
		return "", err
	}
	if err := writeArchive(prefix+"-image.tar", spelled.String(), tag.TagStr(), index); err != nil {
		return "", err
	}
	if err := writeChecksums(prefix + "-"); err != nil {
		return "", err
	}
	if o.push {
		if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return "", err
		}
	}
	digest, err := index.Digest()
	return reference.FamiliarString(spelled) + "@" + digest.String(), err
}

// writeChecksums covers the files whose paths have a prefix, as sha256sum does.
func writeChecksums(prefix string) error {
	paths, err := filepath.Glob(prefix + "*")
	var sums []byte
	for _, path := range paths {
		content, readErr := os.ReadFile(path)
		sums, err = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), filepath.Base(path)), errors.Join(err, readErr)
	}
	return errors.Join(err, os.WriteFile(filepath.Join(filepath.Dir(prefix), "SHA256SUMS"), sums, 0o644))
}
