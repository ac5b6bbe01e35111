package scenario

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

const (
	accessNamespace       = "access"
	loopingUser, calmUser = "alice", "bob"
)

var (
	userLoop = load.Loop{Workers: 4, For: 8 * time.Second, MaxPerSecond: 2000}
	calmGETs = load.Schedule{Clients: 1, Every: 200 * time.Millisecond, For: userLoop.For}
)

// impersonationCase is an access proxy. Only the requests of the user who does not loop are counted.
func impersonationCase() harmCase {
	return harmCase{
		name:        "impersonation",
		description: fmt.Sprintf("one pod impersonates a user who loops on a GET, %d at a time, and another who sends %d a second", userLoop.Workers, time.Second/calmGETs.Every),
		seed: func(ctx context.Context, l *lab) (honestTraffic, error) {
			proxy, err := l.cluster.Workload(ctx, seed.Workload{
				Namespace: accessNamespace, Name: "proxy", Pods: 1, Grant: &seed.Grant{Verb: "impersonate", Resource: "users"},
			})
			if err != nil {
				return nil, err
			}
			read := rbacv1.PolicyRule{APIGroups: []string{corev1.GroupName}, Resources: []string{"configmaps"}, Verbs: []string{"get"}}
			send := func(ctx context.Context, via *route) (harmRun, error) { return l.impersonate(ctx, via, proxy[0]) }
			return send, errors.Join(
				l.cluster.ConfigMap(ctx, accessNamespace, settingsName, 100),
				l.cluster.AllowUser(ctx, loopingUser, read),
				l.cluster.AllowUser(ctx, calmUser, read),
			)
		},
	}
}

func (l *lab) impersonate(ctx context.Context, via *route, proxy controlplane.Identity) (harmRun, error) {
	as := func(user string) *rest.Config {
		config := via.Config(proxy)
		config.Impersonate.UserName = user
		return config
	}
	users, err := load.ConnectWith(ctx, []*rest.Config{as(loopingUser), as(calmUser)})
	if err != nil {
		return harmRun{}, err
	}
	defer users.Close()
	get := func(user *load.Client, into *load.Recorder, due time.Time) {
		into.Measure(ctx, due, func(ctx context.Context) error {
			return user.Get(ctx, "/api/v1/namespaces/"+accessNamespace+"/configmaps/"+settingsName)
		})
	}
	var looped, calm load.Recorder
	var both sync.WaitGroup
	both.Go(func() { userLoop.Run(ctx, func() { get(users[0], &looped, time.Now()) }) })
	both.Go(func() { calmGETs.Run(ctx, func(turn load.Turn) { get(users[1], &calm, turn.Due) }) })
	both.Wait()
	l.Progress.Step("  GETs of the looping user failed: " + report.Failures(looped.Summary()))
	return slowestOf(&calm), nil
}
