// Package audit logs mirrored reads as the apiserver would have, at its level Metadata.
package audit

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/time/rate"
	"gopkg.in/natefinch/lumberjack.v2"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	fileMegabytes, oldFiles = 100, 10
	// mostUserAgent is the apiserver's own limit.
	mostUserAgent = 1024
)

// A Log is a file of events, one to a line. A nil Log keeps nothing.
type Log struct {
	file    io.WriteCloser
	log     *slog.Logger
	logRate rate.Sometimes
}

// Open appends to a file, which it rotates.
func Open(path string, log *slog.Logger) (*Log, error) {
	file := &lumberjack.Logger{Filename: path, MaxSize: fileMegabytes, MaxBackups: oldFiles}
	_, err := file.Write(nil) // it opens the file only then
	return &Log{file: file, log: log, logRate: rate.Sometimes{Interval: time.Minute}}, err
}

// Close closes the file.
func (l *Log) Close() error {
	if l == nil {
		return nil
	}
	return l.file.Close()
}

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

// Record writes one stage, and reports whether that worked.
func (t *Trail) Record(stage auditv1.Stage) bool {
	if t == nil {
		return true
	}
	l, event := t.log, *t.event
	if event.Stage, event.StageTimestamp = stage, metav1.NowMicro(); stage != auditv1.StageRequestReceived {
		event.ResponseStatus = &metav1.Status{Code: http.StatusOK} // the mirror makes up no error
	}
	line, err := json.Marshal(&event)
	if err == nil {
		_, err = l.file.Write(append(line, '\n'))
	}
	if err != nil {
		l.logRate.Do(func() { l.log.Error("cannot write the mirror's audit log; its reads are forwarded", "error", err) })
	}
	return err == nil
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
