package report

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	// MostNodes is far past Kubernetes' largest supported size.
	MostNodes = 100_000
	// lightCost is the part of a request's cost that no size changes.
	lightCost = 0.0005
	// A log has no sizes, and small LISTs hide in its noise. So a cluster-wide LIST is taken to
	// return at least an object of 4 KB for each node, and one of all pods so many.
	leastPodsPerNode, objectCost = 10, 40e-6
	// A client that has repeated a load twice polls, unless it stopped within half a minute, as an informer's retries do.
	leastRepeats, leastPolling = 2, 30
	// leastDaemons are too many pods for a lone Job's retries.
	leastDaemons = 3
	// mostGrowths bounds those that are kept, and notableCores is from where one is put into words.
	mostGrowths, notableCores = 100, 0.1
)

// A Sizing says which cluster to project to.
type Sizing struct {
	// Nodes is the present size, or zero to take it from the data. AtNodes is zero for no projection.
	Nodes, AtNodes int
	// Cores are those of the apiservers together.
	Cores int
}

// A Projection says what the same clients would do in a larger cluster.
type Projection struct {
	Nodes   int `json:"nodes"`
	AtNodes int `json:"atNodes,omitempty"`
	// Growths has the costliest first. Without AtNodes, it has only per-node clients that repeat a cluster-wide LIST.
	Growths     []Growth `json:"workloads"`
	Assumptions []string `json:"assumptions"`

	// stormed says that there was a storm at the present size.
	stormed bool
}

// A Growth is how one workload's use of one shape follows the size of the cluster.
type Growth struct {
	Workload string `json:"workload"`
	Shape    string `json:"shape"`
	PerNode  bool   `json:"perNode"`
	// Grows is "with the square", "linearly" or "not at all".
	Grows string `json:"grows"`
	// Cores are the apiservers' at the present size, and CoresAt at AtNodes.
	Cores   float64 `json:"cores"`
	CoresAt float64 `json:"coresAt,omitempty"`
	// Storm says that it is one at AtNodes, and StormFrom from how many nodes on, if any.
	Storm     bool `json:"storm"`
	StormFrom int  `json:"stormFrom,omitempty"`
	// Words and Remedy are only for one that is worth a mention.
	Words  string `json:"words,omitempty"`
	Remedy string `json:"remedy,omitempty"`

	model costModel
}

// A costModel gives a row's cores at any size.
type costModel struct {
	nodes, clients     float64
	perNode, wholeSize bool
	// Of one client at the present size. Only variable follows the cluster, and is at least leastPerNode for each node.
	fixed, variable, leastPerNode float64
	// period is the seconds between a client's loads, or zero if it does not poll.
	period float64
	// stormCores is zero for what is never a storm.
	stormCores float64
}

func (m costModel) clientsAt(nodes float64) float64 {
	if m.perNode {
		return nodes
	}
	return m.clients
}

func (m costModel) perClientAt(nodes float64) float64 {
	if m.wholeSize {
		return m.fixed + max(m.variable*nodes/m.nodes, m.leastPerNode*nodes)
	}
	return m.fixed + m.variable
}

func (m costModel) coresAt(nodes float64) float64 { return m.clientsAt(nodes) * m.perClientAt(nodes) }

func (m costModel) stormsAt(nodes int) bool {
	return m.stormCores > 0 && m.clientsAt(float64(nodes)) >= manyClients && m.coresAt(float64(nodes)) >= m.stormCores
}

// clientsOf returns the most of any of each workload's rows, since not all ask everything all the time.
func clientsOf(h *policyv1.History) map[string]float64 {
	clients := map[string]float64{}
	for _, row := range h.GetTotals() {
		clients[row.GetWorkload()] = max(clients[row.GetWorkload()], float64(row.GetClients()))
	}
	return clients
}

// perNode goes by the row's own pods, since an agent and its operator may share a service account.
func perNode(row *policyv1.Totals, clients, nodes float64) bool {
	if row.GetDaemonSetPods() {
		return clients >= min(leastDaemons, nodes)
	}
	return row.GetWorkload() == user.NodesGroup || !row.GetDeploymentPods() && clients >= max(leastDaemons, 0.8*nodes) && clients <= 2*nodes
}

