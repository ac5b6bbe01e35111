package doctor

import "fmt"

// A Check is the fixed name of something that is examined.
type Check string

const (
	checkFiles        Check = "files"
	checkExpiry       Check = "expiry"
	checkNames        Check = "serving-certificate"
	checkUpstream     Check = "upstream"
	checkRBAC         Check = "rbac"
	checkOwners       Check = "owners"
	checkFlowSchema   Check = "flow-schema"
	checkFrontProxy   Check = "front-proxy"
	checkSeparateCAs  Check = "separate-cas"
	checkClientCA     Check = "client-ca"
	checkUIDHeader    Check = "uid-header"
	checkNodeReviews  Check = "share-node-reviews"
	checkIdentity     Check = "identity"
	checkServiceRoute Check = "in-cluster-clients"
	checkMemory       Check = "memory"
	// These three are made only with --mirror.
	checkMirrorAccess Check = "mirror-access"
	checkMirrorMemory Check = "mirror-memory"
	checkMirrorAudit  Check = "mirror-audit"
)

// A Result is how a check ended.
type Result string

// The results. A check that could not be made is Skipped, never OK.
const (
	OK      Result = "ok"
	Warning Result = "warning"
	Failed  Result = "failed"
	Skipped Result = "skipped"
)

// A Finding is the result of one check on one subject.
type Finding struct {
	Check          Check
	Subject        string
	Result         Result
	Detail, Remedy string
}

func (c Check) of(subject string) Finding { return Finding{Check: c, Subject: subject} }

func (f Finding) ok(format string, args ...any) Finding   { return f.ends(OK, format, args...) }
func (f Finding) warn(format string, args ...any) Finding { return f.ends(Warning, format, args...) }
func (f Finding) fail(format string, args ...any) Finding { return f.ends(Failed, format, args...) }
func (f Finding) skip(format string, args ...any) Finding { return f.ends(Skipped, format, args...) }

func (f Finding) ends(result Result, format string, args ...any) Finding {
	f.Result, f.Detail = result, fmt.Sprintf(format, args...)
	return f
}

func (f Finding) remedy(text string) Finding {
	f.Remedy = text
	return f
}
