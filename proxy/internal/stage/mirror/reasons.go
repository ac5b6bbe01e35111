package mirror

import "seawall.dev/seawall/proxy/internal/exchange"

// Why a LIST or a watch is passed on.
const (
	byCaller     exchange.Reason = "caller"
	byResource   exchange.Reason = "resource"
	byRoute      exchange.Reason = "route"
	byFormat     exchange.Reason = "format"
	byParameter  exchange.Reason = "parameter"
	bySelector   exchange.Reason = "selector"
	noCopy       exchange.Reason = "no-copy"
	alone        exchange.Reason = "alone"
	unauthorized exchange.Reason = "unauthorized"
	noProof      exchange.Reason = "no-proof"
	noRevision   exchange.Reason = "revision"
	noAudit      exchange.Reason = "audit"
	observing    exchange.Reason = "observe"

	// staleAnswer is for one that was answered while no apiserver did.
	staleAnswer exchange.Reason = "stale"
	// refused is for one that was blocked, or got no turn, while it waited.
	refused exchange.Reason = "refused"
)

var meanings = map[exchange.Reason]string{
	exchange.Mirrored: "answered from memory, if the apiserver allows the caller this request",
	byCaller:          "forwarded: the caller is anonymous, impersonates or has break-glass",
	byResource:        "forwarded: Secrets, Events and aggregated APIs are never mirrored",
	byRoute:           "forwarded: the policy routes it to another group of apiservers",
	byFormat:          "forwarded: only compact JSON and protobuf are mirrored, and no tables or WebSockets",
	byParameter:       "forwarded: the mirror does not know all of its path and parameters, or it has an Origin header",
	bySelector:        "forwarded: the mirror cannot apply its selectors",
	noCopy:            "forwarded: no copy of the resource is open in its version and encoding",
	alone:             "forwarded: the apiserver is quicker than a proof that the copy is current",
	unauthorized:      "forwarded: the apiserver did not confirm the caller and allow this request",
	noProof:           "forwarded: the copy could not be proved current",
	noRevision:        "forwarded: the copy does not hold that resourceVersion",
	noAudit:           "forwarded: the mirror's audit log cannot be written",
	observing:         "forwarded: seawall only observes",
	refused:           "refused while it waited for the mirror",
}

// Meaning puts a request's outcome at the mirror into words.
func Meaning(outcome exchange.Reason) string { return meanings[outcome] }
