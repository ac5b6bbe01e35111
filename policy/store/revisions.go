package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"seawall.dev/seawall/policy"
)

// A Revision is one version of the policy.
type Revision struct {
	Number uint64 `json:"number"`
	// Document is the policy as it was given, comments included.
	Document string `json:"document"`
	Rules    int    `json:"rules"`
	Change   Change `json:"change"`
	// FileDigest stands for the last policy that came from a file. Each revision
	// hands it on, so that a restart can tell that the file has not changed.
	FileDigest string `json:"fileDigest,omitempty"`
	// Trial is nil unless it had to be confirmed.
	Trial *Trial `json:"trial,omitempty"`
}

var noRevision = Revision{Document: "apiVersion: " + policy.APIVersion + "\nkind: " + policy.Kind + "\nrules: []\n"}

// ApplyOptions qualify a change of the policy.
type ApplyOptions struct {
	DryRun bool
	// Expected, if set, must be the current revision's number.
	Expected *uint64
	// ConfirmWithin, if set, has what Apply applies rolled back unless Confirm is
	// called in that time. It needs Run.
	ConfirmWithin *time.Duration
}

func (o ApplyOptions) expect(current *State) error {
	if o.Expected == nil || *o.Expected == current.Revision.Number {
		return nil
	}
	return refusal{ErrConflict, fmt.Errorf(
		"the policy is at revision %d, not %d; look at what changed, and try again", current.Revision.Number, *o.Expected)}
}

// Apply makes document the policy, unless it says the same as the current one.
// Several documents are stored as one.
func (s *Store) Apply(ctx context.Context, document string, by Author, options ApplyOptions) (_ Revision, changed bool, _ error) {
	return s.ApplyIf(ctx, document, by, options, func(_, _ *policy.Policy) error { return nil })
}

// ApplyIf is Apply, unless vet fails. No revision comes between the two.
func (s *Store) ApplyIf(ctx context.Context, document string, by Author, options ApplyOptions, vet func(current, next *policy.Policy) error) (_ Revision, changed bool, _ error) {
	s.revising.Lock()
	defer s.revising.Unlock()
	current, err := s.settled(ctx)
	if err == nil {
		err = options.expect(current)
	}
	if err != nil {
		return Revision{}, false, err
	}
	next, p, err := s.draft(current, document, by)
	if err == nil {
		err = vet(current.Policy, p)
	}
	if err == nil {
		next.Trial, err = newTrial(current.Revision, options.ConfirmWithin)
	}
	if err != nil {
		return Revision{}, false, err
	}
	if next.Trial != nil {
		next.Change.Action += fmt.Sprintf(", to be confirmed within %v", *options.ConfirmWithin)
	}
	return s.conclude(ctx, current, next, p, options)
}

// conclude publishes next, whose policy is p, if that changes a policy or a trial.
func (s *Store) conclude(ctx context.Context, current *State, next Revision, p *policy.Policy, options ApplyOptions) (_ Revision, changed bool, _ error) {
	switch {
	case current.Revision.Trial == nil && digestOf(p) == digestOf(current.Policy):
		return current.Revision, false, nil
	case options.DryRun:
		return next, true, nil
	}
	return next, true, s.publishRevision(ctx, next)
}

// draft validates text, and returns the revision that it would be.
func (s *Store) draft(on *State, text string, by Author) (Revision, *policy.Policy, error) {
	p, document, err := policy.Join(policy.Source{Text: []byte(text)})
	if err == nil && !utf8.ValidString(text) {
		err = errors.New("the policy is not UTF-8")
	}
	if err == nil {
		err = p.CheckRoutes(s.config.Groups)
	}
	if err != nil {
		return Revision{}, nil, refusal{ErrInvalid, err}
	}
	next, err := successor(on, document, p, by, "apply")
	return next, p, err
}

func successor(on *State, document string, p *policy.Policy, by Author, verb string) (next Revision, err error) {
	latest := on.latest()
	next = Revision{Number: latest.Number + 1, Document: document, Rules: len(p.Rules), FileDigest: latest.FileDigest}
	next.Change, err = by.change(fmt.Sprintf("%s policy revision %d", verb, next.Number))
	return next, err
}

func (s *Store) publishRevision(ctx context.Context, r Revision) error {
	if s.shared != nil {
		if err := s.shared.claim(ctx, &r); err != nil {
			return err
		}
	}
	return s.commitRevision(r)
}

func (s *Store) commitRevision(r Revision) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commit(r.Change, records{revisionKey(r.Number): encode(&r)})
}

func digestOf(p *policy.Policy) string {
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode(p) // neither a policy nor a hash can fail
	return fmt.Sprintf("%x", digest.Sum(nil))
}

func revisionKey(number uint64) string { return fmt.Sprintf("%s%020d", revisionPrefix, number) }

// Revision returns one of the revisions that are kept, or the empty policy for 0.
func (s *Store) Revision(number uint64) (r Revision, err error) {
	if number == 0 {
		return noRevision, nil
	}
	err = s.disk.read(func(v view) error {
		if value := v.get(revisionKey(number)); value != nil {
			return json.Unmarshal(value, &r)
		}
		return refusal{ErrNotFound, fmt.Errorf("there is no revision %d; the current one is %d, and the last %d are kept",
			number, s.State().Revision.Number, maxRevisions)}
	})
	return r, err
}

// Revisions returns those that are kept, oldest first.
func (s *Store) Revisions() ([]Revision, error) { return readAll[Revision](s.disk, revisionPrefix) }

func latestRevision(v view) (r Revision, err error) {
	keys := v.keys(revisionPrefix)
	if len(keys) == 0 {
		return noRevision, nil
	}
	err = json.Unmarshal(v.get(keys[len(keys)-1]), &r)
	return r, err
}
