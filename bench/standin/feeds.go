package standin

import (
	"fmt"
	"net/http"
	"sync"
)

const (
	feedsPath = "/api/v1/namespaces/stand-in/pods"
	// EventBytes is the size of each event of a feed.
	EventBytes = 1000
)

var event = make([]byte, EventBytes)

// feeds are the open watches that get events when told to.
type feeds struct {
	bySelector sync.Map // string -> chan struct{}
}

func selectorOf(feed int) string { return fmt.Sprint("feed-", feed) }

// FeedPath returns the path of a watch whose events come from Send.
func FeedPath(feed int) string {
	return feedsPath + "?watch=true&resourceVersion=4711&labelSelector=" + selectorOf(feed)
}

// Send gives an open watch one event. Its last one must have been read.
func (s *Server) Send(feed int) {
	if due, open := s.feeds.bySelector.Load(selectorOf(feed)); open {
		due.(chan struct{}) <- struct{}{}
	}
}

func (f *feeds) serve(w http.ResponseWriter, r *http.Request) {
	selector, due := r.URL.Query().Get("labelSelector"), make(chan struct{}, 1)
	f.bySelector.Store(selector, due)
	defer f.bySelector.CompareAndDelete(selector, due)
	setHeaders(w.Header())
	for http.NewResponseController(w).Flush() == nil {
		select {
		case <-due:
			_, _ = w.Write(event) // the flush fails too
		case <-r.Context().Done():
			return
		}
	}
}
