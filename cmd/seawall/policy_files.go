package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/policy"
)

var policyExtensions = []string{"yaml", "yml", "json"}

// policyFiles are the flags that name a policy's files.
type policyFiles struct {
	paths     []string
	recursive bool
}

func (f *policyFiles) addFlags(cmd *cobra.Command, purpose string) {
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, "`file` or folder "+purpose+", or - for standard input; may be repeated")
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "also read the folders within a folder")
	_ = cmd.MarkFlagFilename("filename", policyExtensions...) // fails only for an unknown flag
}

func (f *policyFiles) addRequiredFlags(cmd *cobra.Command) {
	f.addFlags(cmd, "with the policy (required)")
	_ = cmd.MarkFlagRequired("filename") // fails only for an unknown flag
}

func (f *policyFiles) String() string { return strings.Join(f.paths, " + ") }

// read returns a valid policy, and its text as one document, which a seawall of any
// version takes.
func (f *policyFiles) read(stdin io.Reader) (_ *policy.Policy, document string, _ error) {
	files, err := f.list()
	if err != nil {
		return nil, "", err
	}
	var sources []policy.Source
	for left := policy.MaxSize; len(files) > 0 && left >= 0; files = files[1:] {
		text, err := readAtMost(files[0], stdin, left+1)
		if err != nil {
			return nil, "", err
		}
		sources, left = append(sources, policy.Source{Name: files[0], Text: text}), left-len(text)
	}
	return policy.Join(sources...)
}

func (f *policyFiles) list() (files []string, _ error) {
	for _, path := range f.paths {
		found := []string{path}
		if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
			if found, err = f.listFolder(path, []os.FileInfo{info}); err != nil {
				return nil, err
			}
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("the folder %s has no .yaml, .yml or .json file; for those in its folders, add -R", path)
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
func (f *policyFiles) listFolder(folder string, entered []os.FileInfo) (files []string, _ error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		switch info, err := os.Stat(path); {
		case strings.HasPrefix(entry.Name(), "."):
		case err != nil || !info.IsDir(): // reading it will tell of the error
			if slices.Contains(policyExtensions, strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))) {
				files = append(files, path)
			}
		case !f.recursive:
		case slices.ContainsFunc(entered, func(above os.FileInfo) bool { return os.SameFile(above, info) }):
			return nil, fmt.Errorf("%s leads back to a folder that it is in; remove the link, or leave out -R", path)
		default:
			within, err := f.listFolder(path, append(entered, info))
			if err != nil {
				return nil, err
			}
			files = append(files, within...)
		}
	}
	return files, err
}

func readAtMost(file string, source io.Reader, most int) ([]byte, error) {
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		source = opened
	}
	return io.ReadAll(io.LimitReader(source, int64(most)))
}
