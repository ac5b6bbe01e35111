package owner

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/storm"
)

// samples is how many pods are read for one workload, and mostImages how many images are kept of one.
const samples, mostImages = 5, 4

// controllerAPIs has the kinds that may own a pod. Any other pod is its own owner, since whoever creates
// it can write anything into its references.
var controllerAPIs = map[string]string{"DaemonSet": "apps/v1", "StatefulSet": "apps/v1", "ReplicaSet": "apps/v1", "Deployment": "apps/v1", "Job": "batch/v1"}

var errNoPod = errors.New("none of its clients is a pod that still exists")

// A podRef is what a token says of its pod.
type podRef struct{ namespace, name, uid string }

func podOf(caller *exchange.Caller) (_ podRef, isPod bool) {
	namespace, _, err := serviceaccount.SplitUsername(caller.User.Name)
	names, uids := caller.User.Extra[serviceaccount.PodNameKey], caller.User.Extra[serviceaccount.PodUIDKey]
	if err != nil || len(names) != 1 || len(uids) != 1 {
		return podRef{}, false
	}
	return podRef{namespace, names[0], uids[0]}, true
}

// A group is the pods that were read of one controller.
type group struct {
	controller corev1.ObjectReference
	pods       []*corev1.Pod
}

// ownersOf returns the owners of a few callers' pods, that of the most first.
func (f *Finder) ownersOf(ctx context.Context, callers []*exchange.Caller) (groups []*group, _ error) {
	for _, caller := range callers {
		ref, isPod := podOf(caller)
		if !isPod {
			continue
		}
		pod, err := call(ctx, f, func(ctx context.Context) (*corev1.Pod, error) {
			return f.config.Client.CoreV1().Pods(ref.namespace).Get(ctx, ref.name, metav1.GetOptions{ResourceVersion: "0"})
		})
		if apierrors.IsNotFound(err) || err == nil && string(pod.UID) != ref.uid {
			continue
		} else if err != nil {
			return nil, err
		}
		controller := controllerOf(pod, corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
		i := slices.IndexFunc(groups, func(g *group) bool { return g.controller == controller })
		if i < 0 {
			i, groups = len(groups), append(groups, &group{controller: controller})
		}
		groups[i].pods = append(groups[i].pods, pod)
	}
	if groups == nil {
		return nil, errNoPod
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return len(b.pods) - len(a.pods) })
	for _, g := range groups {
		if err := f.followReplicaSet(ctx, g); err != nil {
			return nil, err
		}
	}
	return groups, nil
}

func controllerOf(object metav1.Object, itself corev1.ObjectReference) corev1.ObjectReference {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil || controllerAPIs[ref.Kind] != ref.APIVersion || validation.IsDNS1123Subdomain(ref.Name) != nil {
		return itself
	}
	return corev1.ObjectReference{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: object.GetNamespace(), Name: ref.Name, UID: ref.UID}
}

func (f *Finder) followReplicaSet(ctx context.Context, g *group) error {
	if g.controller.Kind != "ReplicaSet" {
		return nil
	}
	set, err := call(ctx, f, func(ctx context.Context) (*appsv1.ReplicaSet, error) {
		return f.config.Client.AppsV1().ReplicaSets(g.controller.Namespace).Get(ctx, g.controller.Name, metav1.GetOptions{ResourceVersion: "0"})
	})
	if err == nil && set.UID == g.controller.UID {
		g.controller = controllerOf(set, g.controller)
	} else if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// describe takes the groups of a storm's earliest clients, and those of clients that do not storm.
func describe(storming, others []*group) *storm.Owner {
	first := storming[0].controller
	owner := &storm.Owner{Kind: first.Kind, Namespace: first.Namespace, Name: first.Name}
	for _, pod := range podsOf(storming, first) {
		if owner.Images = withImages(owner.Images, pod, nil); owner.Since.IsZero() || pod.CreationTimestamp.Time.Before(owner.Since) {
			owner.Since = pod.CreationTimestamp.Time
		}
	}
	for _, pod := range podsOf(others, first) {
		owner.OtherImages = withImages(owner.OtherImages, pod, owner.Images)
	}
	return owner
}

// podsOf joins groups, since a Deployment may have several ReplicaSets.
func podsOf(groups []*group, controller corev1.ObjectReference) (pods []*corev1.Pod) {
	for _, g := range groups {
		if g.controller == controller {
			pods = append(pods, g.pods...)
		}
	}
	return pods
}

func withImages(images []string, pod *corev1.Pod, but []string) []string {
	for _, container := range pod.Spec.Containers {
		if image := exchange.Text(exchange.Clip(container.Image)); len(images) < mostImages && !slices.Contains(images, image) && !slices.Contains(but, image) {
			images = append(images, image)
		}
	}
	return images
}
