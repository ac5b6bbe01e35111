package chain

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"seawall.dev/seawall/proxy/internal/exchange"
)

type suspendable struct {
	http.ResponseWriter
	resume exchange.ResumeFunc
}

func (s *suspendable) Suspend(resume exchange.ResumeFunc) { s.resume = resume }

func TestStagesEndAfterASuspendedAnswerInTheUsualOrder(t *testing.T) {
	for _, tt := range []struct{ suspends, breaks bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
		var story []string
		tell := func(what string) func() { return func() { story = append(story, what) } }
		stage := func(name string) Stage {
			return Stage{Name: name, Serve: func(next exchange.Handler) exchange.Handler {
				return func(w http.ResponseWriter, req *exchange.Request) {
					req.OnEnd(tell("end of " + name))
					defer req.Finally(tell(name))
					next(w, req)
				}
			}}
		}
		answer := Stage{Name: "answer", Serve: func(exchange.Handler) exchange.Handler {
			return func(_ http.ResponseWriter, req *exchange.Request) {
				req.Suspend(func(wake func()) bool {
					if tell("event")(); len(story) == 2 && tt.breaks {
						panic(http.ErrAbortHandler)
					}
					wake()
					return len(story) == 2
				})
			}
		}}
		func() {
			defer func() {
				if broke := recover() != nil; broke != tt.breaks {
					t.Errorf("%+v: it broke: %v", tt, broke)
				}
			}()
			serve := Chain{stage("outer"), stage("inner"), answer}.Handler()
			if !tt.suspends {
				serve(httptest.NewRecorder(), new(exchange.Request))
				return
			}
			w := new(suspendable)
			if serve(w, new(exchange.Request)); len(story) > 0 || w.resume(func() {}) || !w.resume(func() {}) {
				t.Errorf("%+v: it did not wait to be called twice", tt)
			}
		}()
		if want := []string{"event", "event", "inner", "outer", "end of inner", "end of outer"}; !slices.Equal(story, want) {
			t.Errorf("%+v: got %q", tt, story)
		}
	}
}
