package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"seawall.dev/seawall/cmd/seawall/internal/text"
	"seawall.dev/seawall/proxy"
)

func newDoctorCommand() *cobra.Command {
	var (
		options serveOptions
		users   []string
		output  outputFlag
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that serve would work with these flags",
		Long: `Check the flags of serve against the cluster, and say how to mend what is wrong.

It changes nothing and opens no port, so it can run before seawall starts or beside it.
It exits with 1 if a check failed, and with 0 after warnings and skipped checks.`,
		Example: `  # The flags that serve will get
  seawall doctor --kubeconfig seawall.conf --tls-cert-file tls.crt --tls-private-key-file tls.key \
    --client-ca-file ca.crt --proxy-client-cert-file front-proxy.crt --proxy-client-key-file front-proxy.key

  # Also as an administrator, who may read where pods are routed; for a script
  seawall doctor --kubeconfig seawall.conf --tls-cert-file tls.crt --tls-private-key-file tls.key \
    --user-kubeconfig admin.conf -o json`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := options.config(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			findings, err := proxy.Doctor(cmd.Context(), config, users...)
			if err != nil {
				return err
			}
			report := newDoctorReport(findings)
			if err := printAs(cmd.OutOrStdout(), output.format, report, report.page().String()); err != nil {
				return err
			}
			if failed := report.Summary["failed"]; failed > 0 {
				return fmt.Errorf("%d of %d checks failed", failed, len(findings))
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&users, "user-kubeconfig", nil, "`file` with a user's credentials, to try at the upstreams directly and through seawall; may be repeated")
	output.addTo(cmd)
	options.addFlags(cmd.Flags())
	return cmd
}

type doctorReport struct {
	Findings []proxy.Finding `json:"findings"`
	Summary  map[string]int  `json:"summary"`
}

func newDoctorReport(findings []proxy.Finding) doctorReport {
	// With zeros, so that a script finds every number.
	summary := map[string]int{"ok": 0, "warning": 0, "failed": 0, "skipped": 0}
	for _, f := range findings {
		summary[f.Result]++
	}
	return doctorReport{findings, summary}
}

func (r doctorReport) page() (page text.Page) {
	for _, f := range r.Findings {
		about := f.Check
		if f.Subject != "" {
			about += " (" + f.Subject + ")"
		}
		page.Addf("%-8s %s: %s", f.Result, about, f.Detail)
		if f.Remedy != "" {
			page.Addf("%-8s -> %s", "", f.Remedy)
		}
	}
	page.Addf("")
	page.Addf("ok: %d, warnings: %d, failed: %d, skipped: %d", r.Summary["ok"], r.Summary["warning"], r.Summary["failed"], r.Summary["skipped"])
	return page
}
