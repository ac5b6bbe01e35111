// Package audit logs mirrored reads as the apiserver would have, at its level Metadata.
package audit

import (
	"encoding/json"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// mostUserAgent is the apiserver's own limit.
const mostUserAgent = 1024

// A Trail is the events of one request. A nil Trail keeps nothing.
type Trail struct {
	log   *Log
	event *auditv1.Event
}

// Follow takes the caller who the apiserver last said that it is.
func (l *Log) Follow(id string, caller *exchange.Caller, req *exchange.Request) *Trail {
	if l == nil {
		return nil
	}
	return &Trail{l, eventOf(id, caller, req)}
}

// Stale notes whether the read is answered while no apiserver could be asked, and returns t.
func (t *Trail) Stale(stale bool) *Trail {
	if t != nil && stale {
		t.event.Annotations["seawall.dev/stale"] = "true"
	}
	return t
}

// Begin reports whether the read is in the log, and so may be answered.
func (t *Trail) Begin() bool {
	return t == nil || t.log.begin(t.line(auditv1.StageRequestReceived))
}

// Record adds a later stage, and does not wait for it.
func (t *Trail) Record(stage auditv1.Stage) {
	if t != nil {
		t.log.add(t.line(stage))
	}
}

func (t *Trail) line(stage auditv1.Stage) []byte {
	event := *t.event
	if event.Stage, event.StageTimestamp = stage, metav1.NowMicro(); stage != auditv1.StageRequestReceived {
		event.ResponseStatus = &metav1.Status{Code: http.StatusOK} // the mirror makes up no error
	}
	line, err := json.Marshal(&event)
	if err != nil {
		panic(err) // it holds only text and times
	}
	return append(line, '\n')
}

func eventOf(id string, caller *exchange.Caller, req *exchange.Request) *auditv1.Event {
	info, agent := req.Info, req.UserAgent()
	event := &auditv1.Event{
		TypeMeta: metav1.TypeMeta{APIVersion: auditv1.SchemeGroupVersion.String(), Kind: "Event"},
		Level:    auditv1.LevelMetadata, AuditID: types.UID(id), RequestURI: req.URL.RequestURI(), Verb: info.Verb,
		User:      authenticationv1.UserInfo{Username: caller.User.Name, UID: caller.User.UID, Groups: caller.Groups(), Extra: map[string]authenticationv1.ExtraValue{}},
		SourceIPs: []string{req.Source.Addr().String()}, UserAgent: agent[:min(len(agent), mostUserAgent)],
		ObjectRef: &auditv1.ObjectReference{
			APIGroup: info.APIGroup, APIVersion: info.APIVersion, Resource: info.Resource, Namespace: info.Namespace, Name: info.Name,
		},
		RequestReceivedTimestamp: metav1.NewMicroTime(req.Arrived),
		Annotations:              map[string]string{"seawall.dev/mirrored": "true", "authorization.k8s.io/decision": "allow"},
	}
	for key, values := range caller.User.Extra {
		event.User.Extra[key] = values
	}
	return event
}
