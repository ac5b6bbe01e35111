package suite

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

func (r *run) apiserver(ctx context.Context, l *lab) ([]report.Section, error) {
	steady, err := r.steadyGETs(ctx, l)
	if err != nil {
		return nil, err
	}
	review, err := r.cachedReviews(ctx, l)
	if err != nil {
		return nil, err
	}
	return []report.Section{{
		Title: "Beside the apiserver",
		Method: fmt.Sprintf("The upstream is the real apiserver, and there are %s. For the GET, %d pods together read a 1 KB ConfigMap "+
			"%s times a second, and the apiserver's CPU is that of the same turn, without etcd's. For reviews, %d kubelets keep %d in flight, "+
			"half of them TokenReviews and half SubjectAccessReviews. Seawall's figure includes all that the apiserver spent meanwhile.",
			r.turns(), podCount, report.Digits(float64(r.SteadyRate)), podCount, inFlight),
		Table: report.TableOf(append(steady, review)...),
	}}, nil
}

func (r *run) steadyGETs(ctx context.Context, l *lab) ([]report.Figure, error) {
	const size = 1000
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: map[string]string{"text": strings.Repeat("x", size)}}
	if _, err := l.cp.Client.CoreV1().ConfigMaps(podNamespace).Create(ctx, settings, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	all, err := l.startAll(ctx, l.cp.Direct(), l.pods)
	if err != nil {
		return nil, err
	}
	send := steadily(r.SteadyRate, get("/api/v1/namespaces/"+podNamespace+"/configmaps/"+settings.Name, size))
	var behind report.Samples
	cpu, err := r.inShortTurns(everyProxy, func(which int) (float64, error) {
		spent, err := cpuPerRequest(func() (int, error) { return send(ctx, all[which].clients, r.Turn) }, all[which].Meter, l.cp.APIServers[0].Meter)
		if err != nil {
			return 0, err
		}
		if which == seawall {
			behind = append(behind, spent[1])
		}
		return spent[0], nil
	})
	if err != nil {
		return nil, err
	}
	for _, c := range all {
		c.stop()
	}
	r.basis.cpuPerRequest = cpu[seawall].Median()
	const measure = "CPU for a GET at a steady rate"
	return append([]report.Figure{report.Against(measure, report.Microseconds, cpu[seawall], r.averaged(behind), "apiserver", report.Costs(0.25))},
		againstPeers(measure, report.Microseconds, cpu, report.Costs(1.2), report.NoTarget)...), nil
}

func (r *run) cachedReviews(ctx context.Context, l *lab) (report.Figure, error) {
	reviews, err := l.scrapeReviews(ctx)
	if err != nil {
		return report.Figure{}, err
	}
	var both [len(names)]*contender
	for _, which := range []int{seawall, noProxy} {
		if both[which], err = l.start(ctx, which, l.cp.Direct(), l.cluster.Kubelets); err != nil {
			return report.Figure{}, err
		}
	}
	send := backToBack(inFlight, reviews)
	cpu, err := r.inShortTurns([]int{seawall, noProxy}, func(which int) (float64, error) {
		servers := []controlplane.Meter{l.cp.APIServers[0].Meter}
		if which == seawall {
			servers = append(servers, both[seawall].Meter)
		}
		spent, err := cpuPerRequest(func() (int, error) { return send(ctx, both[which].clients, r.Turn) }, servers...)
		return sum(spent), err
	})
	return report.Against("CPU for a cached review", report.Microseconds, cpu[seawall], cpu[noProxy], "apiserver", report.Costs(0.08)), err
}

// scrapeReviews returns what kubelets ask when a pod scrapes them: even ones about
// its token, and odd ones about its access.
func (l *lab) scrapeReviews(ctx context.Context) (calls, error) {
	kubelets, err := load.NewFleet(l.cp.Direct(), l.cluster.Kubelets[:1])
	if err != nil {
		return nil, err
	}
	defer kubelets.Close()
	token := l.pods[0].Token
	answer, err := kubelets[0].ReviewToken(ctx, token)
	if err != nil {
		return nil, err
	}
	if !answer.Status.Authenticated {
		return nil, errors.New("the apiserver rejects a pod's token: " + answer.Status.Error)
	}
	encoder := scheme.Codecs.WithoutConversion().EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), authenticationv1.SchemeGroupVersion)
	asked := make([]call, len(l.cluster.Nodes))
	for i, node := range l.cluster.Nodes {
		var review runtime.Object = &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
		path := "/apis/" + authenticationv1.SchemeGroupVersion.String() + "/tokenreviews"
		if i%2 == 1 {
			review, path = load.NodeAccessReview(answer.Status.User, node, "metrics"), "/apis/"+authorizationv1.SchemeGroupVersion.String()+"/subjectaccessreviews"
		}
		body, err := runtime.Encode(encoder, review)
		if err != nil {
			return nil, err
		}
		asked[i] = call{method: http.MethodPost, path: path, protobuf: body, answerBytes: int64(len(body))}
	}
	return func(client int) call { return asked[client] }, nil
}
