package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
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
}

var noRevision = Revision{Document: "apiVersion: " + policy.APIVersion + "\nkind: " + policy.Kind + "\nrules: []\n"}

// ApplyOptions qualify a change of the policy.
type ApplyOptions struct {
	DryRun bool
	// Expected, if set, must be the current revision's number.
	Expected *uint64
}

// Apply makes document the policy, unless it says the same as the current one.
func (s *Store) Apply(ctx context.Context, document string, by Author, options ApplyOptions) (_ Revision, changed bool, _ error) {
	s.revising.Lock()
	defer s.revising.Unlock()
	if err := s.catchUp(ctx); err != nil {
		return Revision{}, false, err
	}
	return s.apply(ctx, document, by, "apply", options)
}

// Rollback applies an earlier revision's policy. With no number, it takes the
// one before the current one.
func (s *Store) Rollback(ctx context.Context, number *uint64, by Author, options ApplyOptions) (_ Revision, changed bool, _ error) {
	s.revising.Lock()
	defer s.revising.Unlock()
	if err := s.catchUp(ctx); err != nil {
		return Revision{}, false, err
	}
	if number == nil {
		current := s.State().Revision.Number
		if current == 0 {
			return Revision{}, false, refusal{ErrNotFound, errors.New("no policy has been applied, so there is none to go back to")}
		}
		number = new(current - 1)
	}
	earlier, err := s.Revision(*number)
	if err != nil {
		return Revision{}, false, err
	}
	return s.apply(ctx, earlier.Document, by, fmt.Sprintf("roll back to revision %d as", *number), options)
}

func (s *Store) apply(ctx context.Context, document string, by Author, verb string, options ApplyOptions) (Revision, bool, error) {
	current := s.State()
	if expected := options.Expected; expected != nil && *expected != current.Revision.Number {
		return Revision{}, false, refusal{ErrConflict, fmt.Errorf(
			"the policy is at revision %d, not %d; look at what changed, and try again", current.Revision.Number, *expected)}
	}
	next, digest, err := s.draft(current, document, by, verb)
	switch {
	case err != nil:
		return Revision{}, false, err
	case digest == digestOf(current.Policy):
		return current.Revision, false, nil
	case options.DryRun:
		return next, true, nil
	}
	return next, true, s.publishRevision(ctx, next)
}

// draft validates document, and returns the revision that it would be.
func (s *Store) draft(on *State, document string, by Author, verb string) (_ Revision, digest string, _ error) {
	p, err := policy.Decode([]byte(document))
	if err == nil && !utf8.ValidString(document) {
		err = errors.New("the policy is not UTF-8")
	}
	if err == nil {
		err = p.CheckRoutes(s.config.Groups)
	}
	if err != nil {
		return Revision{}, "", refusal{ErrInvalid, err}
	}
	current := on.Revision
	next := Revision{Number: current.Number + 1, Document: document, Rules: len(p.Rules), FileDigest: current.FileDigest}
	next.Change, err = by.change(fmt.Sprintf("%s policy revision %d", verb, next.Number))
	return next, digestOf(p), err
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
