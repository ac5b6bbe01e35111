package service

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/wait"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	maxSubscribers = 64
	maxBacklog     = 1024
	expiryInterval = 250 * time.Millisecond
)

// Events passes each event to whoever is watching. The zero Events is ready.
type Events struct {
	// OnPublish, if set before the first event, is told of each. It must not wait or change it.
	OnPublish func(*policyv1.WatchEventsResponse)

	mu          sync.Mutex
	subscribers map[chan *policyv1.WatchEventsResponse]bool
}

// Publish dates the event. It never waits: a subscriber that is behind is dropped.
func (e *Events) Publish(event *policyv1.WatchEventsResponse) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if event.Time = timestamppb.Now(); e.OnPublish != nil {
		e.OnPublish(event)
	}
	for subscriber := range e.subscribers {
		select {
		case subscriber <- event:
		default:
			delete(e.subscribers, subscriber)
			close(subscriber)
		}
	}
}

func (e *Events) subscribe() (events chan *policyv1.WatchEventsResponse, leave func(), _ error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.subscribers) >= maxSubscribers {
		return nil, nil, status.Errorf(codes.ResourceExhausted, "%d clients are already watching events", maxSubscribers)
	}
	if e.subscribers == nil {
		e.subscribers = map[chan *policyv1.WatchEventsResponse]bool{}
	}
	events = make(chan *policyv1.WatchEventsResponse, maxBacklog)
	e.subscribers[events] = true
	return events, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.subscribers, events)
	}, nil
}

func (a *api) WatchEvents(r *policyv1.WatchEventsRequest, stream grpc.ServerStreamingServer[policyv1.WatchEventsResponse]) error {
	events, leave, err := a.Events.subscribe()
	if err != nil {
		return err
	}
	defer leave()
	if err = stream.SendHeader(nil); err == nil && r.GetSince() != nil {
		err = a.sendPast(r.GetSince(), stream)
	}
	for err == nil {
		select {
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		case event, ok := <-events:
			if !ok {
				return status.Errorf(codes.ResourceExhausted, "this client fell %d events behind; watch again", maxBacklog)
			}
			// A stream can outlast its certificate.
			if _, err = a.admit(stream.Context(), policyv1.PolicyService_WatchEvents_FullMethodName); err == nil {
				err = stream.Send(event)
			}
		}
	}
	return err
}

// sendPast sends the events from before the subscription, which brings the later ones.
func (a *api) sendPast(since *durationpb.Duration, stream grpc.ServerStreamingServer[policyv1.WatchEventsResponse]) error {
	subscribed := time.Now()
	history, err := a.history(stream.Context(), since)
	for _, event := range history.GetEvents() {
		if err == nil && event.GetTime().AsTime().Before(subscribed) {
			err = stream.Send(event)
		}
	}
	return err
}

// Run tells of blocks as they expire, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	since := time.Now()
	wait.UntilWithContext(ctx, func(context.Context) {
		now := time.Now()
		for _, block := range s.api.Store.State().Blocks {
			if block.Expires.After(since) && !block.Expires.After(now) {
				s.api.Log.Info("block expired", "target", block.Target.String())
				s.api.Events.Publish(&policyv1.WatchEventsResponse{Event: &policyv1.WatchEventsResponse_BlockExpired{BlockExpired: blockMessage(block)}})
			}
		}
		since = now
	}, expiryInterval)
}