// nodesOf falls back on the largest DaemonSet, since many audit policies leave the kubelets out.
func nodesOf(h *policyv1.History, clients map[string]float64) (nodes int) {
	if counted := max(int(h.GetNodes()), int(clients[user.NodesGroup])); counted > 0 {
		return counted
	}
	for _, row := range h.GetTotals() {
		if row.GetDaemonSetPods() && row.GetClients() >= leastDaemons {
			nodes = max(nodes, int(row.GetClients()))
		}
	}
	return nodes
}

// Project adds a projection to the report, if there is anything to say.
func (r *Report) Project(s Sizing) error {
	clients := clientsOf(r.history)
	p := &Projection{Nodes: cmp.Or(s.Nodes, nodesOf(r.history, clients)), AtNodes: s.AtNodes, Growths: []Growth{}, stormed: len(r.Storms) > 0}
	switch {
	case s.AtNodes == 0 && p.Nodes == 0:
		return nil
	case s.AtNodes > 0 && !hasLoads(r.history):
		return errors.New("--at-nodes has nothing to go by, since no LIST and no watch was recorded")
	case p.Nodes == 0:
		return errors.New("--at-nodes needs the present size, and no node's request was recorded; give --nodes")
	}
	window := float64(max(s.Cores-max(s.Cores/4, 1), 1))
	for _, row := range r.history.GetTotals() {
		model := r.modelOf(row, clients[row.GetWorkload()], float64(p.Nodes), window)
		pollsAll := model.perNode && model.wholeSize && model.period > 0
		if model.fixed+model.variable > 0 && row.GetParts() != nil && (s.AtNodes > 0 || pollsAll) {
			p.Growths = append(p.Growths, p.growthOf(row, model, pollsAll))
		}
	}
	slices.SortStableFunc(p.Growths, func(a, b Growth) int { return cmp.Or(cmp.Compare(b.CoresAt, a.CoresAt), cmp.Compare(b.Cores, a.Cores)) })
	if p.Growths = p.Growths[:min(len(p.Growths), mostGrowths)]; s.AtNodes > 0 || len(p.Growths) > 0 {
		p.Assumptions, r.Projection = r.assumptions(s.Cores, window), p
	}
	return nil
}

// periodOf returns the seconds between a client's loads, or zero if it does not poll.
func (r *Report) periodOf(row *policyv1.Totals) float64 {
	clients, count, gaps := float64(max(row.GetClients(), 1)), float64(row.GetRepeats().GetCount()), row.GetRepeats().GetGaps()
	if count < leastRepeats*clients {
		return 0
	}
	period := gaps / count
	// Its last request is known to the second, and the next may have been under way at the end.
	stopped := (r.Until.Sub(timeOf(row.GetLast())) - time.Second).Seconds() > 2*period
	if stopped && gaps < leastPolling*clients {
		return 0
	}
	return period
}

func (r *Report) modelOf(row *policyv1.Totals, clients, nodes, window float64) costModel {
	parts, repeats := row.GetParts(), row.GetRepeats()
	m := costModel{
		nodes: nodes, clients: max(clients, 1), perNode: perNode(row, clients, nodes),
		wholeSize: parts.GetScope() == "cluster", stormCores: window / 2,
	}
	active := r.Until.Sub(r.From)
	if row.GetFirst() != nil {
		active = timeOf(row.GetLast()).Sub(timeOf(row.GetFirst()))
	}
	// One burst is not taken for a rate.
	clientSeconds := m.clients * max(active, min(r.Until.Sub(r.From), time.Minute), time.Second).Seconds()
	switch period := r.periodOf(row); {
	case parts.GetScope() == "":
		m.fixed = row.GetTally().GetCost() / clientSeconds
	case period > 0:
		m.period = period
		m.fixed = lightCost / m.period
		m.variable = max(repeats.GetCost()/repeats.GetGaps()-m.fixed, 0) + row.GetEventCost()/clientSeconds
		if r.history.GetReplayed() {
			m.leastPerNode = objectCost / m.period
			if parts.GetApiGroup() == "" && parts.GetResource() == "pods" && !parts.GetHasSelector() {
				m.leastPerNode *= leastPodsPerNode
			}
		}
	default: // a client that loads once costs only its events
		m.variable, m.stormCores = row.GetEventCost()/clientSeconds, window/4
	}
	// As in a running seawall, the control plane storms only by its loads.
	if level := row.GetLevel(); m.period == 0 && (level == "heartbeats" || level == "control-plane") || level == "break-glass" {
		m.stormCores = 0
	}
	return m
}

