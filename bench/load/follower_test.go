package load

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

func TestOnlyA410ExcusesARelist(t *testing.T) {
	gone, broken := &apierrors.NewResourceExpired("too old").ErrStatus, &apierrors.NewServiceUnavailable("broken").ErrStatus
	for name, tt := range map[string]struct {
		errors              []*metav1.Status
		afterGone, needless int
	}{
		"a 410":                 {[]*metav1.Status{gone}, 1, 0},
		"a 410, then a failure": {[]*metav1.Status{gone, broken}, 1, 0},
		"a failure":             {[]*metav1.Status{broken}, 0, 1},
		"a silent end":          {nil, 0, 1},
	} {
		var f Follower
		f.loading()
		f.finishedLoading()
		observe := f.observer()
		for _, status := range tt.errors {
			observe(watch.Event{Type: watch.Error, Object: status})
		}
		f.loading()
		f.loading() // a second attempt at the same relist
		if got := f.Relists(); got.AfterGone != tt.afterGone || len(got.Needless) != tt.needless {
			t.Errorf("%s: relists = %+v, want %d after a 410 and %d needless", name, got, tt.afterGone, tt.needless)
		}
	}
}
