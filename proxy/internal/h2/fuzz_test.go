package h2

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
)

// play sends a frame for each three bytes of a script. Most are well formed, so that it gets far.
func play(p *peer, script []byte, opening func(choice byte) []string) {
	next := uint32(1)
	for step := range slices.Chunk(script, 3) {
		if len(step) < 3 {
			return
		}
		id, choice := max(next, uint32(step[1]%4)*2+3)-uint32(step[1]%4)*2-2, step[2]
		amount, end := uint32(choice)<<(step[1]/16), choice%2 == 0
		var err error
		switch step[0] % 32 {
		case 0, 1, 2, 3, 4, 5, 6:
			err = p.headers(next, end, opening(choice/2)...)
			next += 2
		case 7, 8, 9, 10, 11, 12:
			err = p.WriteData(id, choice%4 == 0, make([]byte, amount%initialFrameSize))
		case 13:
			err = p.WriteDataPadded(id, end, []byte("data"), make([]byte, choice))
		case 14, 15, 16:
			err = p.WriteWindowUpdate(id, amount)
		case 17, 18, 19:
			err = p.WriteWindowUpdate(0, amount+1)
		case 20, 21:
			err = p.WriteRSTStream(id, http2.ErrCode(choice%14))
		case 22:
			err = p.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: amount})
		case 23:
			err = p.WriteSettings(http2.Setting{ID: http2.SettingID(choice % 8), Val: amount &^ 7})
		case 24, 25, 26:
			time.Sleep(time.Duration(amount%5000) * time.Millisecond)
		case 27, 28:
			synctest.Wait()
		case 29:
			err = p.headers(id, end, "trailer-field", "value")
		case 30:
			err = p.WritePing(end, [8]byte{})
		default:
			err = p.WriteRawFrame(http2.FrameType(choice%12), http2.Flags(step[1]), id*uint32(choice/128), script[:min(len(script), int(choice/12%11))])
		}
		if err != nil {
			return
		}
	}
}

func addScripts(f *testing.F) {
	for seed := range byte(100) {
		script := make([]byte, 120)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(script)
		script[0] = 0
		f.Add(script)
	}
}

// The bubble fails the test if a goroutine outlasts its connection.
func FuzzServerLeaksNothing(f *testing.F) {
	addScripts(f)
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			client, s := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
				switch control := http.NewResponseController(w); r.URL.Path {
				case "/0":
					_, _ = io.Copy(w, r.Body)
				case "/1":
					answerWith(100_000)(w, r)
				case "/2":
					_ = control.Flush()
					time.Sleep(time.Second)
					panic(http.ErrAbortHandler)
				case "/3":
					r.Body.Close()
					<-r.Context().Done()
				}
			})
			c := s.onlyConn()
			s.log.SetOutput(failOnPanic{t})
			play(client, script, func(choice byte) []string {
				return target("POST", fmt.Sprint("/", choice%5), [][]string{nil, nil, {"content-length", "4"}, {"expect", "100-continue"}}[choice/5%4]...)
			})
			client.socket.Close()
			time.Sleep(time.Minute)
			if expectWholeWindow(t, &c.conn, int32(s.window())); c.running > 0 || len(c.waiting) > 0 {
				t.Errorf("%d handlers run, and %d wait", c.running, len(c.waiting))
			}
		})
	})
}

type failOnPanic struct{ *testing.T }

func (f failOnPanic) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "panic") {
		f.Error(string(line))
	}
	return len(line), nil
}

func FuzzClientLeaksNothing(f *testing.F) {
	addScripts(f)
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			r := newRemote(t)
			var calls []*call
			for i := range 12 {
				calls = append(calls, r.start([]string{"GET", "HEAD", "POST", "POST"}[i%4], []int{0, 0, 100, 100_000}[i%4], nil))
			}
			c, server := r.conns[0], <-r.servers
			play(server, script, func(choice byte) []string {
				return append([]string{":status", []string{"200", "200", "200", "204", "103", "x"}[choice%6]}, [][]string{nil, nil, {"content-length", "4"}}[choice/6%3]...)
			})
			for _, call := range calls {
				call.cancel()
				call.wait()
			}
			if expectWholeWindow(t, &c.conn, clientWindow); c.reserved != 0 {
				t.Errorf("%d streams are reserved", c.reserved)
			}
		})
	})
}

func summary(r *http.Request) string {
	r.Header.Del("Trailer") // net/http takes it out
	return fmt.Sprintf("%q %q %q %q %d %q", r.Method, r.Host, r.RequestURI, r.URL, r.ContentLength, r.Header)
}

// The apiserver must not read another request than seawall did, from the client or from seawall.
func FuzzRequestsAreReadAsNetHTTPReadsThem(f *testing.F) {
	f.Add("GET", "/api/v1/pods?watch=1", "authorization", "Bearer x", "cookie", "a=b", true)
	f.Add("POST", "//a/../%2F;b?%zz c", "cookie", "a=b", "cookie", "c=d", false)
	f.Add("OPTIONS", "*", "host", "other", "te", "trailers", true)
	f.Add("get", "/é#x", "content-length", "007", "x_remote-user", " admin\t", false)
	f.Fuzz(func(t *testing.T, method, path, name, value, otherName, otherValue string, end bool) {
		synctest.Test(t, func(t *testing.T) {
			fields, read := target(method, path, name, value, otherName, otherValue), make(chan *http.Request, 2)
			keep := func(_ http.ResponseWriter, r *http.Request) { read <- r.Clone(t.Context()) }
			client, _ := clientOf(t, keep)
			_ = client.headers(1, end, fields...)
			if synctest.Wait(); len(read) == 0 {
				return
			}
			ours := <-read
			direct := newPeer(t, standardServer(t, keep), 0)
			direct.greet()
			check(t, direct.headers(1, end, fields...))
			if synctest.Wait(); len(read) == 0 {
				t.Fatalf("net/http refuses %s", summary(ours))
			}
			if theirs := <-read; summary(ours) != summary(theirs) {
				t.Errorf("got %s, and net/http %s", summary(ours), summary(theirs))
			}

			ours.ContentLength, ours.Body = 0, nil
			transport := Transport{Dial: func() (*ClientConn, error) { return NewClientConn(t.Context(), standardServer(t, keep)) }}
			response, err := transport.RoundTrip(ours)
			check(t, err)
			response.Body.Close()
			sent := <-read
			for _, r := range []*http.Request{ours, sent} {
				r.RequestURI = r.URL.RequestURI()
				r.Header.Del("Host")
				r.Header.Del("Content-Length")
				if r.Header.Get("User-Agent") == "" {
					r.Header.Del("User-Agent")
				}
			}
			if summary(ours) != summary(sent) {
				t.Errorf("%s arrived as %s", summary(ours), summary(sent))
			}
		})
	})
}

func standardServer(t *testing.T, handler http.HandlerFunc) net.Conn {
	ours, theirs := net.Pipe()
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols), DisableGeneralOptionsHandler: true, ErrorLog: silent}
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(&oneConn{conn: theirs}) }()
	t.Cleanup(func() { ours.Close() })
	return ours
}

type oneConn struct{ conn net.Conn }

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		err = net.ErrClosed
	}
	return conn, err
}

func (*oneConn) Close() error   { return nil }
func (*oneConn) Addr() net.Addr { return new(net.TCPAddr) }
