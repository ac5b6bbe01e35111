package load

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAuditTellsEveryFateApart(t *testing.T) {
	ledger := Ledger{acknowledged: []bool{true, true, true, false, false, false}}
	var stored []corev1.ConfigMap
	for _, serial := range []string{"0", "2", "2", "4", "5", "5", ""} {
		stored = append(stored, corev1.ConfigMap{Data: map[string]string{serialKey: serial}})
	}
	want := Audit{Acknowledged: 3, Lost: 1, Duplicated: 2, Unacknowledged: 3, AppliedAnyway: 2}
	if got := ledger.Audit(stored); got != want {
		t.Errorf("audit = %+v, want %+v", got, want)
	}
}
