// Package store keeps what operators tell seawall: the policy's revisions,
// blocks, the lockdown, the mode, and a record of each change.
//
// A change is on disk and in force before its method returns. Every kind of
// record is bounded, and the oldest go first.
package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/policy"
)

const (
	maxRevisions  = 50
	maxChanges    = 1000
	maxReasonSize = 1024

	revisionPrefix = "revision/"
	blockPrefix    = "block/"
	changePrefix   = "change/"
	lockdownKey    = "lockdown"
	localPrefix    = "local/" // never shared with other replicas
)

// The kinds of error that the caller can act on. Test with errors.Is.
var (
	ErrInvalid     = errors.New("invalid")
	ErrNotFound    = errors.New("not found")
	ErrConflict    = errors.New("conflict")
	ErrUnavailable = errors.New("unavailable")
	ErrFileOnly    = errors.New("the policy comes from a file")
)

// A callerError is of one of those kinds. Its message is that of its cause.
type callerError struct{ kind, cause error }

func (r callerError) Error() string { return r.cause.Error() }
func (r callerError) Unwrap() error { return r.kind }

// An Author says who makes a change, and why.
type Author struct {
	Who    string `json:"who"`
	Reason string `json:"reason,omitempty"`
}

// A Change records one thing that was done.
type Change struct {
	Author
	Time   time.Time `json:"time"`
	Action string    `json:"action"`
}

func (a Author) change(action string) (Change, error) {
	if len(a.Reason) > maxReasonSize {
		return Change{}, callerError{ErrInvalid, fmt.Errorf("the reason is longer than %d bytes", maxReasonSize)}
	}
	return Change{Author: a, Time: time.Now().UTC(), Action: action}, nil
}

func (a Author) requireReason() error {
	if strings.TrimSpace(a.Reason) == "" {
		return callerError{ErrInvalid, errors.New("a reason is required; refused clients are shown it")}
	}
	return nil
}

// A State is everything in force at one moment. It is read only.
type State struct {
	Revision Revision
	// Lapsed is the latest revision, from when it has missed its deadline until its
	// rollback is recorded. Revision is its fallback meanwhile.
	Lapsed *Revision
	// Policy stays the same pointer for as long as the revision does.
	Policy *policy.Policy
	// Blocks may have expired since.
	Blocks   []Block
	Lockdown Lockdown
	Mode     Mode
}

func (s *State) latest() *Revision { return cmp.Or(s.Lapsed, &s.Revision) }

// Config sets up a Store.
type Config struct {
	Dir string
	// Groups are the upstream groups that a new policy may route to.
	Groups []string
	// Etcd is nil for a seawall with no replicas, or with FileOnly.
	Etcd *Etcd
	// FileOnly is for replicas with no etcd to agree on revisions. Only ApplyFile makes one.
	FileOnly bool
	// Log is told of faults that fail no call. The default is [slog.Default].
	Log *slog.Logger
}

// A Store is safe for concurrent use.
type Store struct {
	config Config
	disk   *disk
	state  atomic.Pointer[State]

	shared *shared

	revising sync.Mutex // held while a revision is made, which may wait for etcd
	pending  *pendingFile

	mu        sync.Mutex // held across each write
	listeners []func(*State, []Change)
}

// Open opens or creates the store in a directory, and locks its file. It never
// writes to a file that is damaged.
func Open(config Config) (*Store, error) {
	path := filepath.Join(config.Dir, FileName)
	disk, err := openDisk(path)
	if err != nil {
		return nil, err
	}
	s := &Store{config: config, disk: disk}
	if config.Etcd != nil {
		s.shared = newShared(*config.Etcd)
	}
	if err := s.reload(); err != nil {
		return nil, errors.Join(damaged(path, err), s.Close())
	}
	s.seal() // the last process may have ended between a write and its seal
	return s, nil
}

// Run rolls back revisions that are not confirmed in time, and keeps the store and
// any etcd the same, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	if s.shared != nil {
		tasks.Go(func() { s.share(ctx) })
	}
	s.enforceDeadlines(ctx)
	tasks.Wait()
}

// Close releases the file.
func (s *Store) Close() error { return s.disk.db.Close() }

// State returns what is in force.
func (s *Store) State() *State { return s.state.Load() }

// Follow calls f now, and after each change with its records. f must not call
// a method that changes the store.
func (s *Store) Follow(f func(*State, []Change)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, f)
	f(s.State(), nil)
}

// Changes returns the latest changes, oldest first.
func (s *Store) Changes() ([]Change, error) { return readAll[Change](s.disk, changePrefix) }

