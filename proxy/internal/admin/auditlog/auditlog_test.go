package auditlog

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func line(id, stage, verb string, arrived, written time.Duration) string {
	status := `"responseStatus":{"metadata":{},"code":200},`
	if stage == "RequestReceived" {
		status = ""
	}
	return fmt.Sprintf(`{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Metadata","auditID":%q,"stage":%q,"requestURI":"/api/v1/pods?id=%[1]s\u0026limit=5",`+
		`"verb":%[3]q,"user":{"username":"ann","groups":["g"]},"sourceIPs":["192.0.2.1","192.0.2.9"],"userAgent":"agent/1",%s`+
		`"responseObject":{"items":[{"message":"x"}]},"requestReceivedTimestamp":%q,"stageTimestamp":%q}`,
		id, stage, verb, status, epoch.Add(arrived).Format(time.RFC3339Nano), epoch.Add(written).Format(time.RFC3339Nano))
}

func whole(id string, arrived, took time.Duration) string {
	return line(id, "ResponseComplete", "list", arrived, arrived+took)
}

// tell reads with batches so small that every few events go through files.
func tell(t *testing.T, contents ...string) (told, gaps []string, _ error) {
	var files []File
	for i, content := range contents {
		files = append(files, File{fmt.Sprint("log-", i), strings.NewReader(content)})
	}
	found, err := read(t.Context(), files, &sorter{batchSize: 200 + len(strings.Join(contents, ""))/200, fanIn: 3}, func(r *Request) {
		if r.User == nil || r.User.Name != "ann" || r.Source.String() != "192.0.2.1" || r.UserAgent != "agent/1" {
			t.Errorf("got %+v", r)
		}
		id := strings.TrimSuffix(strings.TrimPrefix(r.URI, "/api/v1/pods?id="), "&limit=5")
		told = append(told, fmt.Sprint(id, " ", r.Arrived.Sub(epoch), " ", r.Took, " ", r.Code, map[bool]string{false: " open"}[r.Ended]))
	})
	if err != nil {
		return nil, nil, err
	}
	return told, found.Gaps, nil
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func wrapped(format, between string, events []string) string {
	var parts []string
	for _, event := range events {
		quoted, _ := json.Marshal(event)
		parts = append(parts, fmt.Sprintf(format, quoted))
	}
	return strings.Join(parts, between)
}

func prefixed(prefix string, events []string) string {
	return prefix + strings.Join(events, "\n"+prefix) + "\n"
}

// inContainer splits long lines as a runtime does, with the apiserver's own messages between the parts.
func inContainer(events []string, wrap func(stream, part string, last bool) string) (log string) {
	for _, event := range events {
		for rest := strings.Replace(event, `"x"`, `"`+strings.Repeat("x ", 20_000)+`"`, 1); rest != ""; {
			part := rest[:min(len(rest), 16<<10)]
			rest = rest[len(part):]
			if log += wrap("stdout", part, rest == ""); rest != "" {
				log += wrap("stderr", `I0301 12:00:00.000000 1 trace.go:236] "List"`, true)
			}
		}
	}
	return log
}

func criLine(stream, part string, last bool) string {
	return fmt.Sprintf("2026-03-01T12:00:00.000000001Z %s %s %s\n", stream, map[bool]string{false: "P", true: "F"}[last], part)
}

func dockerLine(stream, part string, last bool) string {
	return wrapped(`{"log":%s,"stream":"`+stream+`","time":"2026-03-01T12:00:00Z"}`+"\n", "", []string{part + map[bool]string{true: "\n"}[last]})
}

func indented(text string) string {
	var out bytes.Buffer
	_ = json.Indent(&out, []byte(text), "", "  ")
	return out.String() + "\n"
}

func TestEveryFormGivesTheSameRequests(t *testing.T) {
	events := []string{whole("b", time.Second, time.Second), whole("a", 0, 3*time.Second), whole("c", 4*time.Second, 0)}
	want := []string{"a 0s 3s 200", "b 1s 1s 200", "c 4s 0s 200"}
	lines, list := strings.Join(events, "\n")+"\n", `{"kind":"EventList","items":[`+strings.Join(events, ",")+`]}`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lines)
	columns := strings.NewReplacer(`"auditID"`, `"AuditId"`, `"stage"`, `"Stage"`, `"requestURI"`, `"RequestUri"`, `"verb"`, `"Verb"`, `"userAgent"`, `"UserAgent"`,
		`"user":{"username":"ann","groups":["g"]}`, `"User":"{\"username\":\"ann\"}"`, `"sourceIPs"`, `"SourceIps"`, `"responseStatus"`, `"ResponseStatus"`,
		`"requestReceivedTimestamp"`, `"RequestReceivedTime"`, `"stageTimestamp"`, `"StageReceivedTime"`)
	for name, contents := range map[string][]string{
		"lines":                {lines},
		"saved on Windows":     {"\ufeff" + strings.ReplaceAll(lines, "\n", "\r\n\r\n")},
		"UTF-16":               {utf16},
		"gzipped":              {gzipped(events[0]+"\n") + gzipped(events[1]+"\n"+events[2])},
		"rotated":              {events[2], "", gzipped(events[0] + "\n" + events[1])},
		"given twice":          {lines, lines},
		"webhook":              {list},
		"webhook, indented":    {indented(list)},
		"aws logs":             {`{"events":[` + wrapped(`{"logStreamName":"kube-apiserver-audit","timestamp":1,"message":%s}`, ",", events) + `],"searchedLogStreams":[]}`},
		"subscription":         {gzipped(`{"messageType":"DATA_MESSAGE","logEvents":[` + wrapped(`{"id":"1","message":%s}`, ",", events) + `]}`)},
		"Logs Insights":        {`[` + wrapped(`{"@timestamp":"2026-03-01 12:00:00.000","@message":%s}`, ",", events) + `]`},
		"get-query-results":    {indented(`{"results":[` + wrapped(`[{"field":"@timestamp","value":"2026-03-01 12:00:00.000"},{"field":"@message","value":%s},{"field":"@ptr","value":"Cm"}]`, ",", events) + `],"status":"Complete"}`)},
		"values before fields": {`{"results":[` + wrapped(`[{"value":"x","field":"@ptr"},{"value":%s,"field":"@message"}]`, ",", events) + `]}`},
		"aws logs tail":        {prefixed("2026-03-01T12:00:00.000000+00:00 kube-apiserver-audit-0a1b ", events)},
		"oc adm node-logs":     {prefixed("ip-10-0-1-2.ec2.internal ", events)},
		"kubectl logs":         {prefixed("[pod/kube-apiserver-a/kube-apiserver] ", events)},
		"syslog":               {prefixed("Mar  1 12:00:00 host {k8s} audit[12]: ", events)},
		"CRI":                  {inContainer(events, criLine)},
		"Docker":               {inContainer(events, dockerLine)},
		"jq":                   {indented(events[0]) + indented(events[1]) + indented(events[2])},
		"jq --slurp":           {indented("[" + strings.Join(events, ",") + "]")},
		"on one line":          {strings.Join(events, "")},
		"export to S3":         {gzipped("2026-03-01T12:00:00.000Z " + strings.Join(events, "\n2026-03-01T12:00:00.000Z "))},
		"Azure storage":        {wrapped(`{"category":"kube-audit","properties":{"log":%s,"stream":"stdout"}}`, "\r\n", events)},
		"Azure event hub":      {`{"records":[` + wrapped(`{"category":"kube-audit","properties":{"log":%s}}`, ",", events) + `]}`},
		"AzureDiagnostics":     {`[` + wrapped(`{"Category":"kube-audit","log_s":%s}`, ",", events) + `]`},
		"Azure's own columns":  {`[` + columns.Replace(strings.Join(events, ",")) + `]`},
	} {
		t.Run(name, func(t *testing.T) {
			if got, gaps, err := tell(t, contents...); err != nil || len(gaps) > 0 || !slices.Equal(got, want) {
				t.Errorf("got %q, gaps %q and %v; want %q", got, gaps, err, want)
			}
		})
	}
}

