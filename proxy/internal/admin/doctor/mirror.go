package doctor

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/mirror/audit"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/follow"
)

// reviewsAtOnce gets through a thousand resources in time, and is no load to speak of.
const reviewsAtOnce = 8

// A Mirror is what the mirror's flags amount to.
type Mirror struct {
	Choice   copies.Choice
	AuditLog string
	// Share is the memory for copies, and Limited says that it follows from a memory limit.
	Share   int64
	Limited bool
}

// A candidate is a resource that --mirror lists, or that auto might copy.
type candidate struct {
	resource schema.GroupVersionResource
	listed   bool
	// served is false unless the apiserver itself lists and watches it.
	served bool
	// What seawall's user may not do with it, and with its CustomResourceDefinition.
	lacking, lackingDefinition []string
	size                       catalog.Size
}

func (c candidate) String() string { return c.resource.GroupResource().String() }

func (c candidate) copyable() bool {
	return c.served && c.lacking == nil && c.lackingDefinition == nil
}

// A reviewer returns the verbs of those permissions that seawall's user lacks.
type reviewer func(context.Context, ...permission) (lacking []string, _ error)

func (e *environment) mirror(ctx context.Context) []Finding {
	if e.Mirror.Choice.Off() {
		return nil
	}
	skip := func(format string, args ...any) []Finding {
		return []Finding{checkMirrorAccess.of("").skip(format, args...), checkMirrorMemory.of("").skip(format, args...)}
	}
	if len(e.ready) == 0 {
		return skip("%v", errNoUpstream)
	}
	own, apis := e.Upstreams.OwnAt(e.ready[0]), new(catalog.Catalog)
	if err := apis.ReadAPIs(ctx, own); err != nil {
		return skip("cannot read which APIs the cluster serves: %v", err)
	}
	sizesErr := apis.ReadSizes(ctx, own)
	all, lacks := candidatesIn(apis, e.Mirror.Choice), reviewerAt(authorizationclient.NewForConfigOrDie(own).SelfSubjectAccessReviews())
	if err := lacks.review(ctx, all); err != nil {
		return skip("cannot ask what seawall may copy: %v", err)
	}
	findings := append(e.Mirror.access(all), lacks.secrets(ctx))
	if sizesErr != nil {
		return append(findings, checkMirrorMemory.of("").skip("cannot read the apiserver's metrics: %v", sizesErr))
	}
	return append(findings, e.Mirror.memory(all)...)
}

// candidatesIn returns the listed resources, and with auto every other that it could open.
func candidatesIn(apis *catalog.Catalog, choice copies.Choice) (all []candidate) {
	for _, resource := range choice.Listed {
		all = append(all, candidate{resource: resource.WithVersion(""), listed: true})
	}
	for _, list := range apis.Discovered() {
		api, _ := schema.ParseGroupVersion(list.GroupVersion) // a bad one is not local
		for _, r := range list.APIResources {
			name := api.WithResource(r.Name).GroupResource()
			if !apis.Local(api) || copies.Barred(name) || !slices.Contains(r.Verbs, "list") || !slices.Contains(r.Verbs, "watch") {
				continue
			}
			found := candidate{resource: api.WithResource(r.Name), listed: choice.Lists(name), served: true, size: apis.Size(name)}
			switch i := slices.IndexFunc(all, func(c candidate) bool { return c.resource.GroupResource() == name }); {
			case i >= 0 && !all[i].served: // the preferred version comes first
				all[i] = found
			case i < 0 && choice.Auto && !found.size.Uncached:
				all = append(all, found)
			}
		}
	}
	return all
}

func reviewerAt(reviews authorizationclient.SelfSubjectAccessReviewInterface) reviewer {
	return func(ctx context.Context, permissions ...permission) (lacking []string, _ error) {
		for _, p := range permissions {
			review, err := reviews.Create(ctx, p.review(), metav1.CreateOptions{})
			if err != nil {
				return nil, err
			}
			if !review.Status.Allowed {
				lacking = append(lacking, p.verb)
			}
		}
		return lacking, nil
	}
}

func permissionsOn(resource schema.GroupVersionResource, name string, verbs ...string) (all []permission) {
	for _, verb := range verbs {
		all = append(all, permission{verb: verb, group: resource.Group, resource: resource.Resource, name: name})
	}
	return all
}

