package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"seawall.dev/seawall/cmd/seawall/internal/client"
	"seawall.dev/seawall/cmd/seawall/internal/text"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const defaultServer = "unix:///var/lib/seawall/admin.sock"

// A remote holds the flags of every command that talks to a running seawall.
type remote struct {
	// config.Timeout, if set before the flags are added, is the default of --timeout.
	config client.Config
	output outputFlag
}

// A call is one run of such a command.
type call struct {
	*cobra.Command
	args   []string
	api    *client.Client
	output format
	remote *remote
}

// attach makes cmd connect and then run. Call it after adding the command's own
// flags, which then come first in its help.
func (r *remote) attach(cmd *cobra.Command, run func(call) error) *cobra.Command {
	r.addFlags(cmd)
	if cmd.Args == nil {
		cmd.Args, cmd.ValidArgsFunction = noArguments, cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := r.connect()
		if err != nil {
			return err
		}
		defer api.Close()
		return run(call{cmd, args, api, r.output.format, r})
	}
	return cmd
}

func (r *remote) addFlags(cmd *cobra.Command) {
	r.output.addTo(cmd)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&r.config.Server, "server", "", "`address` of seawall: unix://PATH or HOST:PORT, or several with commas (default: $SEAWALL_SERVER, or else "+defaultServer+")")
	flags.DurationVar(&r.config.Timeout, "timeout", cmp.Or(r.config.Timeout, 10*time.Second), "how long to wait for each answer")
	for _, setting := range credentialSettings(&r.config.Credentials) {
		flags.StringVar(setting.value, setting.flag, "", setting.usage+" ($"+setting.variable()+")")
	}
}

// servers returns those that --server names.
func (r *remote) servers() []string {
	return strings.Split(cmp.Or(r.config.Server, os.Getenv("SEAWALL_SERVER"), defaultServer), ",")
}

// connect takes the first of several servers that answers.
func (r *remote) connect() (api *client.Client, err error) {
	servers := r.servers()
	for i, server := range servers {
		if api, err = r.connectTo(server); err != nil || i == len(servers)-1 {
			break
		}
		if _, err = api.GetLockdown(context.Background(), new(policyv1.GetLockdownRequest)); !errors.Is(err, client.ErrAway) {
			return api, nil
		}
		api.Close()
	}
	return api, err
}

func (r *remote) connectTo(server string) (*client.Client, error) {
	config := r.config
	config.Server = server
	for _, setting := range credentialSettings(&config.Credentials) {
		*setting.value = cmp.Or(*setting.value, os.Getenv(setting.variable()))
	}
	if config.IsSocket() {
		// A socket takes no certificate, but one may be given for relaying to other replicas.
		// --token-file has no such use, so it is passed on for client.New to refuse.
		config.Credentials = client.Credentials{TokenFile: r.config.TokenFile}
	}
	return client.New(config)
}

type credentialSetting struct {
	value       *string
	flag, usage string
}

func credentialSettings(c *client.Credentials) []credentialSetting {
	return []credentialSetting{
		{&c.CertificateAuthority, "certificate-authority", "`file` with the CA of seawall's certificate"},
		{&c.ClientCertificate, "client-certificate", "`file` with an administrator's certificate"},
		{&c.ClientKey, "client-key", "`file` with the key of --client-certificate"},
		{&c.TLSServerName, "tls-server-name", "`name` in seawall's certificate, if not HOST"},
		{&c.TokenFile, "token-file", "`file` with a workload's bearer token, for explain"},
	}
}

func (s credentialSetting) variable() string {
	return "SEAWALL_" + strings.ToUpper(strings.ReplaceAll(s.flag, "-", "_"))
}

// print prints message in the format of --output, or else plain.
func (c call) print(message proto.Message, plain text.Page) error {
	document, err := messageEncoding.Marshal(message)
	if err != nil {
		return err
	}
	return printAs(c.OutOrStdout(), c.output, json.RawMessage(document), plain.String())
}

// given returns value if the flag was set, and otherwise nil.
func (c call) given(flag string, value uint64) *uint64 {
	if !c.Flags().Changed(flag) {
		return nil
	}
	return &value
}
