package auditlog

import (
	"errors"
	"fmt"
	"regexp"
)

const (
	// headSize is how much of a file is looked at to name its format.
	headSize = 4 << 10

	wanted = "want audit.k8s.io/v1 events in JSON, as the apiserver writes them or as EKS or AKS exports them"
)

var errNoEvent = errors.New("there is no audit event; " + wanted)

// otherFormats are what people take for an audit log. They serve only to word the error.
var otherFormats = []struct{ pattern, name string }{
	{`^PK\x03\x04`, "a zip archive, so unpack it"},
	{`^(?s:.{257})ustar`, "a tar archive, so unpack it"},
	{`^BZh`, "compressed with bzip2, so unpack it"},
	{`^.7zXZ`, "compressed with xz, so unpack it"},
	{`^\(./.`, "compressed with zstd, so unpack it"},
	{`^PAR1`, "Parquet"},
	{`protoPayload`, "GKE's Cloud Audit Logs"},
	{`"eventSource"\s*:`, "AWS CloudTrail"},
	{`"field"\s*:`, "a Logs Insights result with no audit event in @message"},
	{` AUDIT: id=`, "the legacy format, so set --audit-log-format=json"},
	{`(?m)^kind: Policy`, "a policy in YAML"},
	{`(?m)^(- )?(apiVersion|kind|events|results):\s`, "YAML"},
	{`"involvedObject"|"regarding"|^(NAMESPACE +)?LAST SEEN`, "the output of kubectl get events"},
	{`\b[IWEF]\d{4} \d\d:\d\d:\d\d`, "a component's own log"},
	{`\{""\w+"":|^("?@?[\w.]+"?[,;\t]){2}`, "CSV, so export it as JSON"},
}

// otherFormat names that of a file which has no event and starts with head, or returns nil.
func otherFormat(head []byte) error {
	for _, format := range otherFormats {
		if regexp.MustCompile(format.pattern).Match(head) {
			return fmt.Errorf("this is %s; %s", format.name, wanted)
		}
	}
	return nil
}
