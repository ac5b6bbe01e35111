package controlplane

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const toolsDir = ".tools"

// Tools holds the paths of the programs that "make tools" installs.
type Tools struct {
	Etcd, APIServer, Kubectl string
	// Minor is the apiserver's release, such as 34 for 1.34.
	Minor int
}

// CertificatesHaveUIDs reports whether the apiserver reads a UID from a certificate or a header.
func (t Tools) CertificatesHaveUIDs() bool { return t.Minor >= 33 }

// CertificatesHaveIDs reports whether the apiserver gives a certificate user the extra credential-id.
func (t Tools) CertificatesHaveIDs() bool { return t.Minor >= 32 }

// EndsStreamingListsAtOnce reports whether the closing bookmark follows the objects without a pause.
func (t Tools) EndsStreamingListsAtOnce() bool { return t.Minor >= 32 }

// laterDefaults turns on what the tests use, where an older release has it off.
func (t Tools) laterDefaults() []string {
	switch {
	case t.Minor == 31:
		return []string{"--feature-gates=WatchList=true,AuthorizeWithSelectors=true,AuthorizeNodeWithSelectors=true"}
	case t.Minor < 34:
		return []string{"--feature-gates=WatchList=true"}
	default:
		return nil
	}
}

// FindTools looks in the checkout's .tools directory. If KUBEBUILDER_ASSETS is
// set, kube-apiserver and kubectl come from there instead.
func FindTools() (Tools, error) { return findTools("") }

func findTools(assets string) (Tools, error) {
	root, err := Checkout()
	if err != nil {
		return Tools{}, err
	}
	installed := filepath.Join(root, toolsDir)
	install := fmt.Sprintf(`run "make tools" in %s`, root)
	kubernetes, installKubernetes := installed, install
	if assets != "" {
		kubernetes, installKubernetes = assets, fmt.Sprintf(`run "make %s/%s" in %s`, toolsDir, filepath.Base(assets), root)
	} else if assets = os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		kubernetes, installKubernetes = assets, "correct KUBEBUILDER_ASSETS, or unset it and "+install
	}
	tools := Tools{
		Etcd:      filepath.Join(installed, "etcd"),
		APIServer: filepath.Join(kubernetes, "kube-apiserver"),
		Kubectl:   filepath.Join(kubernetes, "kubectl"),
	}
	if err := errors.Join(
		requireProgram(tools.Etcd, install),
		requireProgram(tools.APIServer, installKubernetes),
		requireProgram(tools.Kubectl, installKubernetes),
	); err != nil {
		return Tools{}, err
	}
	version, err := exec.Command(tools.APIServer, "--version").Output()
	if err == nil {
		_, err = fmt.Sscanf(string(version), "Kubernetes v1.%d", &tools.Minor)
	}
	if err != nil {
		return Tools{}, fmt.Errorf("read the version of %s: %w", tools.APIServer, err)
	}
	return tools, nil
}

func requireProgram(path, remedy string) error {
	if _, err := exec.LookPath(path); err != nil {
		return fmt.Errorf("%s is missing or not executable: %s", path, remedy)
	}
	return nil
}

// Checkout returns the root of the seawall checkout that holds the working
// directory.
func Checkout() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "test", "etcd", "go.mod")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the working directory is not inside a seawall checkout")
		}
		dir = parent
	}
}
