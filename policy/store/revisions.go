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
	// Check, if set, can fail Apply. No other revision is made between the two.
	Check func(current, next *policy.Policy) error
}

// Apply makes document the policy, unless it says the same as the current one.
// Several documents are stored as one.
func (s *Store) Apply(ctx context.Context, document string, by Author, options ApplyOptions) (_ Revision, changed bool, _ error) {
	return s.revise(ctx, options, func(current *State) (Revision, *policy.Policy, error) {
		next, p, err := s.draft(current, document, by)
		if err == nil && options.Check != nil {
			err = options.Check(current.Policy, p)
		}
		if err == nil {
			next.Trial, err = newTrial(current.Revision, options.ConfirmWithin)
		}
		if next.Trial != nil {
			next.Change.Action += fmt.Sprintf(", to be confirmed within %v", *options.ConfirmWithin)
		}
		return next, p, err
	})
}

// revise publishes the revision that propose returns, if that changes the policy or ends a trial.
func (s *Store) revise(ctx context.Context, options ApplyOptions, propose func(current *State) (Revision, *policy.Policy, error)) (_ Revision, changed bool, _ error) {
	if s.config.FileOnly && !options.DryRun {
		return Revision{}, false, callerError{ErrFileOnly, errors.New(
			"replicas joined by --peers take their policy from --policy alone; change that file, or the chart's value policy")}
	}
	s.revising.Lock()
	defer s.revising.Unlock()
	current, err := s.latestState(ctx)
	if err != nil {
		return Revision{}, false, err
	}
	if options.Expected != nil && *options.Expected != current.Revision.Number {
		return Revision{}, false, callerError{ErrConflict, fmt.Errorf(
			"the policy is at revision %d, not %d; look at what changed, and try again", current.Revision.Number, *options.Expected)}
	}
	next, p, err := propose(current)
	switch {
	case err != nil:
		return Revision{}, false, err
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
		return Revision{}, nil, callerError{ErrInvalid, err}
	}
	return successor(on, document, p, by, "apply")
}

// successor returns the revision after the latest, and its policy p.
func successor(on *State, document string, p *policy.Policy, by Author, verb string) (next Revision, _ *policy.Policy, err error) {
	latest := on.latest()
	next = Revision{Number: latest.Number + 1, Document: document, Rules: len(p.Rules), FileDigest: latest.FileDigest}
	next.Change, err = by.change(fmt.Sprintf("%s policy revision %d", verb, next.Number))
	return next, p, err
}

func (s *Store) publishRevision(ctx context.Context, r Revision) error {
	if s.shared != nil {
		if err := s.shared.createRevision(ctx, &r); err != nil {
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
		return callerError{ErrNotFound, fmt.Errorf("there is no revision %d; the current one is %d, and the last %d are kept",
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
