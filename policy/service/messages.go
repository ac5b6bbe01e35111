package service

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

var targetKinds = map[policyv1.TargetKind]store.Kind{
	policyv1.TargetKind_TARGET_KIND_SERVICE_ACCOUNT: store.ServiceAccount,
	policyv1.TargetKind_TARGET_KIND_USER:            store.User,
	policyv1.TargetKind_TARGET_KIND_GROUP:           store.Group,
	policyv1.TargetKind_TARGET_KIND_NAMESPACE:       store.Namespace,
	policyv1.TargetKind_TARGET_KIND_USER_AGENT:      store.UserAgent,
	policyv1.TargetKind_TARGET_KIND_SOURCE:          store.Source,
}

func targetOf(target *policyv1.Target) (store.Target, error) {
	return store.NewTarget(targetKinds[target.GetKind()], target.GetName())
}

func messages[T any, M proto.Message](values []T, convert func(T) M) (converted []M) {
	for _, value := range values {
		converted = append(converted, convert(value))
	}
	return converted
}

func changeMessage(c store.Change) *policyv1.Change {
	if c.Time.IsZero() {
		return nil
	}
	return &policyv1.Change{Who: c.Who, Time: timestamppb.New(c.Time), Reason: c.Reason, Action: c.Action}
}

func revisionMessage(r store.Revision) *policyv1.Revision {
	message := &policyv1.Revision{Number: r.Number, Document: r.Document, Rules: uint32(r.Rules), Change: changeMessage(r.Change)}
	if r.Trial != nil {
		message.Trial = &policyv1.Trial{Deadline: timestamppb.New(r.Trial.Deadline), Fallback: r.Trial.Fallback}
	}
	return message
}

func unconfirmedMessage(state *store.State) *policyv1.Revision {
	latest := *cmp.Or(state.Lapsed, &state.Revision)
	if latest.Trial == nil {
		return nil
	}
	latest.Document = ""
	return revisionMessage(latest)
}

func blockMessage(b store.Block) *policyv1.Block {
	target := &policyv1.Target{Name: b.Target.Name}
	for number, kind := range targetKinds {
		if kind == b.Target.Kind {
			target.Kind = number
		}
	}
	return &policyv1.Block{Target: target, ExpireTime: timestamppb.New(b.Expires), Force: b.Force, Change: changeMessage(b.Change)}
}

func lockdownMessage(state *store.State) *policyv1.Lockdown {
	l := &state.Lockdown
	message := &policyv1.Lockdown{State: policyv1.LockdownState_LOCKDOWN_STATE_OFF, Change: changeMessage(l.Change)}
	if !l.Ends.IsZero() {
		readmitted := l.Ends.Add(state.ReadmitOver())
		message.EndTime, message.ReadmitTime = timestamppb.New(l.Ends), timestamppb.New(readmitted)
		if time.Now().Before(readmitted) {
			message.State = policyv1.LockdownState_LOCKDOWN_STATE_READMITTING
		}
	}
	if l.On() {
		message.State = policyv1.LockdownState_LOCKDOWN_STATE_ON
	}
	return message
}
