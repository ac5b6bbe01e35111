package auditlog

import (
	"bytes"
	"net/netip"

	"github.com/go-json-experiment/json"
	"k8s.io/apiserver/pkg/authentication/user"
)

// maxRemembered bounds the bytes of the users that are decoded once and then shared.
const maxRemembered = 16 << 20

// A joiner makes requests of sorted records. It keeps only a request's last stage, which has every field.
type joiner struct {
	contents *Contents
	each     func(*Request)
	last     []byte

	users      map[string]*user.DefaultInfo
	remembered int
}

func newJoiner(contents *Contents, each func(*Request)) *joiner {
	return &joiner{contents: contents, each: each, users: map[string]*user.DefaultInfo{}}
}

func (j *joiner) add(record []byte) error {
	if !bytes.HasPrefix(j.last, record[:keySize]) {
		j.flush()
	}
	j.last = append(j.last[:0], record...)
	return nil
}

func (j *joiner) flush() {
	if len(j.last) == 0 {
		return
	}
	e := eventOf(j.last)
	if e.arrived.Before(j.contents.began) {
		return
	}
	r := &Request{
		Arrived: e.arrived, Verb: string(e.texts[verbText]), URI: string(e.texts[uriText]), UserAgent: string(e.texts[agentText]),
		User: j.user(e.texts[userText]), Impersonated: string(e.texts[impersonatedText]), Code: e.code, Ended: e.stage == complete,
	}
	r.Source, _ = netip.ParseAddr(string(e.texts[sourceText]))
	if !r.Ended {
		e.written = j.contents.ended
	}
	r.Took = max(e.written.Sub(e.arrived), 0)
	r.Waited = min(max(e.waited, 0), r.Took)
	j.each(r)
}

// user returns nil for what is none.
func (j *joiner) user(raw []byte) *user.DefaultInfo {
	if known := j.users[string(raw)]; known != nil {
		return known
	}
	var logged struct {
		Username string              `json:"username"`
		Groups   []string            `json:"groups"`
		Extra    map[string][]string `json:"extra"`
	}
	if json.Unmarshal(raw, &logged, lenient...) != nil {
		return nil
	}
	const perEntry = 256
	if j.remembered += 2*len(raw) + perEntry; j.remembered > maxRemembered {
		clear(j.users)
		j.remembered = 0
	}
	found := &user.DefaultInfo{Name: logged.Username, Groups: logged.Groups, Extra: logged.Extra}
	j.users[string(raw)] = found
	return found
}
