package inspect

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/stage/mirror"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

// Copies is what is read of the mirror's.
type Copies interface {
	Statuses() []copies.Status
	Memory() (reserved, share int64)
}

// ownMirror returns one mirror, or none without copies.
func (i *Inspector) ownMirror() []*policyv1.Mirror {
	statuses := i.Copies.Statuses()
	if len(statuses) == 0 {
		return nil
	}
	reserved, share := i.Copies.Memory()
	own := &policyv1.Mirror{Replica: exchange.Text(i.Replica), ReservedBytes: uint64(reserved), LimitBytes: uint64(share)}
	for _, status := range statuses {
		own.Copies = append(own.Copies, copyMessage(status))
	}
	return []*policyv1.Mirror{own}
}

func copyMessage(s copies.Status) *policyv1.MirrorCopy {
	message := &policyv1.MirrorCopy{
		Resource: exchange.Text(s.Resource.GroupResource().String()), Version: exchange.Text(s.Resource.Version), State: string(s.State),
		Problem: exchange.Text(exchange.Clip(s.Problem)), Objects: uint64(s.Objects), Bytes: uint64(s.Bytes), Watches: uint32(s.Watches),
	}
	if s.Resource.Version != "" {
		message.Encoding = s.Encoding.String()
	}
	if s.State == copies.Open {
		message.Lag = durationpb.New(s.Lag)
	}
	return message
}

func resultMessages(uses map[exchange.Reason]usage.MirrorUse) (results []*policyv1.MirrorResult) {
	for result, use := range uses {
		results = append(results, &policyv1.MirrorResult{Result: string(result), RequestsPerSecond: use.Requests, Watches: uint32(use.Watches)})
	}
	return results
}

func addResults(sum *policyv1.Usage, results []*policyv1.MirrorResult) {
	for _, more := range results {
		i := slices.IndexFunc(sum.MirrorResults, func(r *policyv1.MirrorResult) bool { return r.Result == more.Result })
		if i < 0 {
			i, sum.MirrorResults = len(sum.MirrorResults), append(sum.MirrorResults, &policyv1.MirrorResult{Result: more.Result})
		}
		sum.MirrorResults[i].RequestsPerSecond += more.RequestsPerSecond
		sum.MirrorResults[i].Watches += more.Watches
	}
}

// presentResults orders them and adds their words, which replicas need not send each other.
func presentResults(row *policyv1.Usage) {
	slices.SortFunc(row.MirrorResults, func(a, b *policyv1.MirrorResult) int {
		return cmp.Or(cmp.Compare(b.Watches, a.Watches), cmp.Compare(b.RequestsPerSecond, a.RequestsPerSecond), cmp.Compare(a.Result, b.Result))
	})
	for _, r := range row.MirrorResults {
		r.Meaning = mirror.Meaning(exchange.Reason(r.Result))
	}
}

// explainMirror takes an explained request that was not refused.
func (i *Inspector) explainMirror(x *policyv1.ExplainResponse, req *exchange.Request, byWorkload bool) {
	x.MirrorResult, x.MirrorReason = string(req.Mirror), req.Explanation.MirrorReason
	// A copy's size is that of the whole resource, which leave to read a part does not reveal.
	if req.Mirror == "" || req.Explanation.HideCost || byWorkload && !readsAll(req) {
		return
	}
	key, understood := i.CopyKey(req)
	statuses := i.Copies.Statuses()
	at := slices.IndexFunc(statuses, func(s copies.Status) bool { return s.Key == key })
	if !understood || at < 0 {
		return
	}
	if x.MirrorCopy = copyMessage(statuses[at]); byWorkload {
		x.MirrorCopy.Problem = "" // it may name apiservers, and seawall's own user
	}
}

func readsAll(req *exchange.Request) bool {
	query := req.URL.Query()
	return req.Info.Namespace == "" && req.Info.Name == "" && !query.Has("fieldSelector") && !query.Has("labelSelector")
}
