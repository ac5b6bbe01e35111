package auditlog

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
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

func read(t *testing.T, contents ...string) (told, gaps []string, _ error) {
	var files []File
	for i, content := range contents {
		files = append(files, File{fmt.Sprint("log-", i), strings.NewReader(content)})
	}
	gaps, err := Read(t.Context(), files, func(r *Request) {
		if r.User == nil || r.User.Name != "ann" || r.Source.String() != "192.0.2.1" || r.UserAgent != "agent/1" {
			t.Errorf("got %+v", r)
		}
		id := strings.TrimSuffix(strings.TrimPrefix(r.URI, "/api/v1/pods?id="), "&limit=5")
		told = append(told, fmt.Sprint(id, " ", r.Arrived.Sub(epoch), " ", r.Took, " ", r.Code, map[bool]string{true: " lost"}[r.Lost]))
	})
	return told, gaps, err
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

func TestEveryFormGivesTheSameRequests(t *testing.T) {
	events := []string{whole("b", time.Second, time.Second), whole("a", 0, 3*time.Second), whole("c", 4*time.Second, 0)}
	want := []string{"a 0s 3s 200", "b 1s 1s 200", "c 4s 0s 200"}
	lines, list := strings.Join(events, "\n")+"\n", `{"kind":"EventList","items":[`+strings.Join(events, ",")+`]}`
	var indented bytes.Buffer
	_ = json.Indent(&indented, []byte(list), "", "  ")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lines)
	columns := strings.NewReplacer(`"auditID"`, `"AuditId"`, `"stage"`, `"Stage"`, `"requestURI"`, `"RequestUri"`, `"verb"`, `"Verb"`, `"userAgent"`, `"UserAgent"`,
		`"user":{"username":"ann","groups":["g"]}`, `"User":"{\"username\":\"ann\"}"`, `"sourceIPs"`, `"SourceIps"`, `"responseStatus"`, `"ResponseStatus"`,
		`"requestReceivedTimestamp"`, `"RequestReceivedTime"`, `"stageTimestamp"`, `"StageReceivedTime"`)
	for name, contents := range map[string][]string{
		"lines":               {lines},
		"saved on Windows":    {"\ufeff" + strings.ReplaceAll(lines, "\n", "\r\n\r\n")},
		"UTF-16":              {utf16},
		"gzipped":             {gzipped(events[0]+"\n") + gzipped(events[1]+"\n"+events[2])},
		"rotated":             {events[2], "", gzipped(events[0] + "\n" + events[1])},
		"given twice":         {lines, lines},
		"webhook":             {list},
		"webhook, indented":   {indented.String()},
		"aws logs":            {`{"events":[` + wrapped(`{"logStreamName":"kube-apiserver-audit","timestamp":1,"message":%s}`, ",", events) + `],"searchedLogStreams":[]}`},
		"subscription":        {gzipped(`{"messageType":"DATA_MESSAGE","logEvents":[` + wrapped(`{"id":"1","message":%s}`, ",", events) + `]}`)},
		"Logs Insights":       {`[` + wrapped(`{"@timestamp":"2026-03-01 12:00:00.000","@message":%s}`, ",", events) + `]`},
		"export to S3":        {gzipped("2026-03-01T12:00:00.000Z " + strings.Join(events, "\n2026-03-01T12:00:00.000Z "))},
		"Azure storage":       {wrapped(`{"category":"kube-audit","properties":{"log":%s,"stream":"stdout"}}`, "\r\n", events)},
		"Azure event hub":     {`{"records":[` + wrapped(`{"category":"kube-audit","properties":{"log":%s}}`, ",", events) + `]}`},
		"AzureDiagnostics":    {`[` + wrapped(`{"Category":"kube-audit","log_s":%s}`, ",", events) + `]`},
		"Azure's own columns": {`[` + columns.Replace(strings.Join(events, ",")) + `]`},
	} {
		t.Run(name, func(t *testing.T) {
			if got, gaps, err := read(t, contents...); err != nil || len(gaps) > 0 || !slices.Equal(got, want) {
				t.Errorf("got %q, gaps %q and %v; want %q", got, gaps, err, want)
			}
		})
	}
}

