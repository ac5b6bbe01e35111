package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/replica"
)

// peerHistoryWait, or less of the caller's time, leaves room for an answer without a stuck replica.
const peerHistoryWait = 45 * time.Second

// ownHistory is for the other replicas.
func (s *Server) ownHistory(ctx context.Context, since time.Time) ([]byte, error) {
	summary, err := s.parts.history.Since(ctx, since)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(summary.Result())
}

// wholeHistory sums up that of every replica that answers, and names the rest.
func (s *Server) wholeHistory(ctx context.Context, since time.Time) (*policyv1.History, error) {
	var names []string
	var heard []replica.Report
	if member := s.parts.inspector.Member; member != nil {
		for _, peer := range member.Peers() {
			names = append(names, peer.Name)
		}
		heard = member.View().Heard
	}
	for _, report := range heard {
		if !slices.Contains(names, report.Name) {
			names = append(names, report.Name)
		}
	}
	parts, errs := make([]*policyv1.History, len(names)), make([]error, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() { parts[i], errs[i] = s.historyOf(ctx, name, heard, since) })
	}
	summary, err := s.parts.history.Since(ctx, since)
	if asking.Wait(); err != nil {
		return nil, err
	}
	for i, name := range names {
		if errs[i] != nil {
			summary.AddGap(fmt.Sprintf("The replica %s is left out: %v.", name, errs[i]))
		} else {
			summary.AddReplica(parts[i])
		}
	}
	return summary.Result(), nil
}

func (s *Server) historyOf(ctx context.Context, name string, heard []replica.Report, since time.Time) (*policyv1.History, error) {
	i := slices.IndexFunc(heard, func(r replica.Report) bool { return r.Name == name && r.Endpoint != nil })
	if i < 0 {
		return nil, errors.New("it is not reporting to this replica, so ask it yourself")
	}
	timeout := peerHistoryWait
	if deadline, set := ctx.Deadline(); set {
		timeout = min(timeout, time.Until(deadline)*3/4)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	encoded, err := s.peers.HistoryOf(ctx, *heard[i].Endpoint, since)
	if err != nil {
		return nil, err
	}
	part := new(policyv1.History)
	return part, proto.Unmarshal(encoded, part)
}
