package report

import "strings"

// Refusals counts the requests that were refused, or would have been. With a baseline, which is the report on the
// same requests under no policy, it counts only those that the policy is the cause of.
func (r *Report) Refusals(baseline *Report) (count uint64) {
	if baseline == nil {
		return r.Total.Outcomes["would-refuse"] + r.Total.Outcomes["refused"]
	}
	before := baseline.byRow()
	for key, row := range r.byRow() {
		count += row.byRule + excess(row.refused, before[key].refused)
	}
	return count
}

// Delays is Refusals for the requests that would have waited noticeably.
func (r *Report) Delays(baseline *Report) (count uint64) {
	if baseline == nil {
		return r.Total.Outcomes["would-delay"] + r.Total.Outcomes["delayed"]
	}
	before := baseline.byRow()
	for key, row := range r.byRow() {
		// A request that the baseline refused does not count as delayed by the policy.
		count += min(excess(row.delayed, before[key].delayed), excess(row.delayed+row.refused, before[key].delayed+before[key].refused))
	}
	return count
}

func excess(count, allowed uint64) uint64 { return count - min(count, allowed) }

type rowKey struct{ workload, shape string }

// rowCounts has what rules refused apart from the other refusals.
type rowCounts struct{ byRule, refused, delayed uint64 }

func (r *Report) byRow() map[rowKey]rowCounts {
	rows := map[rowKey]rowCounts{}
	for _, h := range r.Hindered {
		key := rowKey{h.Workload, h.Shape}
		row := rows[key]
		switch {
		case strings.HasPrefix(h.Reason, "rule-"):
			row.byRule += h.Requests
		case h.Outcome == "would-refuse":
			row.refused += h.Requests
		case h.Outcome == "would-delay":
			row.delayed += h.Requests
		}
		rows[key] = row
	}
	return rows
}
