package store

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"seawall.dev/seawall/policy"
)

const (
	maxBlocks     = 1024
	maxTargetSize = 512
	maxDuration   = 30 * 24 * time.Hour
	minDuration   = time.Second
)

// A Kind is the way in which a target is named.
type Kind string

// The kinds of target.
const (
	ServiceAccount Kind = "serviceaccount" // NAMESPACE/NAME
	User           Kind = "user"
	Group          Kind = "group"
	Namespace      Kind = "namespace" // all its service accounts
	UserAgent      Kind = "user-agent"
	Source         Kind = "source" // a CIDR
)

// A Target is whom a block refuses.
type Target struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

// NewTarget checks a target, and spells it in its one canonical way.
func NewTarget(kind Kind, name string) (Target, error) {
	t := Target{kind, name}
	if kind == Source {
		if address, err := netip.ParseAddr(name); err == nil {
			t.Name = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()).String()
		} else if cidr, err := netip.ParsePrefix(name); err == nil {
			t.Name = cidr.Masked().String()
		}
	}
	_, err := policy.NewListMatcher([]policy.Match{t.Match()})
	switch {
	case !slices.Contains([]Kind{ServiceAccount, User, Group, Namespace, UserAgent, Source}, kind):
		err = errors.New("the target needs a kind: serviceaccount, user, group, namespace, user-agent or source")
	case name == "" || len(name) > maxTargetSize:
		err = fmt.Errorf("the target needs a name of 1 to %d bytes", maxTargetSize)
	case kind == Namespace && strings.ContainsAny(name, "/:"):
		err = fmt.Errorf("%q is not the name of a namespace; for one account, block serviceaccount NAMESPACE/NAME", name)
	case err != nil:
		if problem, ok := errors.AsType[*field.Error](err); ok { // its path means nothing here
			err = fmt.Errorf("%s %q: %s", kind, name, problem.Detail)
		}
	}
	if err != nil {
		return Target{}, callerError{ErrInvalid, err}
	}
	return t, nil
}

// Match returns the condition that the target's requests fit.
func (t Target) Match() (m policy.Match) {
	names := []string{t.Name}
	switch t.Kind {
	case ServiceAccount:
		m.ServiceAccounts = names
	case Namespace:
		m.ServiceAccounts = []string{t.Name + "/*"}
	case Group:
		m.Groups = names
	case UserAgent:
		m.UserAgents = names
	case Source:
		m.SourceCIDRs = names
	default:
		m.Users = names
	}
	return m
}

func (t Target) String() string { return string(t.Kind) + " " + t.Name }

func (t Target) key() string { return blockPrefix + string(t.Kind) + "/" + t.Name }

// A Block is an emergency refusal. Removing one makes it expire.
type Block struct {
	Target  Target    `json:"target"`
	Expires time.Time `json:"expires"`
	// Force has it refuse nodes and control-plane identities too.
	Force  bool   `json:"force,omitempty"`
	Change Change `json:"change"`
	// Order is set by the store. Of two versions, replicas keep the higher.
	Order int64 `json:"order"`
}

// NewBlock returns a block that starts now, for AddBlock.
func NewBlock(target Target, duration time.Duration, force bool, by Author) (Block, error) {
	action := fmt.Sprintf("block %s for %v", target, duration)
	if force {
		action += ", with force"
	}
	change, err := by.change(action)
	block := Block{Target: target, Expires: change.Time.Add(duration), Force: force, Change: change}
	return block, errors.Join(err, by.requireReason(), checkDuration(duration))
}

func checkDuration(d time.Duration) error {
	if d < minDuration || d > maxDuration {
		return callerError{ErrInvalid, fmt.Errorf("the duration is %v, but must be from 1s to 720h", d)}
	}
	return nil
}

// InForce reports whether the block has yet to expire.
func (b *Block) InForce() bool { return time.Now().Before(b.Expires) }

func inForce(blocks []Block) []Block {
	return slices.DeleteFunc(slices.Clone(blocks), func(b Block) bool { return !b.InForce() })
}

// Blocks returns the blocks in force.
func (s *Store) Blocks() []Block { return inForce(s.State().Blocks) }

// AddBlock replaces any block of the same target.
func (s *Store) AddBlock(block Block) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	others := slices.DeleteFunc(s.Blocks(), func(b Block) bool { return b.Target == block.Target })
	if len(others) >= maxBlocks {
		return callerError{ErrInvalid, fmt.Errorf("there are already %d blocks; remove one, or use a wider target or a rule", maxBlocks)}
	}
	block.Order = s.nextOrder(block.Target.key())
	return s.commit(block.Change, records{block.Target.key(): encode(&block)})
}

// RemoveBlock returns the block as it was.
func (s *Store) RemoveBlock(target Target, by Author) (Block, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	blocks := s.Blocks()
	i := slices.IndexFunc(blocks, func(b Block) bool { return b.Target == target })
	if i < 0 {
		return Block{}, callerError{ErrNotFound, fmt.Errorf("there is no block of %s", target)}
	}
	change, err := by.change("unblock " + target.String())
	if err != nil {
		return Block{}, err
	}
	// With no expiry at all, a clock that is set back cannot revive it.
	return blocks[i], s.commit(change, records{target.key(): encode(&Block{Target: target, Change: change, Order: s.nextOrder(target.key())})})
}

// blocksOverLimit keeps as many ended blocks as there may be blocks in force.
func blocksOverLimit(v view) (records, error) {
	ended, err := decodeAll[Block](v, blockPrefix)
	ended = slices.DeleteFunc(ended, func(b Block) bool { return b.InForce() })
	slices.SortFunc(ended, func(a, b Block) int { return a.Change.Time.Compare(b.Change.Time) })
	gone := records{}
	for _, b := range ended[:max(len(ended)-maxBlocks, 0)] {
		gone[b.Target.key()] = nil
	}
	return gone, err
}
