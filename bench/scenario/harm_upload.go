package scenario

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/seed"
)

const (
	buildNamespace = "builds"
	uploadBytes    = 5_000_000
)

var buildConfigs = schema.GroupVersionResource{Group: "build.example.com", Version: "v1", Resource: "buildconfigs"}

// uploadCase is a binary build, whose archive is larger than the apiserver's own
// limit on a body.
func uploadCase() harmCase {
	return harmCase{
		name:        "upload",
		description: fmt.Sprintf("a pod posts %d MB to a subresource of an aggregated API", uploadBytes/1_000_000),
		seed: func(ctx context.Context, l *lab) (honestTraffic, error) {
			builder, err := l.cluster.Workload(ctx, seed.Workload{Namespace: buildNamespace, Name: "builder", Pods: 1})
			if err != nil {
				return nil, err
			}
			if err := l.cluster.AggregatedAPI(ctx, buildConfigs, "BuildConfig", http.HandlerFunc(acceptWholeUpload)); err != nil {
				return nil, err
			}
			return fromPods(builder, upload), l.cluster.AllowAccounts(ctx, buildNamespace, "builds", rbacv1.PolicyRule{
				APIGroups: []string{buildConfigs.Group}, Resources: []string{rbacv1.ResourceAll}, Verbs: []string{"create"},
			})
		},
	}
}

func acceptWholeUpload(w http.ResponseWriter, r *http.Request) {
	if size, err := io.Copy(io.Discard, r.Body); err != nil || size != uploadBytes {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	w.WriteHeader(http.StatusCreated)
}

func upload(ctx context.Context, builder load.Fleet) (harmRun, error) {
	archive := load.Write{
		Method:      http.MethodPost,
		Path:        fmt.Sprintf("/apis/%s/namespaces/%s/%s/app/instantiatebinary", buildConfigs.GroupVersion(), buildNamespace, buildConfigs.Resource),
		ContentType: "application/octet-stream",
		Body:        make([]byte, uploadBytes),
	}
	var uploads load.Recorder
	uploads.MeasureWithin(ctx, time.Now(), honestTimeout, func(ctx context.Context) error { return builder[0].Write(ctx, archive) })
	return slowestOf(&uploads), nil
}
