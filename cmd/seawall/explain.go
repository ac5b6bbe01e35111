package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

type explainOptions struct {
	request policyv1.ExplainRequest
	account string
	check   bool
	files   policyFiles
}

func newExplainCommand() *cobra.Command {
	options := new(explainOptions)
	cmd := &cobra.Command{
		Use:   "explain [METHOD] PATH",
		Short: "Show what seawall would do with a request, and why",
		Long: `Show what seawall would do with a request, and why. The request is not sent.

An administrator names the caller, who is otherwise anonymous. A workload gives
its --token-file, and is the caller itself.`,
		Example: `  seawall explain /api/v1/pods --serviceaccount telemetry/agent
  seawall explain DELETE /api/v1/namespaces/db/pods/db-0 --user operator --body '{"gracePeriodSeconds":0}'
  seawall explain /api/v1/pods --user system:kube-scheduler -f policy.yaml

  # As a workload, in a check before a rollout
  seawall explain '/api/v1/pods?limit=500' --check --server seawall.example:6444 \
    --certificate-authority ca.crt --token-file token`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 1 || len(args) > 2 || !strings.HasPrefix(args[len(args)-1], "/") {
				return usageError(cmd, errors.New("give a path that starts with /, as in: GET /api/v1/pods"))
			}
			return nil
		},
		ValidArgsFunction: completeMethod,
	}
	flags, request := cmd.Flags(), &options.request
	flags.StringVar(&options.account, "serviceaccount", "", "the caller as `NAMESPACE/NAME`, with a service account's usual groups")
	flags.StringVar(&request.User, "user", "", "the caller's `name`; it is also in system:authenticated")
	flags.StringArrayVar(&request.Groups, "group", nil, "a `group` of the caller; may be repeated")
	flags.StringVar(&request.UserAgent, "user-agent", "", "the User-Agent `header`")
	flags.StringVar(&request.Source, "source", "", "the caller's `address`")
	flags.StringVar(&request.Accept, "accept", "", "the Accept `header`, on which the cost and the mirror's copy depend")
	flags.StringVar(&request.Body, "body", "", "`JSON` with the options of a delete or an eviction")
	flags.BoolVar(&request.Storm, "storm", false, "take the request for part of a storm")
	flags.BoolVar(&options.check, "check", false, "fail unless the request is admitted")
	options.files.addFlags(cmd, "with a policy to try in place of the current one")
	return new(remote).attach(cmd, options.run)
}

func (o *explainOptions) run(c call) error {
	o.request.Method, o.request.Path = http.MethodGet, c.args[len(c.args)-1]
	if len(c.args) == 2 {
		o.request.Method = strings.ToUpper(c.args[0])
	}
	if err := o.nameCaller(); err != nil {
		return err
	}
	if o.files.paths != nil {
		var err error
		if _, o.request.Candidate, err = o.files.read(c.InOrStdin()); err != nil {
			return err
		}
	}
	explanation, err := c.api.Explain(c.Context(), &o.request)
	if err != nil {
		return err
	}
	if err := c.print(explanation, view.Explanation(explanation)); err != nil {
		return err
	}
	if verdict := explanation.GetVerdict(); o.check && verdict != policyv1.Verdict_VERDICT_ADMITTED {
		return fmt.Errorf("the request would be %s", view.Verdict(verdict))
	}
	return nil
}

// nameCaller adds the groups that the apiserver would.
func (o *explainOptions) nameCaller() error {
	request := &o.request
	if o.account != "" {
		if request.User != "" {
			return errors.New("give --user or --serviceaccount, not both")
		}
		request.User = serviceaccount.ServiceAccountUsernamePrefix + strings.Replace(view.Workload(o.account), "/", ":", 1)
	}
	var implied []string
	namespace, _, notAccount := serviceaccount.SplitUsername(request.User)
	switch {
	case notAccount == nil:
		implied = append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated)
	case o.account != "":
		return fmt.Errorf("--serviceaccount is %q, but must be NAMESPACE/NAME", o.account)
	case request.User == user.Anonymous:
		implied = []string{user.AllUnauthenticated}
	case request.User != "":
		implied = []string{user.AllAuthenticated}
	case len(request.Groups) > 0:
		return errors.New("--group needs --user or --serviceaccount")
	}
	for _, group := range implied {
		if !slices.Contains(request.Groups, group) {
			request.Groups = append(request.Groups, group)
		}
	}
	return nil
}

func completeMethod(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}, cobra.ShellCompDirectiveNoFileComp
}