// Record notes a change that leaves nothing else to store.
func (s *Store) Record(by Author, action string) error {
	change, err := by.change(action)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commit(change, records{})
}

// commit stores a change with its records. The caller holds the mutex.
func (s *Store) commit(change Change, changed records) error {
	changed[fmt.Sprintf("%s%020d-%.8s", changePrefix, change.Time.UnixNano(), rand.Text())] = encode(&change)
	err := s.commitRecords(changed)
	if err == nil && s.shared != nil {
		s.shared.unsynced.Add(1)
		s.shared.requestSync()
	}
	return err
}

func (s *Store) commitRecords(changed records) error {
	var state *State
	var changes []Change
	err := s.disk.write(
		func(view) (records, error) { return changed, nil },
		overLimit,
		func(v view) (_ records, err error) {
			for _, key := range changed.under(changePrefix) {
				if change := new(Change); json.Unmarshal(v.get(key), change) == nil { // unless too old to keep
					changes = append(changes, *change)
				}
			}
			state, err = loadState(v, s.State())
			return nil, err
		})
	if err != nil {
		return fmt.Errorf("nothing was changed, because %s cannot be written: %w", s.disk.db.Path(), err)
	}
	s.setState(state, changes)
	s.seal() // only now, so that no block waits for it
	return nil
}

// seal fails no call, because the change is on disk and in force regardless.
func (s *Store) seal() {
	if err := s.disk.seal(); err != nil {
		cmp.Or(s.config.Log, slog.Default()).Error("cannot seal the store, so damage to it could undo the last change unnoticed; check the disk",
			"file", filepath.Join(s.config.Dir, FileName), "error", err)
	}
}

// reload puts what is on disk in force.
func (s *Store) reload() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.disk.read(func(v view) error {
		state, err := loadState(v, s.State())
		if err == nil {
			s.setState(state, nil)
		}
		return err
	})
}

// setState puts state in force. The caller holds the mutex.
func (s *Store) setState(state *State, changes []Change) {
	s.state.Store(state)
	for _, listen := range s.listeners {
		listen(state, changes)
	}
}

// overLimit deletes the records that are past their bounds.
func overLimit(v view) (records, error) {
	gone, err := blocksOverLimit(v)
	for prefix, most := range map[string]int{revisionPrefix: maxRevisions, changePrefix: maxChanges} {
		keys := v.keys(prefix)
		for _, key := range keys[:max(len(keys)-most, 0)] {
			gone[key] = nil
		}
	}
	return gone, err
}

func loadState(v view, previous *State) (*State, error) {
	state := new(State)
	var revisionErr, lockdownErr, modeErr error
	state.Revision, revisionErr = latestRevision(v)
	if latest := state.Revision; latest.Trial.over() {
		state.Revision, state.Lapsed = fallbackOf(v, latest.Trial), &latest
	}
	if previous != nil && previous.Revision.Document == state.Revision.Document {
		state.Policy = previous.Policy
	} else if revisionErr == nil {
		state.Policy, revisionErr = policy.Decode([]byte(state.Revision.Document))
	}
	blocks, blockErr := decodeAll[Block](v, blockPrefix)
	state.Blocks = inForce(blocks)
	if len(state.Blocks) > 2*maxBlocks { // merged from replicas that were apart
		slices.SortFunc(state.Blocks, func(a, b Block) int { return cmp.Compare(b.Order, a.Order) })
		state.Blocks = state.Blocks[:2*maxBlocks]
	}
	if value := v.get(lockdownKey); value != nil {
		lockdownErr = json.Unmarshal(value, &state.Lockdown)
	}
	if value := v.get(modeKey); value != nil {
		modeErr = json.Unmarshal(value, &state.Mode)
	}
	return state, errors.Join(revisionErr, blockErr, lockdownErr, modeErr)
}

type record interface {
	Change | Revision | Block | Lockdown | Mode | []Peer
}

func encode[T record](value *T) []byte {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // which makes six bytes of one, and etcd takes only so many
	if err := encoder.Encode(value); err != nil {
		panic(err) // these types hold nothing that can fail to marshal
	}
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))
}

func readAll[T record](d *disk, prefix string) (all []T, err error) {
	err = d.read(func(v view) error {
		all, err = decodeAll[T](v, prefix)
		return err
	})
	return all, err
}

func decodeAll[T record](v view, prefix string) ([]T, error) {
	var all []T
	for key, value := range scan(v.bucket, prefix) {
		var one T
		if err := json.Unmarshal(value, &one); err != nil {
			return nil, fmt.Errorf("record %q: %w", key, err)
		}
		all = append(all, one)
	}
	return all, nil
}
