package main

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	cyclonedx "github.com/CycloneDX/cyclonedx-go"
)

// A program is one build of a Go command.
type program struct {
	name, version string
	content       []byte
	build         *buildinfo.BuildInfo
	settings      map[string]string
}

func readProgram(path, version string) (p program, err error) {
	p = program{name: filepath.Base(path), version: version, settings: map[string]string{}}
	if p.content, err = os.ReadFile(path); err != nil {
		return p, err
	}
	if p.build, err = buildinfo.Read(bytes.NewReader(p.content)); err != nil {
		return p, err
	}
	for _, setting := range p.build.Settings {
		p.settings[setting.Key] = setting.Value
	}
	if p.settings["GOOS"] != "linux" || p.settings["CGO_ENABLED"] != "0" {
		return p, errors.New("the image holds nothing else, so build it with GOOS=linux and CGO_ENABLED=0")
	}
	return p, nil
}

// writeSBOM lists what the linker put into the program, in CycloneDX.
func (p program) writeSBOM(path string) error {
	component := func(kind cyclonedx.ComponentType, module, version string) cyclonedx.Component {
		url := "pkg:golang/" + module + "@" + strings.ReplaceAll(version, "+", "%2B")
		return cyclonedx.Component{Type: kind, Name: module, Version: version, PackageURL: url, BOMRef: url}
	}
	self := component(cyclonedx.ComponentTypeApplication, p.build.Main.Path, p.version)
	self.Hashes = &[]cyclonedx.Hash{{Algorithm: cyclonedx.HashAlgoSHA256, Value: fmt.Sprintf("%x", sha256.Sum256(p.content))}}
	libraries := []cyclonedx.Component{component(cyclonedx.ComponentTypeLibrary, "stdlib", strings.TrimPrefix(p.build.GoVersion, "go"))}
	for _, module := range p.build.Deps {
		libraries = append(libraries, component(cyclonedx.ComponentTypeLibrary, module.Path, module.Version))
	}
	bom := cyclonedx.NewBOM()
	bom.Metadata, bom.Components = &cyclonedx.Metadata{Component: &self}, &libraries
	var encoded bytes.Buffer
	// Scanners lag behind the newest version of the format.
	if err := cyclonedx.NewBOMEncoder(&encoded, cyclonedx.BOMFileFormatJSON).SetPretty(true).EncodeVersion(bom, cyclonedx.SpecVersion1_5); err != nil {
		return err
	}
	return os.WriteFile(path, encoded.Bytes(), 0o644)
}
