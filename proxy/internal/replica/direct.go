package replica

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/policy/store"
)

// confirmWithin is how long a command waits for the others. It is two intervals, for a replica
// that only the other can reach.
const confirmWithin = 2 * ReportInterval

// A message is sent to each listed replica at every turn and every change, and answered with
// another. So it is enough that one of two reaches the other.
// Replicas of different releases read it as JSON, so its fields keep their names.
type message struct {
	// To is the receiver's name, so that a wrong address joins nothing.
	To     string
	Report Report
	// Process and Turn identify the report, which may come both ways.
	Process string
	Turn    uint64
	// Version stands for the sender's store, and Merged for the latest of the receiver's that it has.
	Version, Merged string
	// Records are left out if the receiver has them.
	Records map[string][]byte `json:",omitzero"`
}

// A contact is what is known of a replica that has been heard lately.
type contact struct {
	process string
	turn    uint64
	heard   time.Time
	// merged is the latest of its versions that this replica has, and has the other way round.
	merged, has string
}

// An Exchange sends a message to an address, and returns what the Direct there answers.
type Exchange = func(_ context.Context, address string, message []byte) ([]byte, error)

// A Direct carries reports, and the store's blocks, lockdown, mode and changes, from replica to replica.
type Direct struct {
	*Member
	exchange Exchange
	process  string
	// due has a signal for each listed replica but this one.
	due map[string]chan struct{}

	mu       sync.Mutex
	report   Report
	turn     uint64
	version  string
	contacts map[string]*contact
}

// NewDirect takes the replicas' addresses, which are also their names.
func NewDirect(m *Member, addresses []string, exchange Exchange) *Direct {
	d := &Direct{Member: m, exchange: exchange, process: rand.Text(), due: map[string]chan struct{}{}, report: Report{Peer: m.config.Self}, contacts: map[string]*contact{}}
	var peers []store.Peer
	for _, address := range addresses {
		if address != m.config.Self.Name {
			d.due[address], peers = make(chan struct{}, 1), append(peers, store.Peer{Name: address})
		}
	}
	m.direct, m.connected, m.roster.listed = true, true, addresses
	m.roster.restore(peers)
	m.config.Store.Follow(func(*store.State, []store.Change) { d.update(func() { d.version = rand.Text() }) })
	return d
}

// update makes a change that every other replica is to be told of.
func (d *Direct) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	for _, due := range d.due {
		select {
		case due <- struct{}{}:
		default:
		}
	}
}

// Run takes part until ctx ends.
func (d *Direct) Run(ctx context.Context) {
	var calls sync.WaitGroup
	for address, due := range d.due {
		calls.Go(func() { d.keepInTouch(ctx, address, due) })
	}
	d.takeTurns(ctx, d.publish)
	calls.Wait()

	d.publish(Report{Peer: d.config.Self, Leaving: true})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), confirmWithin)
	defer cancel()
	for address := range d.due {
		calls.Go(func() { _ = d.call(ctx, address) }) // one that misses it notices the silence
	}
	calls.Wait()
}

func (d *Direct) publish(report Report) {
	d.update(func() {
		d.report, d.turn = report, d.turn+1
		for name, c := range d.contacts {
			if time.Since(c.heard) > heardFor {
				delete(d.contacts, name)
				d.forget(name)
			}
		}
	})
}

func (d *Direct) keepInTouch(ctx context.Context, address string, due <-chan struct{}) {
	logRate := rate.Sometimes{Interval: time.Minute}
	for {
		select {
		case <-ctx.Done():
			return
		case <-due:
		}
		if err := d.call(ctx, address); err != nil && ctx.Err() == nil {
			logRate.Do(func() { d.config.Log.Warn("cannot reach another replica", "replica", address, "error", err) })
		}
	}
}

func (d *Direct) call(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, heardFor)
	defer cancel()
	encoded, err := d.compose(address)
	if err == nil {
		encoded, err = d.exchange(ctx, address, encoded)
	}
	if err == nil {
		_, err = d.receive(encoded)
	}
	return err
}

// Answer takes another replica's message.
func (d *Direct) Answer(encoded []byte) ([]byte, error) {
	name, err := d.receive(encoded)
	if err != nil {
		return nil, err
	}
	return d.compose(name)
}

func (d *Direct) compose(to string) (_ []byte, err error) {
	d.mu.Lock()
	m, behind := message{To: to, Report: d.report, Process: d.process, Turn: d.turn, Version: d.version}, false
	if c := d.contacts[to]; c != nil { // one that is down is sent no records
		m.Merged, behind = c.merged, c.has != d.version
	}
	d.mu.Unlock()
	if behind { // they are read after the version, and so are no older
		if m.Records, err = d.config.Store.Export(); err != nil {
			return nil, err
		}
	}
	return json.Marshal(m)
}

func (d *Direct) receive(encoded []byte) (name string, _ error) {
	var m message
	if err := json.Unmarshal(encoded, &m); err != nil {
		return "", err
	}
	if name = m.Report.Name; m.To != d.config.Self.Name || name == m.To {
		return "", fmt.Errorf("the replica at %s calls itself %s; each --peer-advertise-address must be as --peers lists it", m.To, d.config.Self.Name)
	}
	if m.Records != nil {
		if err := d.config.Store.Merge(m.Records); err != nil {
			d.config.Log.Error("cannot take in another replica's changes", "replica", name, "error", err)
			return "", err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.contacts[name]
	if c == nil && len(d.contacts) >= MaxPeers {
		return "", fmt.Errorf("there are more than %d replicas", MaxPeers)
	}
	if c == nil || c.process != m.Process {
		c = &contact{process: m.Process}
		d.contacts[name] = c
	}
	if c.heard, c.has = time.Now(), m.Merged; m.Records != nil {
		c.merged = m.Version
	}
	if m.Turn > c.turn {
		d.hear(name, m.Report, m.Turn != c.turn+1)
		c.turn = m.Turn
	}
	return name, nil
}

// Missing counts the listed replicas that are not reporting.
func (d *Direct) Missing() (missing int) {
	heard := d.View().Heard
	for name := range d.due {
		if !slices.ContainsFunc(heard, func(report Report) bool { return report.Name == name }) {
			missing++
		}
	}
	return missing
}

// Await waits briefly for the other replicas to get the changes so far, and names those that did.
func (d *Direct) Await(ctx context.Context) (confirmed []string) {
	peers := d.Peers()
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, confirmWithin, true, func(context.Context) (bool, error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		for _, peer := range peers {
			if c := d.contacts[peer.Name]; c != nil && c.has == d.version && !slices.Contains(confirmed, peer.Name) {
				confirmed = append(confirmed, peer.Name)
			}
		}
		return len(confirmed) == len(peers), nil
	})
	return confirmed
}
