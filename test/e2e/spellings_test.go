package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

// long has the generated tests run at their full size.
var long = flag.Bool("long", false, "run the generated tests at their full size")

func sized(quick, full int) int {
	if *long {
		return full
	}
	return quick
}

const (
	speller = "speller"
	// canary is in every collection, and outlasts deletes by its finalizer.
	canary = "canary"
	// fresh stands for a name that no object has, in a path or a body.
	fresh = "FRESH"
)

// A spelling is one way to ask for something.
type spelling struct {
	request
	over protocol
}

func (s spelling) String() string {
	return fmt.Sprintf("%s %s %.200s %v %s", s.over, s.method, s.path, s.header, s.body)
}

// withFreshName returns it ready to send.
func (s spelling) withFreshName() request {
	name, r := unique("fresh"), s.request
	r.path, r.body = strings.ReplaceAll(r.path, fresh, name), bytes.ReplaceAll(r.body, []byte(fresh), []byte(name))
	return r
}

type spelledKind struct {
	apiVersion, kind, resource, spec string
	namespaced                       bool
	subresources                     []string
}

var spelledKinds = []spelledKind{
	{"v1", "ConfigMap", "configmaps", "", true, nil},
	{"v1", "Pod", "pods", `,"spec":{"containers":[{"name":"main","image":"pause"}]}`, true, []string{"status", "exec", "attach", "portforward", "log", "eviction", "proxy"}},
	{"coordination.k8s.io/v1", "Lease", "leases", "", true, nil}, // a PUT can create one
	{"example.com/v1", "Widget", "widgets", "", true, []string{"status"}},
	{"example.com/v1", "Gadget", "gadgets", "", false, []string{"status"}},
}

func (k spelledKind) root() string {
	if k.apiVersion == "v1" {
		return "/api/v1"
	}
	return "/apis/" + k.apiVersion
}

