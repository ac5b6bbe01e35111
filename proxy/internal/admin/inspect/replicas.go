package inspect

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/replica"
)

// sharedRows is how many of its rows a replica tells the others.
const sharedRows = 100

// SharedTop returns this replica's usage, storms and copies, for its report.
func (i *Inspector) SharedTop() []byte {
	top := i.ownTop(sharedRows)
	top.Upstreams = nil
	encoded, _ := proto.Marshal(top) // its text is valid
	return encoded
}

// Top implements service.Proxy.
func (i *Inspector) Top(limit int) *policyv1.TopResponse {
	top := i.fleetTop(limit)
	presentResults(top.Total)
	for _, row := range top.Usage {
		presentResults(row)
	}
	return top
}

func (i *Inspector) fleetTop(limit int) *policyv1.TopResponse {
	if i.Member == nil {
		return i.ownTop(limit)
	}
	top := i.ownTop(max(limit, sharedRows))
	for _, report := range i.Member.View().Heard {
		if other := new(policyv1.TopResponse); proto.Unmarshal(report.Top, other) == nil {
			merge(top, other)
		}
	}
	slices.SortStableFunc(top.Usage, func(a, b *policyv1.Usage) int { return cmp.Compare(b.Cost, a.Cost) })
	slices.SortStableFunc(top.Storms, func(a, b *policyv1.Storm) int { return cmp.Compare(b.Cost, a.Cost) })
	top.Usage, top.Storms = top.Usage[:min(len(top.Usage), limit)], top.Storms[:min(len(top.Storms), limit)]
	return top
}

func merge(top, other *policyv1.TopResponse) {
	add(top.Total, other.GetTotal())
	top.Mirrors = append(top.Mirrors, other.Mirrors...)
	for _, growth := range other.EtcdGrowths {
		if !slices.ContainsFunc(top.EtcdGrowths, func(g *policyv1.EtcdGrowth) bool {
			return g.Workload == growth.Workload && g.Resource == growth.Resource
		}) {
			top.EtcdGrowths = append(top.EtcdGrowths, growth)
		}
	}
	for _, row := range other.Usage {
		if i := slices.IndexFunc(top.Usage, func(u *policyv1.Usage) bool { return u.Workload == row.Workload && u.Shape == row.Shape }); i >= 0 {
			add(top.Usage[i], row)
		} else {
			top.Usage = append(top.Usage, row)
		}
	}
	for _, storm := range other.Storms {
		if i := slices.IndexFunc(top.Storms, func(s *policyv1.Storm) bool { return s.Workload == storm.Workload && s.Shape == storm.Shape }); i >= 0 {
			top.Storms[i].Cost += storm.Cost // its clients are already those of all replicas
			top.Storms[i].Owner = cmp.Or(top.Storms[i].Owner, storm.Owner)
		} else {
			top.Storms = append(top.Storms, storm)
		}
	}
}

func add(sum, row *policyv1.Usage) {
	sum.Clients += row.GetClients()
	sum.Watches += row.GetWatches()
	sum.Cost += row.GetCost()
	sum.RequestsPerSecond += row.GetRequestsPerSecond()
	sum.RefusalsPerSecond += row.GetRefusalsPerSecond()
	sum.WouldDelayPerSecond += row.GetWouldDelayPerSecond()
	sum.WouldRefusePerSecond += row.GetWouldRefusePerSecond()
	sum.BytesPerSecond += row.GetBytesPerSecond()
	sum.WrittenBytesPerSecond += row.GetWrittenBytesPerSecond()
	sum.UpstreamErrorsPerSecond += row.GetUpstreamErrorsPerSecond()
	sum.Storm = sum.Storm || row.GetStorm()
	addResults(sum, row.GetMirrorResults())
}

// Replicas implements service.Proxy.
func (i *Inspector) Replicas() *policyv1.Fleet {
	if i.Member == nil {
		return nil
	}
	message, heard := &policyv1.Fleet{Shared: i.Member.Connected(), Direct: i.Member.Direct()}, i.Member.View().Heard
	for _, peer := range i.Member.Peers() {
		message.Peers = append(message.Peers, &policyv1.Peer{
			Name: peer.Name, Address: peer.Address,
			Heard: slices.ContainsFunc(heard, func(r replica.Report) bool { return r.Name == peer.Name }),
		})
	}
	return message
}
