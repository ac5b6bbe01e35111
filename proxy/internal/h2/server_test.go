package h2

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

var noWindow = http2.Setting{ID: http2.SettingInitialWindowSize}

func TestMalformedRequestsReachNoHandler(t *testing.T) {
	const reset = "1 PROTOCOL_ERROR"
	for name, tt := range map[string]struct {
		fields []string
		want   string
	}{
		"no method":             {target("", "/"), reset},
		"a method with a space": {target("GET /other", "/"), reset},
		"a relative path":       {target("GET", "api"), reset},
		"a URL for a path":      {target("GET", "https://other/api"), reset},
		"a line in the path":    {target("GET", "/ HTTP/1.1\r\nX-Remote-User: admin"), reset},
		"two paths":             {target("GET", "/", ":path", "/other"), reset},
		"a user in the host":    {[]string{":method", "GET", ":scheme", "https", ":authority", "a@b", ":path", "/"}, reset},
		"a line in a value":     {target("GET", "/", "a", "b\r\nx-remote-user: admin"), reset},
		"a colon in a name":     {target("GET", "/", "x-remote-user: admin", "b"), reset},
		"a capital in a name":   {target("GET", "/", "X-Remote-User", "admin"), reset},
		"two lengths":           {target("GET", "/", "content-length", "0", "content-length", "5"), reset},
		"a signed length":       {target("GET", "/", "content-length", "+0"), reset},
		"a length and no body":  {target("POST", "/", "content-length", "5"), reset},
		"an extended CONNECT":   {target("CONNECT", "/", ":protocol", "websocket"), reset},
		"chunks":                {target("POST", "/", "transfer-encoding", "chunked"), reset},
		"an upgrade":            {target("GET", "/", "upgrade", "SPDY/3.1"), reset},
		"too many fields":       {target("GET", "/", slices.Repeat([]string{"a", "b"}, testHeader/fieldOverhead+10)...), "1 431"},
	} {
		inBubble(t, name, func(t *testing.T) {
			client, _ := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
			check(t, client.headers(1, true, tt.fields...))
			if got := client.news(); len(got) == 0 || got[0] != tt.want {
				t.Errorf("got %q, want %s", got, tt.want)
			}
			check(t, client.get(3, "/"))
			client.expect("3 204 end")
		})
	}
}

func TestABodyIsAsLongAsItSaysOrAnError(t *testing.T) {
	for name, sent := range map[string]string{"shorter": "abc", "longer": "abcde"} {
		inBubble(t, name, func(t *testing.T) {
			client, _ := clientOf(t, func(_ http.ResponseWriter, r *http.Request) {
				if body, err := io.ReadAll(r.Body); err == nil {
					t.Errorf("%q passed for whole", body)
				}
			})
			check(t, client.headers(1, false, target("POST", "/", "content-length", "4")...))
			client.expect()
			check(t, client.WriteData(1, true, []byte(sent)))
			client.expect("1 PROTOCOL_ERROR")
		})
	}
}

func TestResetsStartNoMoreHandlersThanThereAreStreams(t *testing.T) {
	for name, reset := range map[string]func(*peer, uint32) error{
		"by the client":     func(p *peer, id uint32) error { return p.WriteRSTStream(id, http2.ErrCodeCancel) },
		"that it provokes":  func(p *peer, id uint32) error { return p.WriteWindowUpdate(id, 0) },
		"for data too late": func(p *peer, id uint32) error { return p.WriteData(id, false, nil) },
	} {
		inBubble(t, name, func(t *testing.T) {
			var started atomic.Int32
			client, _ := clientOf(t, func(http.ResponseWriter, *http.Request) {
				started.Add(1)
				<-t.Context().Done()
			})
			for id := uint32(1); id < 100; id += 2 {
				check(t, errors.Join(client.get(id, "/"), reset(client, id)))
			}
			if got := client.news(); started.Load() != testStreams || !strings.HasSuffix(got[len(got)-1], "ENHANCE_YOUR_CALM") {
				t.Errorf("%d handlers run, and the client got %q", started.Load(), got)
			}
		})
	}
}

