package usage

import (
	"hash/maphash"
	"regexp"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// longestPeriod is that at which a repeated load is still recognised.
const longestPeriod = 10 * time.Minute

// Repeats are the loads that were served to a client which had lately been served the like. Their cost
// over their gaps is what one client asks for in a second, however many have started yet.
type Repeats struct {
	Count      int64
	Cost, Gaps time.Duration
}

// A lastLoad is when a client last asked for a first page that it got.
type lastLoad struct {
	asked    time.Time
	repeated bool
}

var clientSeed = maphash.MakeSeed()

func (r *row) followLoad(req *exchange.Request) {
	type asker struct {
		key
		client string
	}
	id, asked := maphash.Comparable(clientSeed, asker{r.key, req.Client.Name}), r.table.now()
	price, laterPage := req.Price, req.Load.Rank == exchange.Continuation
	req.Load.OnDelivered(func(d exchange.Delivery) {
		if !d.Complete {
			return
		}
		last, known := r.table.loads.Get(id)
		gap := max(asked.Sub(last.asked), 0)
		more := Repeats{Cost: price.Work()}
		if !laterPage {
			more.Count, more.Gaps, last.repeated = 1, gap, known && gap <= longestPeriod
			r.table.loads.Set(id, lastLoad{asked, last.repeated}, longestPeriod)
		}
		if last.repeated {
			r.mu.Lock()
			defer r.mu.Unlock()
			sum := &r.gains().Repeats
			*sum = Repeats{sum.Count + more.Count, sum.Cost + more.Cost, sum.Gaps + more.Gaps}
		}
	})
}

// Kubernetes ends generated names with these characters. A ReplicaSet's name ends with a hash of them too,
// and that of a CronJob's Job with a time.
var generatedName = regexp.MustCompile(`(-[bcdfghjklmnpqrstvwxz0-9]{8,10})?-[bcdfghjklmnpqrstvwxz2456789]{5}$`)

// namedAs says whose pods a client's name is like. A lone Job's look like a DaemonSet's, and a CronJob's
// like a Deployment's.
func namedAs(client exchange.Client) (daemonSet, deployment bool) {
	found := generatedName.FindStringSubmatchIndex(client.Name)
	if client.ByAddress || found == nil {
		return false, false
	}
	return found[2] < 0, found[2] >= 0
}