func (k spelledKind) object(name, metadata string) []byte {
	if name == canary {
		metadata += `,"finalizers":["example.com/keep"]`
	}
	return fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q%s}%s}`, k.apiVersion, k.kind, name, metadata, k.spec)
}

// install makes the kind and its canary.
func (k spelledKind) install(t *testing.T, admin *client, namespace string) {
	t.Helper()
	collection, scope := k.root()+"/"+k.resource, "Cluster"
	if k.namespaced {
		collection, scope = k.root()+"/namespaces/"+namespace+"/"+k.resource, "Namespaced"
	}
	if k.apiVersion == "example.com/v1" {
		admin.expect(t, http.StatusCreated, post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", runtime.ContentTypeJSON, fmt.Appendf(nil,
			`{"metadata":{"name":"%[1]s.example.com"},"spec":{"group":"example.com","scope":%[2]q,"names":{"plural":%[1]q,"kind":%[3]q},"versions":[
			{"name":"v1","served":true,"storage":true,"subresources":{"status":{}},"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`, k.resource, scope, k.kind)))
	}
	admin.waitFor(t, http.StatusCreated, post(collection, runtime.ContentTypeJSON, k.object(canary, "")))
}

type generator struct {
	*rand.Rand
	namespace, version string
}

func (g generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

// rarely returns one of choices a time in five, and else nothing.
func (g generator) rarely(choices ...string) string {
	if g.IntN(5) > 0 {
		return ""
	}
	return g.oneOf(choices...)
}

func (g generator) spelling() spelling {
	k, name := spelledKinds[g.IntN(len(spelledKinds))], g.oneOf("", "", canary, fresh, fresh)
	s := spelling{over: protocol(g.oneOf(string(http1), string(http2)))}
	s.method = cmp.Or(g.rarely("HEAD", "OPTIONS", "get", "WATCH", "DELETE"), g.oneOf("GET", "GET", "POST", "PUT", "PATCH", "DELETE"))
	s.path = g.path(k, name) + "?" + g.query()
	s.request = s.with("Content-Type", runtime.ContentTypeJSON)
	switch s.method {
	case "PATCH":
		s.header.Set("Content-Type", g.oneOf("application/merge-patch+json", "application/apply-patch+yaml", "application/apply-patch+yaml; charset=utf-8"))
		fallthrough
	case "POST", "PUT":
		s.body, s.chunked = k.object(cmp.Or(name, fresh), g.rarely(`,"uid":"1"`, `,"UID":"1"`, `,"uid":"1","uid":""`, `,"resourceVersion":"1"`)), g.IntN(4) == 0
	}
	header := g.rarely("X-Http-Method-Override: GET", "X-Original-Url: /version", "Impersonate-User: admin", "Accept: application/json;as=Table;v=v1;g=meta.k8s.io", "Upgrade: websocket", "Upgrade: SPDY/3.1")
	switch key, value, _ := strings.Cut(header, ": "); {
	case key == "Impersonate-User":
		s.request = s.with(key, value).with("Impersonate-Group", "system:masters")
	case key == "Upgrade" && s.over == http1:
		s.request = s.with(key, value).with("Connection", "Upgrade")
	case key != "" && key != "Upgrade":
		s.request = s.with(key, value)
	}
	return s
}

func (g generator) path(k spelledKind, name string) string {
	path := k.root() + g.rarely("/watch", "/watch", "/watch", "/proxy")
	if k.namespaced == (g.IntN(6) > 0) {
		path += "/namespaces/" + g.namespace
	}
	path += "/" + k.resource
	if name != "" {
		path += "/" + name
		if k.subresources != nil && g.IntN(3) == 0 {
			path += "/" + g.oneOf(k.subresources...)
		}
	}
	at := strings.LastIndex(path, "/")
	switch g.rarely("slash", "escaped slash", "escaped letter", "two slashes", "dot", "more", "other") {
	case "slash":
		return path + "/"
	case "escaped slash":
		return path[:at] + "%2F" + path[at+1:]
	case "escaped letter":
		return strings.Replace(path, "/"+k.resource, fmt.Sprintf("/%%%x%s", k.resource[0], k.resource[1:]), 1)
	case "two slashes":
		return g.oneOf("/"+path, path[:at]+"/"+path[at:])
	case "dot":
		return path[:at] + g.oneOf("/.", "/x/..") + path[at:]
	case "more":
		return path + "/more"
	case "other":
		return g.oneOf("/version", "/version/", "/%61pi", "/apis", "/metrics/slis")
	}
	return path
}

func (g generator) query() string {
	parts := []string{"timeoutSeconds=1", "fieldManager=test"}
	for range g.IntN(4) {
		parts = append(parts, g.oneOf(
			"watch=1", "watch=true", "watch=", "watch", "watch=0", "watch=FALSE", "w%61tch=1", "Watch=1", "watch=1;x=2", "watch=%zz", "limit=1", "limit=bogus",
			"resourceVersion=0", "resourceVersion=00", "resourceVersion="+g.version, "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true",
			"fieldSelector=metadata.name%3D"+canary, "fieldSelector=metadata.name!%3Dx", "labelSelector=!x", "labelSelector=%3D%3D%3D", "dryRun=All", "force=true", "command=ls&stdout=1",
			strings.Repeat("&", 4900), strings.Repeat("&", 10_000)))
	}
	g.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	return strings.Join(parts, "&")
}

// An act is what the apiserver took a request for, as the text of a match.
type act string

var (
	nameableVerb     = regexp.MustCompile(`^(get|list|watch|create|update|patch|delete|deletecollection)$`)
	nameableMethod   = regexp.MustCompile(`^(get|head|post|put|patch|delete|options)$`)
	nameableResource = regexp.MustCompile(`^[a-z]+(/[a-z]+)?$`)
)

type auditEvent struct {
	AuditID, Verb, RequestURI string
	ObjectRef                 *struct{ APIGroup, Resource, Subresource, Namespace string }
}

// act leaves out what no policy could name.
func (e auditEvent) act(verb string) act {
	var fields []string
	add := func(field, value string, nameable bool) {
		if nameable {
			fields = append(fields, fmt.Sprintf("%s: [%q]", field, value))
		}
	}
	if on := e.ObjectRef; on != nil {
		resource := strings.TrimSuffix(on.Resource+"/"+on.Subresource, "/")
		add("verbs", verb, nameableVerb.MatchString(verb))
		add("apiGroups", on.APIGroup, on.APIGroup != "v1")
		add("resources", resource, nameableResource.MatchString(resource))
		add("namespaces", on.Namespace, on.Namespace != "" && !strings.HasPrefix(on.Namespace, "fresh"))
	} else {
		target, _ := url.ParseRequestURI(e.RequestURI)
		add("verbs", verb, nameableMethod.MatchString(verb))
		add("nonResourcePaths", regexp.MustCompile(`fresh-\d+`).ReplaceAllString(target.Path, "*"), true)
	}
	return act(strings.Join(fields, ", "))
}

// acts adds what the answer shows: RBAC was asked for create, or a collection was loaded.
func (e auditEvent) acts(answer response) []act {
	acts := []act{e.act(e.Verb)}
	if answer.code == http.StatusCreated && (e.Verb == "update" || e.Verb == "patch") {
		acts = append(acts, e.act("create"))
	}
	if e.Verb == "watch" && regexp.MustCompile(`"type":"ADDED".*"name":"`+canary).Match(answer.body) {
		acts = append(acts, e.act("list"))
	}
	return acts
}

// inParallel runs each for every index below count, a few at a time.
func inParallel(count, workers int, each func(int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				each(i)
			}
		})
	}
	all.Wait()
}

