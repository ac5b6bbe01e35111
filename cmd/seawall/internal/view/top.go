package view

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// Unbounded is the width or height of output that need not fit a screen.
const Unbounded = math.MaxInt32

// Top is what the top command knows at one moment.
type Top struct {
	// Report is the last answer, given at Time. It is nil before the first.
	Report *policyv1.TopResponse
	Time   time.Time
	// Err is why there is no later answer.
	Err error
}

// Layout fits the view into width and height.
func (t Top) Layout(width, height int) text.Page {
	var page text.Page
	if t.Err != nil {
		for line := range strings.SplitSeq("Retrying: "+t.Err.Error(), "\n") {
			page = append(page, text.Wrap(text.Line(line), width)...)
		}
	}
	switch {
	case t.Report != nil:
		page = append(page, t.summary(height)...)
		page = append(page, "")
		page = append(page, usageTable(t.Report.GetUsage(), figureColumns{observing: t.Report.GetObserving()}, width, height-len(page))...)
		page = append(page, mirrorLegend(t.Report.GetUsage())...) // if there is room
	case t.Err == nil:
		page.Addf("Waiting for seawall. Press q to quit.")
	}
	page = page[:min(len(page), height)]
	for i, line := range page {
		page[i] = text.Cut(line, width)
	}
	return page
}

func (t Top) summary(height int) (page text.Page) {
	add := func(label, value string) { page.Addf("%-10s%s", label, value) }
	// The lists together leave most of the screen to the table.
	most := max(1, height/8)
	addList := func(label string, items []string) {
		for i, item := range items[:min(len(items), most)] {
			if i == 0 && len(items) > most {
				item = fmt.Sprintf("(%d of %d) %s", most, len(items), item)
			}
			add(label, item)
		}
	}

	report, total := t.Report, t.Report.GetTotal()
	state := fmt.Sprintf("%s, policy revision %d", t.Time.UTC().Format("15:04:05 MST"), report.GetRevision())
	if t.Err != nil {
		state = "STALE since " + state
	}
	if report.GetObserving() {
		state += ", OBSERVING: only blocks and lockdown are enforced"
	}
	add("Seawall", state)
	if change := report.GetModeChange(); change != nil {
		add("Mode", withReason("set by "+change.GetWho()+", whatever --observe says", change.GetReason()))
	}
	if unconfirmed := report.GetUnconfirmed(); unconfirmed != nil {
		add("TRIAL", "revision "+describeTrial(unconfirmed, t.Time))
	}
	if peers := report.GetFleet(); peers != nil {
		add("Replicas", describeReplicas(peers))
	}
	add("Total", fmt.Sprintf("cost %s s/s, %s requests/s, %s refused/s, %s bytes/s", Figure(total.GetCost()),
		Figure(total.GetRequestsPerSecond()), Figure(total.GetRefusalsPerSecond()), Figure(total.GetBytesPerSecond())))
	if delayed, refused := total.GetWouldDelayPerSecond(), total.GetWouldRefusePerSecond(); delayed+refused > 0 {
		add("Spared", fmt.Sprintf("enforcing would delay %s and refuse %s requests/s", Figure(delayed), Figure(refused)))
	}
	if span := report.GetSpan(); span != nil {
		add("Averages", fmt.Sprintf("over the %s that there is history of; open watches are not in it", span.AsDuration().Round(time.Second)))
	}
	addList("Missing", report.GetGaps())

	var failing, ready, storms, owners, growths, blocks []string
	for _, upstream := range report.GetUpstreams() {
		if upstream.GetReady() {
			ready = append(ready, describeUpstream(upstream))
		} else {
			failing = append(failing, describeUpstream(upstream))
		}
	}
	addList("Upstream", append(failing, ready...))
	if state := lockdownState(report.GetLockdown(), t.Time); state != "off" {
		add("LOCKDOWN", withReason(state, report.GetLockdown().GetChange().GetReason()))
	}
	for _, storm := range report.GetStorms() {
		storms = append(storms, describeStorm(storm))
		if owner := Owner(storm.GetOwner()); owner != "" && !slices.Contains(owners, owner) {
			owners = append(owners, owner)
		}
	}
	addList(stormMark+"Storm", storms)
	addList("Owner", owners)
	for _, growth := range report.GetEtcdGrowths() {
		growths = append(growths, EtcdGrowth(growth))
	}
	addList(stormMark+"Etcd", growths)
	for _, block := range report.GetBlocks() {
		left := fmt.Sprintf("%s  %s left", Target(block.GetTarget()), timeLeft(block.GetExpireTime(), t.Time))
		blocks = append(blocks, withReason(left, block.GetChange().GetReason()))
	}
	addList("Block", blocks)
	replicas, copies := describeMirrors(report.GetMirrors())
	most = max(1, height/12)
	addList("Errors", largestRates(report.GetUsage(), "5xx/s", (*policyv1.Usage).GetUpstreamErrorsPerSecond))
	addList("Writes", largestRates(report.GetUsage(), "bytes/s", (*policyv1.Usage).GetWrittenBytesPerSecond))
	addList("Mirror", replicas)
	addList("Copy", copies)
	return page
}

func describeReplicas(peers *policyv1.Fleet) string {
	var missing []string
	for _, peer := range peers.GetPeers() {
		if !peer.GetHeard() {
			missing = append(missing, peer.GetName())
		}
	}
	all := 1 + len(peers.GetPeers())
	line := fmt.Sprintf("showing %d of %d", all-len(missing), all)
	if !peers.GetShared() {
		line += "; ETCD CANNOT BE REACHED"
	}
	if len(missing) > 0 {
		line += "; missing " + strings.Join(missing, ", ")
	}
	return line
}
