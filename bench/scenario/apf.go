package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

const (
	culpritLevel = "culprit"
	ballastLevel = "ballast"
	// culpritPrecedence comes before every stock schema for service accounts.
	culpritPrecedence = 500
	// culpritQueueLength is short enough that a queued LIST is still wanted
	// when its turn comes.
	culpritQueueLength = 20
)

// An apfTuning confines the storm's service accounts to a priority level of one
// share that borrows nothing, as an operator who knew the culprit would.
type apfTuning struct {
	// queueLength is zero to refuse at once.
	queueLength int32
	// oneSeat shrinks the share from three seats to one, by adding shares that
	// nothing uses.
	oneSeat bool
}

// ballast is a level of unused shares, which it lends to all but the culprit.
func (t apfTuning) ballast() *flowcontrolv1.PriorityLevelConfiguration {
	level := apfTuning{}.level()
	level.Name, level.Spec.Limited.LendablePercent = ballastLevel, new(int32(100))
	if t.oneSeat {
		level.Spec.Limited.NominalConcurrencyShares = new(int32(400))
	}
	return level
}

func (t apfTuning) level() *flowcontrolv1.PriorityLevelConfiguration {
	response := flowcontrolv1.LimitResponse{Type: flowcontrolv1.LimitResponseTypeReject}
	if t.queueLength > 0 {
		response.Type = flowcontrolv1.LimitResponseTypeQueue
		response.Queuing = &flowcontrolv1.QueuingConfiguration{Queues: 1, HandSize: 1, QueueLengthLimit: t.queueLength}
	}
	return &flowcontrolv1.PriorityLevelConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: culpritLevel},
		Spec: flowcontrolv1.PriorityLevelConfigurationSpec{
			Type: flowcontrolv1.PriorityLevelEnablementLimited,
			Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
				NominalConcurrencyShares: new(int32(1)),
				LendablePercent:          new(int32(0)),
				BorrowingLimitPercent:    new(int32(0)),
				LimitResponse:            response,
			},
		},
	}
}

func culpritSchema() *flowcontrolv1.FlowSchema {
	return &flowcontrolv1.FlowSchema{
		ObjectMeta: metav1.ObjectMeta{Name: culpritLevel},
		Spec: flowcontrolv1.FlowSchemaSpec{
			PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: culpritLevel},
			MatchingPrecedence:         culpritPrecedence,
			Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
				Subjects: []flowcontrolv1.Subject{{
					Kind:  flowcontrolv1.SubjectKindGroup,
					Group: &flowcontrolv1.GroupSubject{Name: seed.AccountsGroup(stormNamespace)},
				}},
				ResourceRules: []flowcontrolv1.ResourcePolicyRule{{
					Verbs: []string{"list", "watch"}, APIGroups: []string{""}, Resources: []string{"pods"}, ClusterScope: true,
				}},
			}},
		},
	}
}

// tuneAPF returns once the apiserver has taken the tuning up.
func (l *lab) tuneAPF(ctx context.Context, tuning apfTuning) error {
	api := l.cp.Client.FlowcontrolV1()
	for _, level := range []*flowcontrolv1.PriorityLevelConfiguration{tuning.ballast(), tuning.level()} {
		if _, err := api.PriorityLevelConfigurations().Create(ctx, level, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	if _, err := api.FlowSchemas().Create(ctx, culpritSchema(), metav1.CreateOptions{}); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		schema, err := api.FlowSchemas().Get(ctx, culpritLevel, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		// The only condition is Dangling, which is false once the level is found.
		return len(schema.Status.Conditions) > 0 && schema.Status.Conditions[0].Status == flowcontrolv1.ConditionFalse, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the FlowSchema to take effect: %w", err)
	}
	metrics, err := l.cp.APIServers[0].Metrics(ctx)
	if err != nil {
		return err
	}
	seats := metrics.Sum("apiserver_flowcontrol_nominal_limit_seats", controlplane.Labels{"priority_level": culpritLevel})
	l.step("Tuned APF: the agents get %.0f seats and a queue of %d", seats, tuning.queueLength)
	return nil
}

func (l *lab) restoreAPF(ctx context.Context) error {
	api := l.cp.Client.FlowcontrolV1()
	return errors.Join(
		api.PriorityLevelConfigurations().Delete(ctx, ballastLevel, metav1.DeleteOptions{}),
		api.FlowSchemas().Delete(ctx, culpritLevel, metav1.DeleteOptions{}),
		api.PriorityLevelConfigurations().Delete(ctx, culpritLevel, metav1.DeleteOptions{}))
}