// review fills in what is lacking for each candidate.
func (lacks reviewer) review(ctx context.Context, all []candidate) error {
	asking, ctx := errgroup.WithContext(ctx)
	asking.SetLimit(reviewsAtOnce)
	for i := range all {
		asking.Go(func() error { return lacks.reviewOne(ctx, &all[i]) })
	}
	return asking.Wait()
}

func (lacks reviewer) reviewOne(ctx context.Context, c *candidate) (err error) {
	if !c.served {
		return nil
	}
	c.lacking, err = lacks(ctx, permissionsOn(c.resource, "", "list", "watch")...)
	if err == nil && c.lacking == nil && !follow.BuiltIn(c.resource.GroupVersion()) {
		c.lackingDefinition, err = lacks(ctx, permissionsOn(follow.Definitions, c.String(), "list", "watch")...)
	}
	return err
}

func (lacks reviewer) secrets(ctx context.Context) Finding {
	f := checkMirrorAccess.of("secrets")
	switch lacking, err := lacks(ctx, permissionsOn(schema.GroupVersionResource{Resource: "secrets"}, "", "list", "watch")...); {
	case err != nil:
		return f.skip("cannot ask whether seawall may read them: %v", err)
	case len(lacking) < 2:
		return f.warn("the user of --kubeconfig may read all Secrets, which are never mirrored").
			remedy("Grant it resources by name, as deploy/rbac-mirror.yaml does, and leave out secrets.")
	}
	return f.ok("the user of --kubeconfig may not list them")
}

const (
	grantRemedy      = "Apply deploy/rbac-mirror.yaml, with the resources to copy in its rules and the user of --kubeconfig as its subject."
	definitionRemedy = "Grant it list and watch on customresourcedefinitions, as deploy/rbac-mirror.yaml does."
)

func (m Mirror) access(all []candidate) (findings []Finding) {
	var granted, undefined []string
	for _, c := range all {
		switch {
		case c.listed:
			findings = append(findings, c.access())
		case c.lacking != nil || c.grantedAnyway():
		case c.lackingDefinition != nil:
			undefined = append(undefined, c.String())
		default:
			granted = append(granted, c.String())
		}
	}
	if !m.Choice.Auto {
		return findings
	}
	f := checkMirrorAccess.of("auto")
	slices.Sort(granted)
	if undefined != nil {
		findings = append(findings, f.warn("the user of --kubeconfig may not follow the definitions of %s, so they are forwarded", strings.Join(undefined, ", ")).remedy(definitionRemedy))
	}
	if granted == nil {
		return append(findings, f.warn("the user of --kubeconfig is granted nothing for auto to copy, so storms are only paced").remedy(grantRemedy))
	}
	return append(findings, f.ok("seawall may copy %s", strings.Join(granted, ", ")))
}

// grantedAnyway reports whether seawall reads it for a purpose of its own, so that the grant
// says nothing of the operator's wishes.
func (c candidate) grantedAnyway() bool {
	return c.resource.GroupResource() == follow.Definitions.GroupResource() || slices.Contains(needed(), permissionsOn(c.resource, "", "list")[0])
}

func (c candidate) access() Finding {
	f := checkMirrorAccess.of(c.String())
	switch {
	case !c.served:
		return f.fail("the apiserver itself serves no such resource that can be listed and watched").
			remedy("Name it as kubectl api-resources -o name does. Aggregated APIs cannot be mirrored.")
	case c.lacking != nil:
		return f.fail("the user of --kubeconfig may not %s it", strings.Join(c.lacking, " or ")).remedy(grantRemedy)
	case c.lackingDefinition != nil:
		return f.fail("the user of --kubeconfig may not %s its CustomResourceDefinition", strings.Join(c.lackingDefinition, " or ")).remedy(definitionRemedy)
	case c.size.Uncached:
		return f.warn("the apiserver has no watch cache for it, so a copy can seldom be proved current").remedy("Take it out of --mirror.")
	}
	return f.ok("seawall may copy it")
}

// audit leaves the file alone, since opening it would create it.
func (m Mirror) audit() []Finding {
	f := checkMirrorAudit.of("")
	switch {
	case m.Choice.Off():
		return nil
	case m.AuditLog == audit.Off:
		return []Finding{f.ok("mirrored reads leave the apiserver's audit log, and --mirror-audit-log=off has them recorded nowhere")}
	case m.AuditLog == audit.Stdout:
		return []Finding{f.ok("mirrored reads leave the apiserver's audit log, and go to seawall's standard output")}
	}
	return []Finding{f.ok("mirrored reads leave the apiserver's audit log, and go to %s, which doctor does not open", m.AuditLog)}
}