func TestARequestWaitsForTheHandlerOfOneThatWasCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := clientOf(t, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		for _, id := range []uint32{1, 3, 5, 7, 9} {
			check(t, client.get(id, "/"))
		}
		client.expect("9 REFUSED_STREAM")
		for _, id := range []uint32{1, 3, 5, 7} {
			check(t, client.WriteRSTStream(id, http2.ErrCodeCancel))
		}
		check(t, client.get(11, "/"))
		time.Sleep(2*time.Second - time.Millisecond)
		client.expect()
		time.Sleep(time.Millisecond)
		client.expect("11 200 end")
	})
}

func TestAFloodWhoseAnswersAreNotReadEndsTheConnection(t *testing.T) {
	for name, send := range map[string]func(p *peer, id uint32) error{
		"pings":              func(p *peer, _ uint32) error { return p.WritePing(false, [8]byte{}) },
		"settings":           func(p *peer, _ uint32) error { return p.WriteSettings() },
		"malformed requests": func(p *peer, id uint32) error { return p.get(id, "") },
	} {
		inBubble(t, name, func(t *testing.T) {
			client, s := clientOf(t, nil)
			client.deaf.Store(true)
			for i := range uint32(3 * maxControls) {
				if send(client, 2*i+1) != nil {
					break
				}
			}
			if time.Sleep(2 * lingerTime); s.onlyConn() != nil {
				t.Error("it is still open")
			}
		})
	}
}

func TestEndlessHeadersEndTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := clientOf(t, nil)
		check(t, client.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: encode(target("GET", "/")...)}))
		for range testHeader / 100 {
			check(t, client.WriteContinuation(1, false, encode("a", strings.Repeat("x", 200))))
		}
		client.expect("goaway 0 PROTOCOL_ERROR")
	})
}

func TestASenderPastItsWindowsIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := clientOf(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		check(t, client.headers(1, false, target("POST", "/")...))
		client.sendBytes(streamWindow)
		client.expect()
		client.sendBytes(1)
		client.expect("1 FLOW_CONTROL_ERROR")
	})
}

func TestBodiesThatWaitToBeReadHoldUpNoOtherOnTheirConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, s := clientOf(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		check(t, client.headers(1, false, target("POST", "/")...))
		client.sendBytes(streamWindow)
		client.expect()
		c := &s.onlyConn().conn
		c.mu.Lock()
		defer c.mu.Unlock()
		if want := int32((testStreams - 1) * streamWindow); c.inflow.available < want {
			t.Errorf("the other streams have %d bytes, want %d", c.inflow.available, want)
		}
	})
}

func TestBodiesThatNobodyReadsGiveTheirWindowBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, s := clientOf(t, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		check(t, client.headers(1, false, target("POST", "/")...))
		client.sendBytes(streamWindow / 2)
		check(t, client.WriteDataPadded(1, false, []byte("x"), make([]byte, 100)))
		time.Sleep(time.Second)
		client.expect("1 200 end", "1 NO_ERROR")
		client.sendBytes(100)
		expectWholeWindow(t, &s.onlyConn().conn, int32(s.window()))
	})
}

func expectWholeWindow(t *testing.T, c *conn, size int32) {
	t.Helper()
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	if lost := size - c.inflow.available - c.inflow.owed; lost != 0 || len(c.streams)+len(c.line) > 0 {
		t.Errorf("%d bytes of the window are lost, %d streams are open and %d wait", lost, len(c.streams), len(c.line))
	}
}

func TestAShortAnswerHoldsUpNoHandlerAndIsGivenUpInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var returned atomic.Bool
		client, _ := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			answerWith(heldBytes)(w, r)
			returned.Store(true)
		}, noWindow)
		check(t, client.get(1, "/"))
		if client.expect("1 200"); !returned.Load() {
			t.Error("the handler waits")
		}
		time.Sleep(writeTimeout)
		client.expect("1 INTERNAL_ERROR")
	})
}

func TestAnAnswerThatIsHeldUpKeepsNoUnreadBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, s := clientOf(t, answerWith(1), noWindow)
		check(t, client.headers(1, false, target("POST", "/")...))
		client.expect("1 200")
		client.sendBytes(streamWindow)
		client.expect()
		c := s.onlyConn()
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.streams[1].received.empty() {
			t.Error("it keeps the body")
		}
	})
}

