package view

import (
	"fmt"
	"strings"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// Revisions lists the policy's history.
func Revisions(revisions []*policyv1.Revision, now time.Time) (page text.Page) {
	if len(revisions) == 0 {
		return text.Page{"No policy has been applied."}
	}
	rows := [][]string{{"REVISION", "RULES", "TIME", "BY", "ACTION", "REASON"}}
	for _, revision := range revisions {
		rows = append(rows, append([]string{whole(revision.GetNumber()), whole(revision.GetRules())}, changeCells(revision.GetChange())...))
	}
	page.AddTable(rows)
	if latest := revisions[len(revisions)-1]; latest.GetTrial() != nil {
		page.Addf("Revision %s.", describeTrial(latest, now))
	}
	return page
}

// describeTrial starts with the revision's number.
func describeTrial(revision *policyv1.Revision, now time.Time) string {
	number, trial := revision.GetNumber(), revision.GetTrial()
	if now.Before(trial.GetDeadline().AsTime()) {
		return fmt.Sprintf("%d is rolled back to %d in %s, unless it is confirmed", number, trial.GetFallback(), timeLeft(trial.GetDeadline(), now))
	}
	return fmt.Sprintf("%d was not confirmed, so %d is in force; the rollback is yet to be recorded", number, trial.GetFallback())
}

// Applied gives the outcome of an apply or a rollback.
func Applied(revision *policyv1.Revision, changed, dryRun bool) (page text.Page) {
	number, rules := revision.GetNumber(), Count(revision.GetRules(), "rule")
	switch {
	case !changed:
		page.Addf("Nothing to change: revision %d says the same.", number)
	case dryRun:
		page.Addf("Dry run: this would make revision %d, with %s.", number, rules)
	default:
		page.Addf("Revision %d is in force, with %s.", number, rules)
	}
	if trial := revision.GetTrial(); trial != nil && !dryRun {
		page.Addf("It is rolled back to revision %d at %s, unless you run: seawall policy confirm %d", trial.GetFallback(), moment(trial.GetDeadline()), number)
	}
	return page
}

// RolledBack gives the outcome of a rollback.
func RolledBack(outcome *policyv1.RollbackPolicyResponse, dryRun bool) text.Page {
	page := Applied(outcome.GetRevision(), outcome.GetChanged(), dryRun)
	if outcome.Restored != nil {
		page.Addf("It has the policy of revision %d.", outcome.GetRestored())
	}
	return page
}

// Changes lists who did what, when and why.
func Changes(changes []*policyv1.Change) (page text.Page) {
	if len(changes) == 0 {
		return text.Page{"Nothing has been changed."}
	}
	rows := [][]string{{"TIME", "BY", "ACTION", "REASON"}}
	for _, change := range changes {
		rows = append(rows, changeCells(change))
	}
	page.AddTable(rows)
	return page
}

func changeCells(change *policyv1.Change) []string {
	return []string{moment(change.GetTime()), change.GetWho(), change.GetAction(), change.GetReason()}
}

func describeChange(change *policyv1.Change) string {
	return withReason(change.GetAction()+", by "+change.GetWho(), change.GetReason())
}

// Event puts an event on one line.
func Event(event *policyv1.WatchEventsResponse) text.Page {
	kind, detail := DescribeEvent(event)
	return text.Pagef("%s  %-13s  %s", moment(event.GetTime()), kind, detail)
}

// DescribeEvent returns text that is not yet safe to print.
func DescribeEvent(event *policyv1.WatchEventsResponse) (kind, detail string) {
	kind, detail = "unknown", "an event of a newer seawall"
	switch event := event.GetEvent().(type) {
	case *policyv1.WatchEventsResponse_Change:
		kind, detail = "change", describeChange(event.Change)
	case *policyv1.WatchEventsResponse_BlockExpired:
		kind, detail = "block-expired", Target(event.BlockExpired.GetTarget())
	case *policyv1.WatchEventsResponse_StormStarted:
		kind, detail = "storm-started", describeOwnedStorm(event.StormStarted)
	case *policyv1.WatchEventsResponse_StormOwnerFound:
		kind, detail = "storm-owner", describeOwnedStorm(event.StormOwnerFound)
	case *policyv1.WatchEventsResponse_StormEnded:
		kind, detail = "storm-ended", describeOwnedStorm(event.StormEnded)
	case *policyv1.WatchEventsResponse_EtcdGrowth:
		kind, detail = "etcd-growth", EtcdGrowth(event.EtcdGrowth)
	case *policyv1.WatchEventsResponse_UpstreamChanged:
		kind, detail = "upstream", describeUpstream(event.UpstreamChanged)
	}
	return kind, detail
}

func describeStorm(storm *policyv1.Storm) string {
	return fmt.Sprintf("%s  %s, cost %s s/s, %s", Workload(storm.GetWorkload()), Count(storm.GetClients(), "client"), Figure(storm.GetCost()), storm.GetShape())
}

func describeOwnedStorm(storm *policyv1.Storm) string {
	return strings.TrimSuffix(describeStorm(storm)+"; "+Owner(storm.GetOwner()), "; ")
}

// Owner is empty for one that is not known.
func Owner(o *policyv1.Owner) string {
	if o == nil {
		return ""
	}
	words := fmt.Sprintf("%s %s/%s, image %s", o.GetKind(), o.GetNamespace(), o.GetName(), strings.Join(o.GetImages(), " and "))
	if others := o.GetOtherImages(); len(others) > 0 {
		words += " only (not " + strings.Join(others, " or ") + ")"
	}
	return words + ", pods since " + o.GetSince().AsTime().UTC().Format(time.DateTime) + " UTC"
}

func describeUpstream(upstream *policyv1.Upstream) string {
	name := upstream.GetHost()
	if group := upstream.GetGroup(); group != "" {
		name += " (" + group + ")"
	}
	if !upstream.GetReady() {
		return withReason(name+"  NOT READY", upstream.GetProblem())
	}
	return fmt.Sprintf("%s  ready, %d in flight, %s", name, upstream.GetRequests(), Count(upstream.GetHeavySeats(), "heavy seat"))
}
