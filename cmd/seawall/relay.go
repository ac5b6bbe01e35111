package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

type replica struct {
	name, address string
	outcome       string
	missed        bool
}

// relay sends an emergency measure, which the first server has taken, to each
// replica that etcd will not bring it to, and reports on every one.
func (c call) relay(peers *policyv1.Fleet, send func(*client.Client) error) error {
	return c.relayAfter("done", peers, send)
}

// relayUndo takes the first server's failure to end a measure. If it only never got
// the measure, others may still have it.
func (c call) relayUndo(failure error, send func(*client.Client) error) error {
	if !errors.Is(failure, client.ErrNotFound) {
		return failure
	}
	top, _ := c.api.Top(c.Context(), &policyv1.TopRequest{Limit: 1})
	if top.GetFleet().GetShared() {
		return failure
	}
	return errors.Join(failure, c.relayAfter(failure.Error(), top.GetFleet(), send))
}

func (c call) relayAfter(outcome string, peers *policyv1.Fleet, send func(*client.Client) error) error {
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
		if peers.GetShared() && peer.GetHeard() {
			r.outcome = "through etcd"
		} else if r.address == "" || (client.Config{Server: r.address}).IsSocket() {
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
