package load

import (
	"context"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const serialKey = "serial"

// A Ledger numbers writes, and remembers which were acknowledged. Each creates a
// ConfigMap with a generated name, so one that is applied twice leaves two. The
// zero value is ready for concurrent use.
type Ledger struct {
	mu           sync.Mutex
	acknowledged []bool // by serial
}

// Write retries as client-go does, so a Retry-After on a write that arrived shows
// as a duplicate.
func (l *Ledger) Write(ctx context.Context, by *Client, namespace string) error {
	l.mu.Lock()
	serial := len(l.acknowledged)
	l.acknowledged = append(l.acknowledged, false)
	l.mu.Unlock()

	_, err := by.api.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "entry-"},
		Data:       map[string]string{serialKey: strconv.Itoa(serial)},
	}, metav1.CreateOptions{})

	l.mu.Lock()
	defer l.mu.Unlock()
	l.acknowledged[serial] = err == nil
	return err
}

// An Audit counts writes by what became of them.
type Audit struct {
	Acknowledged, Lost, Duplicated int
	// Unacknowledged writes may or may not have been applied; AppliedAnyway were.
	Unacknowledged, AppliedAnyway int
}

// Audit compares the writes with all the ConfigMaps that exist.
func (l *Ledger) Audit(stored []corev1.ConfigMap) (a Audit) {
	copies := map[string]int{}
	for _, configMap := range stored {
		copies[configMap.Data[serialKey]]++
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for serial, acknowledged := range l.acknowledged {
		n := copies[strconv.Itoa(serial)]
		if n > 1 {
			a.Duplicated++
		}
		if acknowledged {
			a.Acknowledged++
		} else {
			a.Unacknowledged++
		}
		switch {
		case acknowledged && n == 0:
			a.Lost++
		case !acknowledged && n > 0:
			a.AppliedAnyway++
		}
	}
	return a
}
