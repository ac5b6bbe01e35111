package envoyrls

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/blocks"
	"seawall.dev/seawall/proxy/internal/stage/rules"
)

const limits = `apiVersion: seawall.dev/v1alpha1
kind: Policy
rules:
  - {name: each, limit: {per: client, requests: 2, every: 20s, spenders: {users: [collector]}}}
  - {name: all, limit: {per: rule, requests: 3, every: 30s, spenders: {users: [collector]}}}
`

func newService(t *testing.T) *Service {
	t.Helper()
	p, err := policy.Decode([]byte(limits))
	if err != nil {
		t.Fatal(err)
	}
	set, err := rules.NewSet(p, 1, nil)
	if err != nil {
		t.Fatal(err)
	}
	stopped := time.Now()
	now := func() time.Time { return stopped }
	s := &Service{Gate: func() exchange.Gate { return exchange.Gate{} },
		Rules:  rules.New(rules.Config{Current: func() *rules.Set { return set }, MaxClients: 1 << 10, Now: now}, prometheus.NewRegistry()),
		Blocks: blocks.New(nil, now, prometheus.NewRegistry()),
	}
	if err := s.Blocks.Set(&store.State{Policy: p}); err != nil {
		t.Fatal(err)
	}
	return s
}

// asking takes descriptors such as "rule=each,node=a".
func asking(descriptors ...string) *ratelimitv3.RateLimitRequest {
	r := &ratelimitv3.RateLimitRequest{Domain: domain}
	for _, text := range descriptors {
		descriptor := new(descriptorv3.RateLimitDescriptor)
		for entry := range strings.SplitSeq(text, ",") {
			key, value, _ := strings.Cut(entry, "=")
			descriptor.Entries = append(descriptor.Entries, &descriptorv3.RateLimitDescriptor_Entry{Key: key, Value: value})
		}
		r.Descriptors = append(r.Descriptors, descriptor)
	}
	return r
}

func (s *Service) ask(name string, r *ratelimitv3.RateLimitRequest) (*ratelimitv3.RateLimitResponse, error) {
	return s.spend(r, exchange.Sender{Caller: exchange.Named(name), Level: exchange.People, Source: netip.MustParseAddr("192.0.2.1")}, false)
}

func TestACallPaysForAllItsDescriptorsOrForNone(t *testing.T) {
	s := newService(t)
	for i, step := range []struct {
		node, want string
	}{{"a", "OK 1 2"}, {"a", "OK 0 1"}, {"a", "OVER_LIMIT 0 1 11"}, {"b", "OK 1 0"}, {"b", "OVER_LIMIT 1 0 11"}} {
		response, err := s.ask("collector", asking("rule=each,node="+step.node, "rule=all"))
		got := response.GetOverallCode().String()
		for _, answer := range response.GetStatuses() {
			got += fmt.Sprint(" ", answer.GetLimitRemaining())
		}
		for _, header := range response.GetResponseHeadersToAdd() {
			got += " " + header.GetValue()
		}
		if err != nil || got != step.want {
			t.Errorf("step %d: got %q, %v; want %q", i, got, err, step.want)
		}
	}
}

func TestObservingRefusesOnlyWhoIsBlocked(t *testing.T) {
	s := newService(t)
	s.Gate = func() exchange.Gate { return exchange.Gate{Observing: true} }
	for range 10 {
		if response, err := s.ask("collector", asking("rule=all")); response.GetOverallCode() != ratelimitv3.RateLimitResponse_OK {
			t.Fatalf("got %v, %v", response, err)
		}
	}
	block := store.Block{Target: store.Target{Kind: store.User, Name: "collector"}, Expires: time.Now().Add(time.Hour)}
	if err := s.Blocks.Set(&store.State{Policy: new(policy.Policy), Blocks: []store.Block{block}}); err != nil {
		t.Fatal(err)
	}
	if response, err := s.ask("collector", asking("rule=each")); response.GetOverallCode() != ratelimitv3.RateLimitResponse_OVER_LIMIT {
		t.Errorf("blocked, it got %v, %v", response, err)
	}
}

func TestABadCallIsRefusedAndSpendsNothing(t *testing.T) {
	s, elsewhere, givingBack := newService(t), asking("rule=all"), asking("rule=all")
	elsewhere.Domain, givingBack.Descriptors[0].IsNegativeHits = "other", true
	for name, tt := range map[string]struct {
		user    string
		request *ratelimitv3.RateLimitRequest
		want    codes.Code
	}{
		"another domain":   {"collector", elsewhere, codes.InvalidArgument},
		"no descriptor":    {"collector", asking(), codes.InvalidArgument},
		"no rule":          {"collector", asking("rule=all", "node=a"), codes.InvalidArgument},
		"negative hits":    {"collector", givingBack, codes.InvalidArgument},
		"more than exists": {"collector", asking("rule=all", "rule=all", "rule=all", "rule=all"), codes.InvalidArgument},
		"an unknown rule":  {"collector", asking("rule=all", "rule=other"), codes.PermissionDenied},
		"not a spender":    {"stranger", asking("rule=all"), codes.PermissionDenied},
	} {
		if _, err := s.ask(tt.user, tt.request); status.Code(err) != tt.want {
			t.Errorf("%s: got %v, want %v", name, err, tt.want)
		}
	}
	if response, _ := s.ask("collector", asking("rule=all")); response.GetStatuses()[0].GetLimitRemaining() != 2 {
		t.Errorf("afterwards: %v", response)
	}
}
