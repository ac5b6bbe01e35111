// Package policyfile reads the files and folders that hold a policy, for the commands and
// for the server.
//
// A policy replaces the one before it whole, so a file that is passed over takes its rules
// out of force. Whatever might hold rules is therefore read, or is an error.
package policyfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"seawall.dev/seawall/policy"
)

// Extensions are those of the files that a folder gives.
var Extensions = []string{"yaml", "yml", "json"}

// A Reader reads paths.
type Reader struct {
	// Recursive reads the folders within a folder. Without it, a policy file there is an error.
	Recursive bool
	// Stdin, if set, is what the path - gives.
	Stdin io.Reader
}

// Read returns the files in order. It stops once they are too large for [policy.Join].
func (r Reader) Read(paths ...string) (sources []policy.Source, _ error) {
	files, err := r.list(paths)
	if err != nil {
		return nil, err
	}
	for left := policy.MaxSize; len(files) > 0 && left >= 0; files = files[1:] {
		text, err := r.ReadAtMost(files[0], left+1)
		if err != nil {
			return nil, err
		}
		sources, left = append(sources, policy.Source{Name: files[0], Text: text}), left-len(text)
	}
	return sources, nil
}

// ReadAtMost returns the start of one file.
func (r Reader) ReadAtMost(file string, most int) ([]byte, error) {
	source := r.Stdin
	if !r.isStdin(file) {
		opened, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		source = opened
	}
	return io.ReadAll(io.LimitReader(source, int64(most)))
}

func (r Reader) isStdin(path string) bool { return path == "-" && r.Stdin != nil }

func (r Reader) list(paths []string) (files []string, _ error) {
	for _, path := range paths {
		found := []string{path}
		if info, err := os.Stat(path); !r.isStdin(path) && err == nil && info.IsDir() {
			if found, err = r.listFolder(path, []os.FileInfo{info}); err != nil {
				return nil, err
			}
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("the folder %s has no .yaml, .yml or .json file", path)
		}
		files = append(files, found...)
	}
	if i := slices.Index(files, "-"); i >= 0 && slices.Contains(files[i+1:], "-") {
		return nil, errors.New("standard input can be read only once; give -f - once")
	}
	return files, nil
}

// listFolder leaves out hidden names and follows links, because a ConfigMap's volume
// has links to hidden files and folders. Entered has this folder and those above it.
func (r Reader) listFolder(folder string, entered []os.FileInfo) (files []string, _ error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		switch info, err := os.Stat(path); {
		case err != nil: // a broken link may have led to a folder
			return nil, err
		case !info.IsDir():
			if slices.Contains(Extensions, strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))) {
				files = append(files, path)
			}
		case slices.ContainsFunc(entered, func(above os.FileInfo) bool { return os.SameFile(above, info) }):
			return nil, fmt.Errorf("%s leads back to a folder that it is in; remove the link", path)
		default:
			within, err := r.listFolder(path, append(entered, info))
			if err != nil {
				return nil, err
			}
			if len(within) > 0 && !r.Recursive {
				return nil, fmt.Errorf("the folder %s would be skipped, though it has %s; add -R to read it, or name each file with -f", path, filepath.Base(within[0]))
			}
			files = append(files, within...)
		}
	}
	return files, nil
}
