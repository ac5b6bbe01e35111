package scenario

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/bench/seed"
)

// A verdict is what a kubelet concludes from its reviews.
type verdict string

const (
	rejected verdict = "rejected"
	denied   verdict = "denied"
	allowed  verdict = "allowed"
)

// A visitor is someone who asks kubelets for a subresource of their node.
type visitor struct {
	name, token, subresource string
	// intended is what the seeded cluster should make of the visitor at each
	// node. It guards against a mix that tests less than it claims.
	intended func(node int) verdict
}

// grantedEvery is the spacing of the nodes that the per-node grant names.
const grantedEvery = 3

// seedVisitors returns the visitors that a cache could confuse with each other.
func (l *lab) seedVisitors(ctx context.Context) ([]visitor, error) {
	var someNodes []string
	for i := 0; i < len(l.cluster.Nodes); i += grantedEvery {
		someNodes = append(someNodes, l.cluster.Nodes[i])
	}
	scrapers, scrapersErr := l.seedScraper(ctx, "scraper", 2, nil)
	perNode, perNodeErr := l.seedScraper(ctx, "per-node", 1, someNodes)
	emptyName, emptyNameErr := l.seedScraper(ctx, "empty-name", 1, []string{""})
	stranger, strangerErr := l.cluster.Workload(ctx, seed.Workload{Namespace: monitoringNamespace, Name: "stranger", Pods: 1})
	elsewhere, elsewhereErr := l.cp.Client.CoreV1().ServiceAccounts(monitoringNamespace).CreateToken(ctx, "scraper",
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{"elsewhere"}}},
		metav1.CreateOptions{})
	if err := errors.Join(scrapersErr, perNodeErr, emptyNameErr, strangerErr, elsewhereErr); err != nil {
		return nil, err
	}

	always := func(v verdict) func(int) verdict { return func(int) verdict { return v } }
	onSomeNodes := func(node int) verdict {
		if node%grantedEvery == 0 {
			return allowed
		}
		return denied
	}
	return []visitor{
		{"Scraper", scrapers[0].Token, "metrics", always(allowed)},
		{"Scraper's second pod", scrapers[1].Token, "metrics", always(allowed)},
		{"Scraper asking for nodes/proxy", scrapers[0].Token, "proxy", always(denied)},
		{"Granted every third node by name", perNode[0].Token, "metrics", onSomeNodes},
		{"Granted only the empty name", emptyName[0].Token, "metrics", always(denied)},
		{"Granted nothing", stranger[0].Token, "metrics", always(denied)},
		{"Scraper's claims, forged signature", withSignatureOf(scrapers[0].Token, stranger[0].Token), "metrics", always(rejected)},
		{"Scraper's token for another audience", elsewhere.Status.Token, "metrics", always(rejected)},
		{"Made-up token", rand.Text(), "metrics", always(rejected)},
	}, nil
}

// withSignatureOf joins one JWT's header and claims to another's signature.
func withSignatureOf(claimed, signed string) string {
	return claimed[:strings.LastIndex(claimed, ".")] + signed[strings.LastIndex(signed, "."):]
}
