package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

type replica struct {
	name, address string
	outcome       string
	missed        bool
}

// A replicatedResponse says which replicas a change has reached.
type replicatedResponse interface {
	proto.Message
	GetFleet() *policyv1.Fleet
}

// changeAllReplicas changes a block, the lockdown or the mode at the first server, prints its
// response, and relays the change to the other replicas.
func changeAllReplicas[R replicatedResponse](c call, send func(*client.Client) (R, error), layout func(R) text.Page) error {
	resend := func(api *client.Client) error {
		_, err := send(api)
		return err
	}
	response, err := send(c.api)
	if err == nil {
		return errors.Join(c.print(response, layout(response)), c.relay("done", response.GetFleet(), resend))
	}
	// Without etcd, other replicas may have a block or a lockdown that this one never got.
	if errors.Is(err, client.ErrNotFound) {
		if top, _ := c.api.Top(c.Context(), &policyv1.TopRequest{Limit: 1}); !top.GetFleet().GetShared() {
			return errors.Join(err, c.relay(err.Error(), top.GetFleet(), resend))
		}
	}
	return err
}

// relay sends a change to each replica that would not get it otherwise, and reports on
// every one. outcome is the first server's.
func (c call) relay(outcome string, peers *policyv1.Fleet, send func(*client.Client) error) error {
	replicas := c.replicas(peers)
	replicas[0].outcome = outcome
	if len(replicas) == 1 && (peers == nil || peers.GetShared()) {
		return nil
	}
	var sending sync.WaitGroup
	for _, r := range replicas {
		if r.outcome == "" {
			sending.Go(func() { c.relayTo(r, send) })
		}
	}
	sending.Wait()

	var report text.Page
	if peers != nil && !peers.GetShared() {
		report.Addf("etcd cannot be reached. The change is merged when it returns.")
	}
	missed := 0
	for _, r := range replicas {
		report.Addf("  %s: %s", r.name, r.outcome)
		if r.missed {
			missed++
		}
	}
	if c.output == plainFormat {
		fmt.Fprint(c.OutOrStdout(), report)
	} else {
		c.PrintErr(report)
	}
	switch {
	case missed == 0:
		return nil
	case peers.GetDirect():
		return fmt.Errorf("%d of %d replicas did not get the change; each gets it when it reaches another again, so run the command there if it is still serving", missed, len(replicas))
	case peers.GetShared():
		return fmt.Errorf("%d of %d replicas did not get the change; each gets it when it reaches etcd again, so run the command there if it is still serving", missed, len(replicas))
	default:
		return fmt.Errorf("%d of %d replicas did not get the change; run the command there", missed, len(replicas))
	}
}

func (c call) replicas(peers *policyv1.Fleet) []*replica {
	replicas := []*replica{{name: c.api.Server(), address: c.api.Server()}}
	add := func(r *replica) {
		if r.address == "" || !slices.ContainsFunc(replicas, func(other *replica) bool { return other.address == r.address }) {
			replicas = append(replicas, r)
		}
	}
	for _, peer := range peers.GetPeers() {
		r := &replica{name: cmp.Or(peer.GetAddress(), peer.GetName()), address: peer.GetAddress()}
		switch {
		case peers.GetDirect() && peer.GetHeard():
			r.outcome = "done"
		case peers.GetDirect():
			r.outcome, r.missed = "NOT REACHED: it has not confirmed the change at its peer port", true
		case peers.GetShared() && peer.GetHeard():
			r.outcome = "through etcd"
		case r.address == "" || (client.Config{Server: r.address}).IsSocket():
			r.outcome, r.missed = "NOT REACHED: it has no --grpc-listen with an address of its own", true
		}
		add(r)
	}
	for _, server := range c.remote.servers() {
		add(&replica{name: server, address: server})
	}
	return replicas
}

func (c call) relayTo(r *replica, send func(*client.Client) error) {
	api, err := c.remote.connectTo(r.address)
	if err == nil {
		defer api.Close()
		err = send(api)
	}
	switch {
	case err == nil:
		r.outcome = "done"
	case errors.Is(err, client.ErrNotFound):
		r.outcome = err.Error()
	default:
		r.outcome, r.missed = "NOT REACHED: "+strings.ReplaceAll(err.Error(), "\n", ". "), true
	}
}
