package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/follow"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

// reservation estimates a listed resource's copies in all encodings, and another's largest.
func (c candidate) reservation() int64 {
	stored := c.size.Objects * c.size.ObjectBytes
	bytes := copies.Reservation(copies.Key{Resource: c.resource, Encoding: wire.JSON}, stored)
	if c.listed && follow.BuiltIn(c.resource.GroupVersion()) {
		bytes += copies.Reservation(copies.Key{Resource: c.resource, Encoding: wire.Protobuf}, stored)
	}
	return bytes
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%d MiB", (bytes+1<<19)>>20) }

// memory lets each resource of auto have all that the listed ones leave, since few are open at once.
func (m Mirror) memory(all []candidate) (findings []Finding) {
	var listed int64
	var onDemand []candidate
	var unknown []string
	for _, c := range all {
		switch {
		case !c.copyable() || !c.listed && c.grantedAnyway():
		case !c.size.Counted || c.size.Objects > 0 && c.size.ObjectBytes == 0:
			unknown = append(unknown, c.String())
		case c.listed:
			listed += c.reservation()
		default:
			onDemand = append(onDemand, c)
		}
	}
	if listed > 0 {
		findings = append(findings, m.fit(checkMirrorMemory.of("listed"), "their copies need", listed))
	}
	if onDemand != nil {
		findings = append(findings, m.fitOnDemand(onDemand, listed)...)
	}
	switch f := checkMirrorMemory.of(""); {
	case unknown != nil:
		findings = append(findings, f.skip("the apiserver's metrics give no size for %s", strings.Join(unknown, ", ")))
	case findings == nil:
		findings = append(findings, f.skip("there is nothing that seawall may copy"))
	}
	return findings
}

// fitOnDemand reports each that does not fit, or else the largest.
func (m Mirror) fitOnDemand(all []candidate, listed int64) (findings []Finding) {
	fit := func(c candidate, what string) Finding {
		if listed > 0 {
			what = "with the listed ones, " + what
		}
		return m.fit(checkMirrorMemory.of("auto"), what+" needs", listed+c.reservation())
	}
	for _, c := range all {
		if f := fit(c, "a copy of "+c.String()); f.Result != OK && listed <= m.Share {
			findings = append(findings, f)
		}
	}
	if findings == nil {
		largest := slices.MaxFunc(all, func(a, b candidate) int { return cmp.Compare(a.reservation(), b.reservation()) })
		return []Finding{fit(largest, "the largest copy, of "+largest.String()+",")}
	}
	return findings
}

func (m Mirror) fit(f Finding, whatNeeds string, bytes int64) Finding {
	share := mebibytes(m.Share)
	if !m.Limited {
		share += " with no memory limit"
	}
	if bytes > m.Share {
		return f.warn("%s about %s, but the mirror's share is %s", whatNeeds, mebibytes(bytes), share).
			remedy(fmt.Sprintf("Raise the memory limit to at least %s, since copies get two fifths of it. What does not fit is forwarded.", mebibytes(copies.LimitFor(bytes))))
	}
	return f.ok("%s about %s, and the mirror's share is %s", whatNeeds, mebibytes(bytes), share)
}