func TestRequestsAreHeldByTheirDecodedSizeUntilTheyAreOver(t *testing.T) {
	const cookieBytes, budget = 2000, 200 << 10
	synctest.Test(t, func(t *testing.T) {
		var held atomic.Int64
		client, s := clientOf(t, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		s.onlyConn().mu.Lock()
		s.Hold = func(_ net.Conn, bytes int) bool { return held.Add(int64(bytes)) <= budget }
		s.onlyConn().mu.Unlock()
		var block bytes.Buffer
		table, id := hpack.NewEncoder(&block), uint32(1)
		sendAndReset := func() {
			block.Reset()
			for pair := range slices.Chunk(target("GET", "/", slices.Repeat([]string{"cookie", strings.Repeat("x", cookieBytes)}, 3)...), 2) {
				check(t, table.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]}))
			}
			check(t, client.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true}))
			check(t, client.WriteRSTStream(id, http2.ErrCodeCancel))
			id += 2
		}
		for range testStreams + 1 { // the last one waits
			sendAndReset()
		}
		if client.expect(); held.Load() < (testStreams+1)*(8<<10+3*cookieBytes) {
			t.Errorf("only %d bytes are held", held.Load())
		}
		sendAndReset()
		client.expect()
		c := s.onlyConn()
		c.mu.Lock()
		if reset := c.waiting[0]; reset.request != nil || reset.method != "" {
			t.Error("a stream that was reset while it waited keeps what is no longer counted")
		}
		c.mu.Unlock()
		time.Sleep(time.Second)
		if client.expect(); held.Load() != 0 {
			t.Errorf("%d bytes are still held", held.Load())
		}
		held.Store(budget)
		check(t, client.get(id, "/"))
		client.expect("13 REFUSED_STREAM")
	})
}

func TestDeadlinesEndAWaitForTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			check(t, control.SetReadDeadline(time.Now().Add(time.Second)))
			_, readErr := r.Body.Read(make([]byte, 1))
			time.AfterFunc(time.Second, func() { _ = control.SetWriteDeadline(time.Now()) })
			_, writeErr := w.Write(make([]byte, 2*heldBytes))
			if !errors.Is(readErr, os.ErrDeadlineExceeded) || !errors.Is(writeErr, os.ErrDeadlineExceeded) || r.Context().Err() == nil {
				t.Errorf("got %v and %v", readErr, writeErr)
			}
		}, noWindow)
		check(t, client.headers(1, false, target("POST", "/", "expect", "100-continue")...))
		client.expect("1 100")
		time.Sleep(2 * time.Second)
		client.expect("1 200", "1 INTERNAL_ERROR")
	})
}

func TestStreamsTakeTurnsAtTheConnectionsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			answerWith(map[string]int{"/list": 1 << 20, "/lease": 10}[r.URL.Path])(w, r)
		}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
		check(t, client.get(1, "/list"))
		client.news()
		check(t, client.get(3, "/lease"))
		client.expect("3 200")
		for _, want := range [][]string{{"1 100 bytes"}, {"3 10 bytes end", "1 90 bytes"}} {
			check(t, client.WriteWindowUpdate(0, 100))
			client.expect(want...)
		}
	})
}

func TestConnectionsThatDoNothingEnd(t *testing.T) {
	modern := tls.ConnectionState{Version: tls.VersionTLS13}
	inBubble(t, "without a preface", func(t *testing.T) {
		client, _ := connectTo(t, modern, nil)
		time.Sleep(prefaceTimeout)
		client.expect("closed")
	})
	inBubble(t, "on a weak cipher", func(t *testing.T) {
		client, _ := connectTo(t, tls.ConnectionState{Version: tls.VersionTLS12, CipherSuite: tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA}, nil)
		client.expect("goaway 0 INADEQUATE_SECURITY")
	})
	inBubble(t, "when idle", func(t *testing.T) {
		client, _ := clientOf(t, func(http.ResponseWriter, *http.Request) { time.Sleep(2 * idleTimeout) })
		check(t, client.get(1, "/"))
		time.Sleep(3*idleTimeout - time.Second)
		client.expect("1 200 end")
		time.Sleep(time.Second + lingerTime)
		client.expect("goaway 1 NO_ERROR", "closed")
	})
	inBubble(t, "when the client stops reading", func(t *testing.T) {
		client, s := clientOf(t, answerWith(2*batchBytes))
		client.deaf.Store(true)
		check(t, client.get(1, "/"))
		if time.Sleep(writeTimeout - time.Second); s.onlyConn() == nil {
			t.Error("it ended early")
		}
		if time.Sleep(2 * time.Second); s.onlyConn() != nil {
			t.Error("it is still open")
		}
	})
}

