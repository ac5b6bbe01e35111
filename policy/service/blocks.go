package service

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func (a *api) AddBlock(ctx context.Context, r *policyv1.AddBlockRequest) (*policyv1.AddBlockResponse, error) {
	target, err := targetOf(r.GetTarget())
	if err != nil {
		return nil, statusOf(err)
	}
	block, err := store.NewBlock(target, r.GetDuration().AsDuration(), r.GetForce(), authorOf(ctx, r.GetReason()))
	if err != nil {
		return nil, statusOf(err)
	}
	response := &policyv1.AddBlockResponse{Block: blockMessage(block)}
	response.Impact, response.NeedsForce = a.Proxy.BlockImpact(target)
	switch {
	case r.GetDryRun():
		return response, nil
	case response.NeedsForce && !r.GetForce():
		return nil, status.Errorf(codes.FailedPrecondition,
			"%s takes in nodes or control-plane identities, which the cluster needs; narrow it, or use force", target)
	}
	response.Fleet, err = a.replicate(ctx, a.Store.AddBlock(block))
	return response, err
}

func (a *api) ListBlocks(context.Context, *policyv1.ListBlocksRequest) (*policyv1.ListBlocksResponse, error) {
	return &policyv1.ListBlocksResponse{Blocks: messages(a.Store.Blocks(), blockMessage)}, nil
}

func (a *api) RemoveBlock(ctx context.Context, r *policyv1.RemoveBlockRequest) (*policyv1.RemoveBlockResponse, error) {
	target, err := targetOf(r.GetTarget())
	if err != nil {
		return nil, statusOf(err)
	}
	block, err := a.Store.RemoveBlock(target, authorOf(ctx, r.GetReason()))
	peers, err := a.replicate(ctx, err)
	return &policyv1.RemoveBlockResponse{Block: blockMessage(block), Fleet: peers}, err
}

func (a *api) GetLockdown(context.Context, *policyv1.GetLockdownRequest) (*policyv1.GetLockdownResponse, error) {
	return &policyv1.GetLockdownResponse{Lockdown: lockdownMessage(a.Store.State())}, nil
}

func (a *api) StartLockdown(ctx context.Context, r *policyv1.StartLockdownRequest) (*policyv1.StartLockdownResponse, error) {
	var duration *time.Duration
	if r.GetDuration() != nil {
		duration = new(r.GetDuration().AsDuration())
	}
	state := *a.Store.State()
	var err error
	if state.Lockdown, err = store.NewLockdown(duration, authorOf(ctx, r.GetReason())); err != nil {
		return nil, statusOf(err)
	}
	response := &policyv1.StartLockdownResponse{Lockdown: lockdownMessage(&state), Impact: a.Proxy.LockdownImpact()}
	if !r.GetDryRun() {
		response.Fleet, err = a.replicate(ctx, a.Store.StartLockdown(state.Lockdown))
	}
	return response, err
}

func (a *api) LiftLockdown(ctx context.Context, r *policyv1.LiftLockdownRequest) (*policyv1.LiftLockdownResponse, error) {
	peers, err := a.replicate(ctx, a.Store.LiftLockdown(authorOf(ctx, r.GetReason())))
	return &policyv1.LiftLockdownResponse{Lockdown: lockdownMessage(a.Store.State()), Fleet: peers}, err
}

func (a *api) SetMode(ctx context.Context, r *policyv1.SetModeRequest) (*policyv1.SetModeResponse, error) {
	var observing *bool
	switch r.GetMode() {
	case policyv1.Mode_MODE_OBSERVE, policyv1.Mode_MODE_ENFORCE:
		observing = new(r.GetMode() == policyv1.Mode_MODE_OBSERVE)
	case policyv1.Mode_MODE_DEFAULT:
	default:
		return nil, status.Error(codes.InvalidArgument, "the mode must be MODE_OBSERVE, MODE_ENFORCE or MODE_DEFAULT")
	}
	peers, err := a.replicate(ctx, a.Store.SetMode(observing, authorOf(ctx, r.GetReason())))
	return &policyv1.SetModeResponse{Fleet: peers}, err
}

// replicate waits briefly for a successful change to reach the other replicas, and describes them.
func (a *api) replicate(ctx context.Context, outcome error) (*policyv1.Fleet, error) {
	peers := a.Proxy.Replicas()
	switch {
	case peers == nil || outcome != nil:
	case peers.Direct:
		confirmed := a.AwaitPeers(ctx)
		for _, peer := range peers.Peers {
			peer.Heard = slices.Contains(confirmed, peer.Name)
		}
	default:
		peers.Shared = a.Store.AwaitEtcd(ctx)
	}
	return peers, statusOf(outcome)
}