func TestStagesMakeOneRequest(t *testing.T) {
	const s = time.Second
	got, gaps, err := tell(t, strings.Join([]string{
		line("list", "RequestReceived", "list", 0, 0), line("old", "ResponseComplete", "watch", -time.Hour, 0),
		line("watch", "RequestReceived", "watch", s, s), line("watch", "ResponseStarted", "watch", s, s),
		line("hung", "RequestReceived", "list", 2*s, 2*s), line("list", "ResponseComplete", "list", 0, 70*s),
		line("last", "RequestReceived", "list", 301*s, 301*s), line("watch", "ResponseComplete", "watch", s, 302*s),
	}, "\n"))
	if want := []string{"list 0s 1m10s 200", "watch 1s 5m1s 200", "hung 2s 5m0s 0 open", "last 5m1s 1s 0 open"}; err != nil || len(gaps) > 0 || !slices.Equal(got, want) {
		t.Errorf("got %q, gaps %q and %v; want %q", got, gaps, err, want)
	}
}

func TestAnyOrderGivesTheSameRequestsAndLeavesNoFile(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	var events, want []string
	for i := range 500 {
		at, took := time.Duration(i)*time.Minute, time.Duration(i%7)*time.Minute
		events = append(events, line(fmt.Sprint(i), "RequestReceived", "list", at, at), whole(fmt.Sprint(i), at, took))
		want = append(want, fmt.Sprint(i, " ", at, " ", took, " 200"))
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	if got, gaps, err := tell(t, prefixed("", events[:300]), prefixed("", events[300:])); err != nil || len(gaps) > 0 || !slices.Equal(got, want) {
		t.Errorf("got %q, gaps %q and %v", got, gaps, err)
	}
	if left, err := os.ReadDir(os.TempDir()); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
	t.Setenv("TMPDIR", filepath.Join(os.TempDir(), "missing"))
	if _, _, err := tell(t, prefixed("", events)); err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("with nowhere to sort, got %v", err)
	}
}

