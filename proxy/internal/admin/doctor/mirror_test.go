package doctor

import (
	"context"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
)

// served returns a resource that takes so many MiB in etcd.
func served(name string, listed bool, stored int64) candidate {
	return candidate{
		resource: schema.ParseGroupResource(name).WithVersion("v1"), listed: listed, served: true,
		size: catalog.Size{Counted: true, Objects: stored, ObjectBytes: 1 << 20},
	}
}

// granting allows what is given as "VERB RESOURCE".
func granting(granted ...string) reviewer {
	return func(_ context.Context, permissions ...permission) (lacking []string, _ error) {
		for _, p := range permissions {
			if !slices.Contains(granted, p.verb+" "+p.resource) {
				lacking = append(lacking, p.verb)
			}
		}
		return lacking, nil
	}
}

// wantFindings takes each as its result, a space and a phrase.
func wantFindings(t *testing.T, name string, got []Finding, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(f Finding, want string) bool {
		result, phrase, _ := strings.Cut(want, " ")
		return string(f.Result) == result && strings.Contains(f.Detail+f.Remedy, phrase)
	}) {
		t.Errorf("%s: got %+v, want %q", name, got, want)
	}
}

func TestMirrorAccess(t *testing.T) {
	const widgets = "widgets.example.com"
	reads := []string{"list pods", "watch pods", "list nodes", "list widgets", "watch widgets", "list serviceaccounts", "watch serviceaccounts"}
	definitions := []string{"list customresourcedefinitions", "watch customresourcedefinitions"}
	for name, tt := range map[string]struct {
		candidate candidate
		more      []string
		want      []string
	}{
		"listed":                    {served("pods", true, 0), nil, []string{"ok may copy"}},
		"listed and not served":     {candidate{listed: true}, nil, []string{"failed api-resources"}},
		"listed and half granted":   {served("nodes", true, 0), nil, []string{"failed may not watch it"}},
		"listed without its CRD":    {served(widgets, true, 0), nil, []string{"failed CustomResourceDefinition"}},
		"listed with its CRD":       {served(widgets, true, 0), definitions, []string{"ok may copy"}},
		"auto":                      {served("pods", false, 0), nil, []string{"ok may copy pods"}},
		"auto and half granted":     {served("nodes", false, 0), nil, []string{"warning rbac-mirror.yaml"}},
		"auto with rbac.yaml alone": {served("serviceaccounts", false, 0), nil, []string{"warning granted nothing"}},
		"auto without a CRD":        {served(widgets, false, 0), nil, []string{"warning definitions of " + widgets, "warning granted nothing"}},
	} {
		all := []candidate{tt.candidate}
		if err := granting(slices.Concat(reads, tt.more)...).review(t.Context(), all); err != nil {
			t.Fatal(err)
		}
		wantFindings(t, name, Mirror{Choice: copies.Choice{Auto: !tt.candidate.listed}}.access(all), tt.want...)
	}
	wantFindings(t, "secrets", []Finding{granting().secrets(t.Context()), granting("list secrets").secrets(t.Context())}, "ok may not", "warning never mirrored")
}

func TestMirrorMemory(t *testing.T) {
	unsized, forbidden := served("nodes", false, 5), served("pods", false, 500)
	unsized.size.ObjectBytes, forbidden.lacking = 0, []string{"list"}
	for name, tt := range map[string]struct {
		all  []candidate
		want []string
	}{
		"listed in both encodings": {[]candidate{served("pods", true, 20)}, []string{"ok about 88 MiB"}},
		"listed and too large":     {[]candidate{served("pods", true, 20), served("nodes", true, 10)}, []string{"warning at least 340 MiB"}},
		"custom, in JSON already":  {[]candidate{served("widgets.example.com", true, 60)}, []string{"ok about 84 MiB"}},
		"auto, one at a time":      {[]candidate{served("nodes", false, 20), served("pods", false, 30)}, []string{"ok of pods, needs about 84 MiB"}},
		"auto beside the listed":   {[]candidate{served("nodes", true, 10), served("pods", false, 30)}, []string{"ok about 48 MiB", "warning pods needs about 132 MiB"}},
		"an empty one has a ring":  {[]candidate{served("pods", false, 0)}, []string{"ok about 4 MiB"}},
		"no size":                  {[]candidate{unsized}, []string{"skipped no size for nodes"}},
		"not granted":              {[]candidate{forbidden}, []string{"skipped nothing"}},
	} {
		wantFindings(t, name, Mirror{Share: 100 << 20, Limited: true}.memory(tt.all), tt.want...)
	}
}
