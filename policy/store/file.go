package store

import (
	"context"
	"errors"
	"slices"
	"time"
)

// fileKey has the digest of the last file that this replica dealt with.
const fileKey = localPrefix + "file"

type pendingFile struct {
	document, digest string
	by               Author
	// first says that this replica has seen no file before.
	first bool
}

// ApplyFile applies a file's policy if it differs from the last one that came
// from a file. Comments and layout make no difference. With etcd, it is applied
// once that can be reached, or at once if there is no policy at all yet.
func (s *Store) ApplyFile(document string, by Author) error {
	s.revising.Lock()
	defer s.revising.Unlock()
	_, p, err := s.draft(s.State(), document, by)
	if err != nil {
		return err
	}
	digest := digestOf(p)
	if s.config.FileOnly {
		return s.applyOnlyFile(document, digest, by)
	}
	var last string
	if err := s.disk.read(func(v view) error { last = string(v.get(fileKey)); return nil }); err != nil || last == digest {
		s.pending = nil
		return err
	}
	file := &pendingFile{document, digest, by, last == ""}
	if s.shared == nil {
		if err := s.applyFile(file, s.commitRevision); err != nil {
			return err
		}
		return s.putLocal(fileKey, []byte(digest))
	}
	s.pending = file
	defer s.shared.requestSync()
	if s.State().latest().Number == 0 && !s.Connected() {
		return s.applyFile(file, s.commitRevision)
	}
	return nil
}

// applyOnlyFile also replaces a policy that was applied after the file, which the other replicas lack.
func (s *Store) applyOnlyFile(document, digest string, by Author) error {
	if state := s.State(); digestOf(state.Policy) != digest || state.latest().Trial != nil {
		next, _, err := s.draft(state, document, by)
		if err == nil {
			err = s.setAside("with --peers the policy comes from --policy, which replaces the one that was applied")
		}
		if next.FileDigest = digest; err == nil {
			err = s.commitRevision(next)
		}
		if err != nil {
			return err
		}
	}
	return s.putLocal(fileKey, []byte(digest))
}

func (s *Store) applyFile(file *pendingFile, commit func(Revision) error) error {
	next, _, err := s.draft(s.State(), file.document, file.by)
	if err != nil || next.FileDigest == file.digest {
		return err
	}
	if file.first { // a new replica may start with an old file, which the others have since replaced
		earlier, err := s.Revisions()
		if err != nil || slices.ContainsFunc(earlier, func(r Revision) bool { return r.FileDigest == file.digest }) {
			return err
		}
	}
	next.FileDigest = file.digest
	return commit(next)
}

func (s *Store) applyPendingFile(ctx context.Context) error {
	if !s.revising.TryLock() { // whoever has it may be waiting for etcd, and blocks must not
		time.AfterFunc(reconnectGap, s.shared.requestSync)
		return nil
	}
	defer s.revising.Unlock()
	file := s.pending
	if file == nil {
		return nil
	}
	switch err := s.applyFile(file, func(r Revision) error { return s.publishRevision(ctx, r) }); {
	case errors.Is(err, ErrConflict):
		return nil // the watch reports the other replica's revision, and starts another round
	case errors.Is(err, errOversized):
		s.shared.Log.Error("cannot apply the policy file", "error", err)
		s.pending = nil
		return nil
	case err != nil:
		return err
	}
	s.pending = nil
	return s.putLocal(fileKey, []byte(file.digest))
}