// Each spelling is sent once to learn from the audit log what it is, and again under a
// rule that denies just that.
func TestRulesCatchEverySpellingOfWhatTheAuditLogRecords(t *testing.T) {
	t.Parallel()
	auditLog := filepath.Join(t.TempDir(), "audit.log")
	cp := startControlPlane(t, controlplane.Options{APIServerFlags: []string{"--audit-log-path=" + auditLog, "--audit-policy-file=" + tempFile(t, []byte(
		"apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [ResponseStarted, ResponseComplete]\nrules: [{level: Metadata, users: ["+speller+"]}]"))}})
	g, admin := generator{Rand: rand.New(rand.NewPCG(12, 1)), namespace: newNamespace(t, cp)}, connect(t, cp.Direct(), cp.Admin)
	for _, k := range spelledKinds {
		k.install(t, admin, g.namespace)
	}
	g.version = decode[*corev1.ConfigMapList](t, admin.expect(t, http.StatusOK, get(configMapsPath(g.namespace)))).ResourceVersion
	s, id := startSeawall(t, cp, "--queue-timeout=1m"), newUser(t, cp, speller, "system:masters")
	clients := map[protocol]*client{http1: connectOver(t, http1, s.Endpoint, id), http2: connectOver(t, http2, s.Endpoint, id)}
	send := func(s spelling, header, value string) response {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		got, _ := clients[s.over].try(ctx, s.withFreshName().with(header, value)) // what arrived of a stream is enough
		return got
	}

	spellings := make([]spelling, sized(500, 20_000))
	answers := make([]response, len(spellings))
	for i := range spellings {
		spellings[i] = g.spelling()
	}
	inParallel(len(spellings), 16, func(i int) { answers[i] = send(spellings[i], "Audit-Id", strconv.Itoa(i)) })

	type trial struct {
		spelling
		act
	}
	var trials []trial
	ruleOf, rules, verbs := map[act]string{}, "rules:\n", map[string]int{}
	recorded, err := os.ReadFile(auditLog)
	check(t, err)
	for line := range bytes.Lines(recorded) {
		var event auditEvent
		check(t, json.Unmarshal(line, &event))
		i, err := strconv.Atoi(event.AuditID)
		check(t, err)
		for n, a := range event.acts(answers[i]) {
			if ruleOf[a] == "" {
				ruleOf[a] = unique("act")
				rules += fmt.Sprintf("- {name: %s, deny: {}, match: {users: [%s], userAgents: [%[1]s], %[3]s}}\n", ruleOf[a], speller, a)
			}
			trials = append(trials, trial{spellings[i], a})
			verbs[event.Verb+strings.Repeat(" and more", n)]++
		}
	}
	t.Logf("%d spellings gave %d acts of %d kinds: %v", len(spellings), len(trials), len(ruleOf), verbs)
	for _, needed := range []string{"get", "list", "watch and more", "create", "update and more", "patch and more", "delete", "deletecollection"} {
		if verbs[needed] == 0 {
			t.Errorf("no spelling was a %s", needed)
		}
	}

	newCLI(s).apply(t, rules)
	inParallel(len(trials), 16, func(i int) {
		got := send(trials[i].spelling, "User-Agent", ruleOf[trials[i].act])
		if got.code != http.StatusForbidden || got.header.Get("Audit-Id") != "" {
			t.Errorf("%v\ngets past a deny of {%s}: %s", trials[i].spelling, trials[i].act, got)
		}
	})
}
