package frontproxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

// Where apiservers publish their settings.
const (
	Namespace     = "kube-system"
	ConfigMapName = "extension-apiserver-authentication"
)

const savedFormat = 1

type saved struct {
	Format   int       `json:"format"`
	Settings *Settings `json:"settings"`
}

func settingsFile(dataDir string) string { return filepath.Join(dataDir, "request-headers.json") }

// Learn adopts and saves the settings in the ConfigMap's data. If they cannot
// be read, they are unknown again, since old names may no longer be all.
func (f *FrontProxy) Learn(data map[string]string) {
	settings, err := decodeSettings(data)
	if err != nil {
		f.log.Error("refusing certificate users: cannot read the apiserver's identity headers", "error", err)
	}
	previous := f.settings.Swap(settings)
	f.confirmed.Store(new(time.Now()))
	if reflect.DeepEqual(previous, settings) {
		return
	}
	content, err := json.Marshal(saved{Format: savedFormat, Settings: settings})
	if err == nil {
		err = renameio.WriteFile(f.file, content, 0o600)
	}
	if err != nil {
		f.log.Error("cannot save the apiserver's identity headers", "error", err)
	}
}

func decodeSettings(data map[string]string) (*Settings, error) {
	settings := &Settings{ClientCA: data["requestheader-client-ca-file"]}
	for key, list := range map[string]*[]string{
		"requestheader-username-headers":     &settings.UsernameHeaders,
		"requestheader-uid-headers":          &settings.UIDHeaders,
		"requestheader-group-headers":        &settings.GroupHeaders,
		"requestheader-extra-headers-prefix": &settings.ExtraPrefixes,
		"requestheader-allowed-names":        &settings.AllowedNames,
	} {
		if data[key] == "" {
			continue
		}
		if err := json.Unmarshal([]byte(data[key]), list); err != nil {
			return nil, fmt.Errorf("ConfigMap %s/%s, key %s: %w", Namespace, ConfigMapName, key, err)
		}
	}
	// The apiserver trims header names before it uses them.
	for _, names := range [][]string{settings.UsernameHeaders, settings.UIDHeaders, settings.GroupHeaders, settings.ExtraPrefixes} {
		for i, name := range names {
			names[i] = strings.TrimSpace(name)
		}
	}
	return settings, nil
}

// restore reads the saved settings. They are only a copy, so a file that cannot
// be read is reported and the apiserver's word awaited.
func (f *FrontProxy) restore() {
	content, err := os.ReadFile(f.file)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	var file saved
	if err == nil {
		err = json.Unmarshal(content, &file)
	}
	if err == nil && file.Format != savedFormat {
		err = fmt.Errorf("its format is %d, and this seawall reads %d", file.Format, savedFormat)
	}
	if err != nil {
		f.log.Warn("ignoring the saved identity headers", "file", f.file, "error", err)
		return
	}
	f.settings.Store(file.Settings)
}