func TestATemporaryFileHasNoNameAndNoPlainText(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	const record = "/proxy?access_token=0a1b2c3d4e5f"
	s, err := newSpill(func(add func([]byte) error) error { return add([]byte(record)) })
	if err != nil {
		t.Fatal(err)
	}
	defer s.file.Close()
	stored, _ := io.ReadAll(io.NewSectionReader(s.file, 0, 1<<20))
	if named, _ := os.ReadDir(os.TempDir()); len(named) > 0 || len(stored) == 0 || bytes.Contains(stored, []byte("0a1b2c")) {
		t.Errorf("there is %v, with %q", named, stored)
	}
	if got, err := s.source()(); err != nil || string(got) != record {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestALineCutAnywhereCostsOnlyItself(t *testing.T) {
	var events []string
	cut := whole("cut", 0, 0)
	for size := 1; size < len(cut); size++ {
		events = append(events, cut[:size], whole(fmt.Sprint(size), time.Duration(size), 0))
	}
	for name, content := range map[string]string{
		"lines":    prefixed("", events),
		"prefixed": prefixed("2026-03-01T12:00:00Z ", events),
		"wrapped":  indented(`{"events":[` + wrapped(`{"message":%s}`, ",", events) + `]}`),
	} {
		want := []string{fmt.Sprintf("Events skipped in log-0, for being cut short or damaged: %d.", len(cut)-1)}
		if got, gaps, err := tell(t, content); err != nil || len(got) != len(cut)-1 || !slices.Equal(gaps, want) {
			t.Errorf("%s: got %d requests, gaps %q and %v; want %q", name, len(got), gaps, err, want)
		}
	}
}

func TestAnObjectWithinAnEventIsNoEvent(t *testing.T) {
	forged := strings.Replace(whole("a", 0, 0), `{"message":"x"}`, whole("forged", 0, 0), 1)
	if got, _, err := tell(t, forged+"\n"+forged[:len(forged)-5]+"\n"); err != nil || !slices.Equal(got, []string{"a 0s 0s 200"}) {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestWhatIsSkippedIsTold(t *testing.T) {
	a, b, c := whole("a", 0, 0), whole("b", time.Second, 0), whole("c", 2*time.Second, 0)
	packed := gzipped(a + "\n" + b + "\n")
	for name, tc := range map[string]struct{ content, gap string }{
		"cut last line":   {a + "\n" + b + "\n" + c[:100], "cut short or damaged: 1."},
		"cut, then ended": {a + "\n" + b + "\n" + c[:100] + "\n", "cut short or damaged: 1."},
		"cut gzip":        {packed[:len(packed)-4], "log-0 is cut short"},
		"cut first line":  {c[100:] + "\n" + a + "\n" + b, "skipped in log-0"},
		"torn line":       {a + "\n" + c[:100] + c + "\n" + b + "\n", "cut short or damaged: 1."},
		"a title":         {"Audit log of prod\n\n" + a + "\n" + b, "no audit events: 1."},
		"another log's":   {wrapped(`{"message":%s}`, "\n", []string{a, "I0301 starting", "{torn", b}), "no audit events: 2."},
	} {
		t.Run(name, func(t *testing.T) {
			if got, gaps, err := tell(t, tc.content); err != nil || len(got) != 2 || !strings.Contains(strings.Join(gaps, " "), tc.gap) {
				t.Errorf("got %q, gaps %q and %v", got, gaps, err)
			}
		})
	}
}

func TestAnotherFormatIsAnError(t *testing.T) {
	for name, tc := range map[string]struct{ content, complaint string }{
		"empty":       {"", "there is no audit event"},
		"legacy":      {`2017-03-21T03:57:09.106841886-04:00 AUDIT: id="c939" ip="127.0.0.1"` + "\n", "the legacy format"},
		"YAML":        {"apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: []\n", "a policy in YAML"},
		"GKE":         {`{"protoPayload":{"methodName":"io.k8s.core.v1.pods.list"}}`, "GKE"},
		"core events": {`{"kind":"EventList","items":[{"kind":"Event","involvedObject":{},"message":"Pulled"}]}`, "kubectl get events"},
		"nested":      {strings.Repeat(`{"items":`, 5000) + "1" + strings.Repeat("}", 5000), "there is no audit event"},
		"endless":     {`{"requestURI":"` + strings.Repeat("x", 2*maxValueSize+bufferSize), "larger than 16 MiB"},
		"local times": {strings.ReplaceAll(whole("a", 0, 0), "T12:", " 12:"), `has the time "2026-03-01 12:00:00Z"`},
		"CSV":         {"@timestamp,@message\n2026-03-01," + `"` + strings.ReplaceAll(whole("a", 0, 0), `"`, `""`) + `"`, "this is CSV"},
		"no @message": {`{"results":[[{"field":"verb","value":"list"}]],"status":"Complete"}`, "Logs Insights result"},
		"zip":         {"PK\x03\x04\x14\x00", "zip archive"},
		"zstd":        {"\x28\xb5\x2f\xfd\x04", "zstd"},
		"klog":        {"I0301 12:00:00.000000 1 server.go:1] starting a, b, c\n", "a component's own log"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, _, err := tell(t, tc.content); err == nil || !strings.Contains(err.Error(), tc.complaint) {
				t.Errorf("got %v, want %q", err, tc.complaint)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	f.Add(whole("a", 0, time.Second) + "\n" + wrapped(`{"message":%s}`, "", []string{line("b", "ResponseStarted", "watch", 0, 0)}))
	f.Fuzz(func(t *testing.T, content string) {
		var last time.Time
		_, _ = Read(t.Context(), []File{{"log", strings.NewReader(content)}}, func(r *Request) {
			if r.Arrived.Before(last) || r.Took < 0 {
				t.Errorf("%+v came after %s", r, last)
			}
			last = r.Arrived
		})
	})
}
