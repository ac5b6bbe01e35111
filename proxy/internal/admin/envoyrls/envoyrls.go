// Package envoyrls serves Envoy's rate limit service v3 from the policy's limits.
package envoyrls

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/service"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/policyinput"
	"seawall.dev/seawall/proxy/internal/stage/blocks"
	"seawall.dev/seawall/proxy/internal/stage/identity"
	"seawall.dev/seawall/proxy/internal/stage/rules"
)

const (
	domain         = "seawall"
	ruleKey        = "rule"
	maxDescriptors = 16
)

// A Service implements the rate limit service.
type Service struct {
	ratelimitv3.UnimplementedRateLimitServiceServer
	Rules  *rules.Enforcer
	Blocks *blocks.Enforcer
	Levels *identity.Levels
	Gate   func() exchange.Gate
}

// ShouldRateLimit spends for all the descriptors, or for none.
func (s *Service) ShouldRateLimit(ctx context.Context, r *ratelimitv3.RateLimitRequest) (*ratelimitv3.RateLimitResponse, error) {
	who, source, administrator := service.CallerOf(ctx)
	sender := exchange.Sender{
		Caller:    &exchange.Caller{By: exchange.Token, User: user.DefaultInfo{Name: who.GetName(), Groups: who.GetGroups(), Extra: who.GetExtra()}},
		UserAgent: strings.Join(metadata.ValueFromIncomingContext(ctx, "user-agent"), " "), Source: source,
	}
	sender.Level, _ = s.Levels.OfCaller(sender.Caller)
	return s.spend(r, sender, administrator)
}

func (s *Service) spend(r *ratelimitv3.RateLimitRequest, sender exchange.Sender, administrator bool) (*ratelimitv3.RateLimitResponse, error) {
	if n := len(r.GetDescriptors()); r.GetDomain() != domain || n == 0 || n > maxDescriptors {
		return nil, status.Errorf(codes.InvalidArgument, "the domain must be %q, with 1 to %d descriptors", domain, maxDescriptors)
	}
	var spender *policy.Request
	if !administrator {
		spender = new(policyinput.OfSender(sender))
	}
	var orders []rules.Order
	for _, descriptor := range r.GetDescriptors() {
		order, err := orderOf(descriptor, sender.Caller.Client(sender.Source), r.GetHitsAddend())
		if err != nil {
			return nil, status.Error(codes.InvalidArgument, err.Error())
		}
		orders = append(orders, order)
	}
	// An error would not do, since Envoy lets a request pass on one.
	if refusal := s.Blocks.Of(sender); refusal != nil && !administrator {
		return responseOf(slices.Repeat([]rules.Receipt{{Wait: refusal.RetryAfter}}, len(orders))), nil
	}
	receipts, err := s.Rules.Spend(spender, orders, s.Gate())
	switch {
	case errors.Is(err, rules.ErrNotSpender):
		return nil, status.Error(codes.PermissionDenied, err.Error())
	case err != nil:
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return responseOf(receipts), nil
}

// orderOf lets further entries name a client, but only within the caller's own
// workload, so that nobody spends another's budget.
func orderOf(descriptor *descriptorv3.RateLimitDescriptor, client exchange.Client, hits uint32) (rules.Order, error) {
	entries := descriptor.GetEntries()
	if len(entries) == 0 || entries[0].GetKey() != ruleKey {
		return rules.Order{}, errors.New(`a descriptor's first entry must have the key "rule", and a limit's name as its value`)
	}
	if descriptor.GetLimit() != nil || descriptor.GetIsNegativeHits() {
		return rules.Order{}, errors.New("a descriptor may not override its limit or give hits back")
	}
	if len(entries) > 1 {
		client = exchange.Client{Workload: client.Workload, Name: rules.NamedPrefix + nameOf(entries[1:])}
	}
	order := rules.Order{Rule: entries[0].GetValue(), Client: client, Amount: uint64(cmp.Or(hits, 1))}
	if own := descriptor.GetHitsAddend(); own != nil {
		order.Amount = own.GetValue()
	}
	return order, nil
}

// nameOf is a digest, since clipping would give long names one budget.
func nameOf(entries []*descriptorv3.RateLimitDescriptor_Entry) string {
	digest := sha256.New()
	for _, entry := range entries {
		fmt.Fprintf(digest, "%q=%q", entry.GetKey(), entry.GetValue())
	}
	return fmt.Sprintf("descriptor:%x", digest.Sum(nil)[:16])
}

func responseOf(receipts []rules.Receipt) *ratelimitv3.RateLimitResponse {
	response := &ratelimitv3.RateLimitResponse{OverallCode: ratelimitv3.RateLimitResponse_OK}
	var longest time.Duration
	for _, receipt := range receipts {
		answer := &ratelimitv3.RateLimitResponse_DescriptorStatus{Code: ratelimitv3.RateLimitResponse_OK, LimitRemaining: receipt.Left}
		if receipt.Wait > 0 {
			answer.Code, answer.DurationUntilReset = ratelimitv3.RateLimitResponse_OVER_LIMIT, durationpb.New(receipt.Wait)
			longest = max(longest, receipt.Wait)
		}
		response.Statuses = append(response.Statuses, answer)
	}
	if longest > 0 {
		response.OverallCode = ratelimitv3.RateLimitResponse_OVER_LIMIT
		response.ResponseHeadersToAdd = []*corev3.HeaderValue{{Key: "retry-after", Value: strconv.Itoa(int(math.Ceil(longest.Seconds())))}}
	}
	return response
}