func (p *Projection) growthOf(row *policyv1.Totals, m costModel, pollsAll bool) Growth {
	g := Growth{Workload: row.GetWorkload(), Shape: row.GetShape(), PerNode: m.perNode, Cores: min(m.clients, m.clientsAt(m.nodes)) * m.perClientAt(m.nodes), model: m}
	switch grows := m.wholeSize && m.variable+m.leastPerNode > 0; {
	case m.perNode && grows:
		g.Grows = "with the square"
	case m.perNode || grows:
		g.Grows = "linearly"
	default:
		g.Grows = "not at all"
	}
	if p.AtNodes > 0 {
		g.CoresAt, g.Storm = m.coresAt(float64(p.AtNodes)), m.stormsAt(p.AtNodes)
	}
	if m.stormsAt(MostNodes) {
		g.StormFrom = max(sort.Search(MostNodes, m.stormsAt), 1)
	}
	if pollsAll || g.Storm || g.CoresAt >= notableCores && m.stormCores > 0 {
		g.Words, g.Remedy = p.words(g), remedyFor(row, m.clientsAt(MostNodes) >= manyClients)
	}
	return g
}

func (p *Projection) words(g Growth) string {
	words := view.Workload(g.Workload) + " has " + view.Count(int(g.model.clients), "client")
	if g.PerNode {
		words = view.Workload(g.Workload) + " runs on every node"
	}
	if words += fmt.Sprintf(" and sends \"%s\"", g.Shape); g.model.period > 0 {
		words += " every " + seconds(g.model.period)
	}
	words += fmt.Sprintf(", which takes %s cores now", view.Figure(g.Cores))
	if p.AtNodes > 0 {
		words += fmt.Sprintf(", would take %s at %s", view.Figure(g.CoresAt), view.Count(p.AtNodes, "node"))
	}
	if g.StormFrom == 0 {
		return words + ", and is no storm at any size."
	}
	return words + ", and is a storm from about " + view.Count(g.StormFrom, "node") + "."
}

func (r *Report) assumptions(cores int, window float64) []string {
	all := []string{
		"A workload runs on every node if it has about a client for each, or if its pods are named as a DaemonSet's are.",
		"What a cluster-wide LIST returns, and a cluster-wide watch's events, grow in step with the nodes. Nothing narrower grows, and a client that was seen to load fewer than three times counts only by its events.",
		fmt.Sprintf("With --apiserver-cores=%d, %d clients are a storm once they ask for %s cores, or %s by their events.", cores, manyClients, view.Figure(window/2), view.Figure(window/4)),
	}
	if r.history.GetReplayed() {
		all = append(all, fmt.Sprintf("A log has no sizes and no events. A cluster-wide LIST is taken to return at least one object of 4 KB for each node, or %d if it is of all pods.", leastPodsPerNode))
	}
	return all
}

// Storms counts those that there would be at AtNodes.
func (p *Projection) Storms() (count int) {
	if p != nil {
		for _, g := range p.Growths {
			if g.Storm {
				count++
			}
		}
	}
	return count
}

// Notable returns those that have words.
func (p *Projection) Notable() []Growth {
	return slices.DeleteFunc(slices.Clone(p.Growths), func(g Growth) bool { return g.Words == "" })
}

// Headline sums it up.
func (p *Projection) Headline() string {
	from := fmt.Sprintf("Going from %s to %d, ", view.Count(p.Nodes, "node"), p.AtNodes)
	switch {
	case p.AtNodes == 0:
		return "A client on every node repeats a cluster-wide LIST, whose cost grows with the square of the cluster's size. Try --at-nodes."
	case p.Storms() == 0 && p.stormed:
		return from + "the same clients would cause no further storm."
	case p.Storms() == 0:
		return from + "the same clients would cause no storm."
	}
	return from + "the same clients would cause " + view.Count(p.Storms(), "storm") + "."
}
