package view

import (
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// Impact shows whom a block or a lockdown hits.
func Impact(impact *policyv1.Impact) (page text.Page) {
	if len(impact.GetHits()) == 0 {
		return nil
	}
	rows := [][]string{{"WORKLOAD", "LEVEL", "CLIENTS", "WATCHES"}}
	for _, hit := range impact.GetHits() {
		rows = append(rows, []string{Workload(hit.GetWorkload()), hit.GetLevel(), whole(hit.GetClients()), whole(hit.GetWatches())})
	}
	page.AddTable(rows)
	if unlisted := int(impact.GetWorkloads()) - len(impact.GetHits()); unlisted > 0 {
		page.Addf("and %d more", unlisted)
	}
	page.Addf("At this replica, this hits %s of %s. Open watches: %d.",
		Count(impact.GetClients(), "client"), Count(impact.GetWorkloads(), "workload"), impact.GetWatches())
	return page
}

// Blocked confirms a new block.
func Blocked(block *policyv1.Block, duration time.Duration) text.Page {
	return text.Pagef("Blocked %s for %v, until %s.", Target(block.GetTarget()), duration, moment(block.GetExpireTime()))
}

// Blocks lists the blocks in force.
func Blocks(blocks []*policyv1.Block, now time.Time) (page text.Page) {
	if len(blocks) == 0 {
		return text.Page{"Nobody is blocked."}
	}
	rows := [][]string{{"KIND", "NAME", "LEFT", "FORCED", "BY", "REASON"}}
	for _, block := range blocks {
		forced := "no"
		if block.GetForce() {
			forced = "yes"
		}
		rows = append(rows, []string{
			Kind(block.GetTarget().GetKind()), block.GetTarget().GetName(), timeLeft(block.GetExpireTime(), now),
			forced, block.GetChange().GetWho(), block.GetChange().GetReason(),
		})
	}
	page.AddTable(rows)
	return page
}

// Lockdown shows a lockdown's state, and who last changed it.
func Lockdown(lockdown *policyv1.Lockdown, now time.Time) (page text.Page) {
	page.Addf("Lockdown is %s.", lockdownState(lockdown, now))
	if change := lockdown.GetChange(); change != nil {
		page.Addf("Last change, at %s: %s", moment(change.GetTime()), describeChange(change))
	}
	return page
}

func lockdownState(lockdown *policyv1.Lockdown, now time.Time) string {
	switch state := lockdown.GetState(); {
	case state == policyv1.LockdownState_LOCKDOWN_STATE_READMITTING:
		return "over, and readmits clients gradually for another " + timeLeft(lockdown.GetReadmitTime(), now)
	case state != policyv1.LockdownState_LOCKDOWN_STATE_ON:
		return "off"
	case lockdown.GetEndTime() == nil:
		return "on until lifted"
	default:
		return "on for another " + timeLeft(lockdown.GetEndTime(), now)
	}
}