func TestStagesMakeOneRequest(t *testing.T) {
	const s = time.Second
	got, gaps, err := read(t, strings.Join([]string{
		line("list", "RequestReceived", "list", 0, 0), line("old", "ResponseComplete", "watch", -time.Hour, 0),
		line("watch", "RequestReceived", "watch", s, s), line("watch", "ResponseStarted", "watch", s, s),
		line("hung", "RequestReceived", "list", 2*s, 2*s), line("list", "ResponseComplete", "list", 0, 30*s),
		line("last", "RequestReceived", "list", 301*s, 301*s), line("watch", "ResponseComplete", "watch", s, 302*s),
	}, "\n"))
	if want := []string{"list 0s 30s 200", "watch 1s 0s 200", "hung 2s 0s 0 lost", "last 5m1s 0s 0"}; err != nil || len(gaps) > 0 || !slices.Equal(got, want) {
		t.Errorf("got %q, gaps %q and %v; want %q", got, gaps, err, want)
	}
}

func TestALongWatchWithNoStartCounts(t *testing.T) {
	got, gaps, err := read(t, whole("a", 200*time.Second, 0)+"\n"+line("watch", "ResponseComplete", "watch", 0, 300*time.Second))
	if err != nil || len(got) != 2 || len(gaps) != 1 {
		t.Errorf("got %q, gaps %q and %v", got, gaps, err)
	}
}

func TestWhatIsSkippedIsTold(t *testing.T) {
	a, b, c := whole("a", 0, 0), whole("b", time.Second, 0), whole("c", 2*time.Second, 0)
	packed := gzipped(a + "\n" + b + "\n")
	for name, tc := range map[string]struct{ content, gap string }{
		"cut last line":   {a + "\n" + b + "\n" + c[:100], "log-0 is cut short"},
		"cut, then ended": {a + "\n" + b + "\n" + c[:100] + "\n", "Damaged lines skipped in log-0: 1."},
		"cut gzip":        {packed[:len(packed)-4], "log-0 is cut short"},
		"cut first line":  {c[100:] + "\n" + a + "\n" + b, "skipped in log-0"},
		"torn line":       {a + "\n" + c[:100] + c + "\n" + b + "\n", "Damaged lines skipped in log-0: 1."},
		"another log's":   {wrapped(`{"message":%s}`, "\n", []string{a, "I0301 starting", "{torn", b}), "no audit events: 2."},
	} {
		t.Run(name, func(t *testing.T) {
			if got, gaps, err := read(t, tc.content); err != nil || len(got) != 2 || !strings.Contains(strings.Join(gaps, " "), tc.gap) {
				t.Errorf("got %q, gaps %q and %v", got, gaps, err)
			}
		})
	}
}

func TestAnotherFormatIsAnError(t *testing.T) {
	var backwards []string
	for i := range 100 {
		backwards = append(backwards, whole(fmt.Sprint(i), -time.Duration(i)*time.Minute, 0))
	}
	for name, tc := range map[string]struct{ content, complaint string }{
		"empty":       {"", "there is no audit event"},
		"legacy":      {`2017-03-21T03:57:09.106841886-04:00 AUDIT: id="c939" ip="127.0.0.1"` + "\n", "want audit.k8s.io/v1 events in JSON"},
		"YAML":        {"apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: []\n", "this is not JSON"},
		"GKE":         {`{"protoPayload":{"methodName":"io.k8s.core.v1.pods.list"}}`, "there is no audit event"},
		"core events": {`{"kind":"EventList","items":[{"kind":"Event","message":"Pulled"}]}`, "there is no audit event"},
		"nested":      {strings.Repeat(`{"items":`, 5000) + "1" + strings.Repeat("}", 5000), "there is no audit event"},
		"endless":     {`{"requestURI":"` + strings.Repeat("x", 2*maxValueSize+bufferSize), "larger than 16 MiB"},
		"local times": {strings.ReplaceAll(whole("a", 0, 0), "T12:", " 12:"), `has the time "2026-03-01 12:00:00Z"`},
		"backwards":   {strings.Join(backwards, "\n"), "not in order of time"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, _, err := read(t, tc.content); err == nil || !strings.Contains(err.Error(), tc.complaint) {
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
