package owner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The reasons of the Events. An owner has at most one for each.
const stormReason, blockReason = "APIRequestStorm", "APIRequestsBlocked"

// mostMessageBytes is the limit of events.k8s.io.
const mostMessageBytes = 1 << 10

// tell writes an owner's Event, unless any replica has done so within refreshInterval.
func (f *Finder) tell(ctx context.Context, owner corev1.ObjectReference, reason, message string) error {
	if err := wait.PollUntilContextTimeout(ctx, callTimeout/100, callTimeout, true, func(context.Context) (bool, error) { return f.config.Calm(), nil }); err != nil {
		return err
	}
	events, now := f.config.Client.CoreV1().Events(owner.Namespace), metav1.Now()
	digest := sha256.Sum256([]byte(owner.UID))
	name := fmt.Sprintf("seawall.%s.%x", strings.ToLower(reason), digest[:8])
	message = strings.Join(strings.FieldsFunc(message, func(r rune) bool { return !unicode.IsPrint(r) }), " ")
	fresh := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: name}, InvolvedObject: owner, Type: corev1.EventTypeWarning, Reason: reason,
		Message: strings.ToValidUTF8(message[:min(len(message), mostMessageBytes)], ""),
		Source:  corev1.EventSource{Component: "seawall"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	event, err := call(ctx, f, func(ctx context.Context) (*corev1.Event, error) { return events.Get(ctx, name, metav1.GetOptions{}) })
	switch {
	case apierrors.IsNotFound(err):
		_, err = call(ctx, f, func(ctx context.Context) (*corev1.Event, error) {
			return events.Create(ctx, fresh, metav1.CreateOptions{})
		})
	case err == nil && time.Since(event.LastTimestamp.Time).Abs() >= refreshInterval:
		// Others in the namespace can write Events too, so nothing that it says is kept.
		fresh.ResourceVersion, fresh.FirstTimestamp, fresh.Count = event.ResourceVersion, event.FirstTimestamp, event.Count+1
		_, err = call(ctx, f, func(ctx context.Context) (*corev1.Event, error) {
			return events.Update(ctx, fresh, metav1.UpdateOptions{})
		})
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) { // another replica was first
		return nil
	}
	return err
}