func TestGoAwayLetsOpenStreamsFinishAndTakesNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/slow":
				time.Sleep(time.Minute)
			case "/dismissed":
				w.Header().Set("Connection", "close")
			default:
				t.Error("a request after the GOAWAY was served")
			}
		})
		check(t, errors.Join(client.get(1, "/slow"), client.get(3, "/dismissed")))
		client.expect("goaway 3 NO_ERROR", "3 200 end")
		check(t, errors.Join(client.headers(5, false, target("POST", "/late")...), client.WriteData(5, false, []byte("x")), client.headers(5, true, "a", "b")))
		time.Sleep(time.Minute + lingerTime)
		client.expect("1 200 end", "closed")
	})
}

func TestTheLastAnswerWaitsForAClientThatPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, s := clientOf(t, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		check(t, client.get(1, "/"))
		synctest.Wait()
		client.deaf.Store(true)
		s.shutdown()
		time.Sleep(writeTimeout / 2)
		if frame, err := http2.NewFramer(nil, client.socket).ReadFrame(); err != nil || frame.Header().Type != http2.FrameHeaders {
			t.Errorf("got %v and %v", frame, err)
		}
	})
}

func TestInvalidSettingsNeverApply(t *testing.T) {
	for _, setting := range []http2.Setting{
		{ID: http2.SettingMaxFrameSize}, {ID: http2.SettingMaxFrameSize, Val: 1 << 24}, {ID: http2.SettingEnablePush, Val: 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, s := clientOf(t, nil)
			c := s.onlyConn()
			before := c.peer
			check(t, client.WriteSettings(http2.Setting{ID: http2.SettingMaxConcurrentStreams}, setting))
			if client.expect("goaway 0 PROTOCOL_ERROR"); c.peer != before {
				t.Errorf("after %v, it has %+v", setting, c.peer)
			}
		})
	}
}

func TestAnAnswerThatIsNotWholeIsReset(t *testing.T) {
	for name, spoil := range map[string]func(http.ResponseWriter){
		"aborted":  func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"panicked": func(http.ResponseWriter) { panic("a fault") },
		"short":    func(w http.ResponseWriter) { w.Header().Set("Content-Length", "5") },
		"aborted while suspended": func(w http.ResponseWriter) {
			w.(*response).Suspend(func(func()) bool { panic(http.ErrAbortHandler) })
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			client, _ := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { spoil(w) })
			for id := uint32(1); id < 4*testStreams; id += 2 { // each frees its place
				check(t, client.get(id, "/"))
				if got := client.news(); len(got) != 1 || !strings.HasSuffix(got[0], "INTERNAL_ERROR") {
					t.Fatalf("got %q", got)
				}
			}
		})
	}
}

func TestASuspendedResponseNeedsNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wakes, events := make(chan func(), 10), make(chan string, 2)
		client, s := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.(*response).Suspend(func(wake func()) bool {
				for len(events) > 0 {
					event := <-events
					if event == "" {
						return true
					}
					_, _ = io.WriteString(w, event)
				}
				wakes <- wake
				return http.NewResponseController(w).Flush() != nil
			})
		})
		s.workers.keep(false)
		before := runtime.NumGoroutine()
		check(t, client.get(1, "/"))
		if client.expect("1 200"); runtime.NumGoroutine() > before {
			t.Errorf("it has %d", runtime.NumGoroutine()-before)
		}
		wake := <-wakes
		for _, step := range [][2]string{{"event", "1 5 bytes"}, {"", "1 0 bytes end"}} {
			events <- step[0]
			wake()
			client.expect(step[1])
		}
		wake()
		if client.expect(); len(wakes) != 1 {
			t.Errorf("it was called %d times more", len(wakes)-1)
		}
	})
}
