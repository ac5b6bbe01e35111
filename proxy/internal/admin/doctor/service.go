package doctor

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	serviceName     = "kubernetes"
	sliceSelector   = discoveryv1.LabelServiceName + "=" + serviceName
	maxEndpoints    = 64
	endpointTimeout = 3 * time.Second
)

// readAsAnyone tries the users too, since seawall's own RBAC leaves the Service out.
func readAsAnyone[T any](e *environment, read func(*rest.Config) (*T, error)) (*T, error) {
	if len(e.ready) == 0 {
		return nil, errNoUpstream
	}
	object, ownErr := read(e.Upstreams.OwnAt(e.ready[0]))
	if ownErr == nil {
		return object, nil
	}
	for _, who := range e.users {
		if who.source == ownSource {
			continue
		}
		if object, err := read(e.direct(e.ready[0], who)); err == nil {
			return object, nil
		}
	}
	return nil, ownErr
}

func unreadable(f Finding, what string, err error, byHand string) Finding {
	if apierrors.IsForbidden(err) {
		return f.skip("seawall may not read %s, and does not need to", what).remedy("Add a --user-kubeconfig that may, or " + byHand)
	}
	return f.skip("cannot read %s: %v", what, err)
}

func (e *environment) serviceAddress(ctx context.Context) []Finding {
	f := checkNames.of("Service address")
	if e.Serving == nil {
		return []Finding{f.skip("--tls-cert-file did not load")}
	}
	service, err := readAsAnyone(e, func(config *rest.Config) (*corev1.Service, error) {
		return coreclient.NewForConfigOrDie(config).Services(metav1.NamespaceDefault).Get(ctx, serviceName, metav1.GetOptions{})
	})
	if err != nil {
		return []Finding{unreadable(f, "the Service default/kubernetes", err,
			"check that --tls-cert-file has the address shown by: kubectl get service kubernetes -n default")}
	}
	if lacking := e.uncovered([]string{service.Spec.ClusterIP}); lacking != "" {
		return []Finding{f.warn("it lacks %s, which pods dial", lacking).remedy("Reissue --tls-cert-file with this address before pods are routed through seawall.")}
	}
	return []Finding{f.ok("it has %s", service.Spec.ClusterIP)}
}

// serviceRoute asks each endpoint what it is. Addresses alone cannot tell another
// replica, or a balancer before it, from an apiserver.
func (e *environment) serviceRoute(ctx context.Context) []Finding {
	f := checkServiceRoute.of("")
	list, err := readAsAnyone(e, func(config *rest.Config) (*discoveryv1.EndpointSliceList, error) {
		return discoveryclient.NewForConfigOrDie(config).EndpointSlices(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: sliceSelector})
	})
	if err != nil {
		return []Finding{unreadable(f, "the EndpointSlices of default/kubernetes", err,
			"check that only seawalls are listed by: kubectl get endpointslices -n default -l "+sliceSelector)}
	}
	const publish = "On each control-plane node, bind the apiserver to loopback with deploy/kubeadm/patches, and have seawall listen where it did. " +
		"Or apply deploy/kubeadm/endpointslice.yaml, run the apiservers with --endpoint-reconciler-type=none, and delete the EndpointSlice default/kubernetes."
	endpoints := readyEndpoints(list.Items)
	switch {
	case len(endpoints) == 0:
		return []Finding{f.warn("the Service default/kubernetes has no ready endpoint, so pods reach neither seawall nor an apiserver").remedy(publish)}
	case len(endpoints) > maxEndpoints:
		return []Finding{f.skip("the Service default/kubernetes has %d endpoints, and at most %d are tried", len(endpoints), maxEndpoints)}
	}
	return inParallel(endpoints, func(address string) Finding {
		switch seawall, err := isSeawall(ctx, address); {
		case err != nil:
			return checkServiceRoute.of(address).skip("cannot tell whether this endpoint is a seawall: %v", err).remedy("Run doctor where the endpoint can be reached.")
		case seawall:
			return checkServiceRoute.of(address).ok("this endpoint of default/kubernetes is a seawall")
		default:
			return checkServiceRoute.of(address).warn("this endpoint of default/kubernetes is not a seawall, so pods bypass it").remedy(publish)
		}
	})
}

// readyEndpoints returns those that kube-proxy would use.
func readyEndpoints(all []discoveryv1.EndpointSlice) (addresses []string) {
	for _, slice := range all {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; ready != nil && !*ready || len(endpoint.Addresses) == 0 || slice.AddressType == discoveryv1.AddressTypeFQDN {
				continue
			}
			for _, port := range slice.Ports {
				if port.Port != nil && port.Name != nil && *port.Name == "https" {
					addresses = append(addresses, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*port.Port))))
				}
			}
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// isSeawall sends no credential, so it need not trust whoever answers.
func isSeawall(ctx context.Context, address string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, endpointTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/livez", nil)
	if err != nil {
		return false, err
	}
	r.Header.Set(exchange.HopHeader, "1")
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(r)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusLoopDetected, nil
}
