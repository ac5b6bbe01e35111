package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const referenceIntroduction = "# Commands and flags\n\n" +
	"This page lists every command and flag, with its default. `make generate` writes it from the code, so change the help\n" +
	"text and not this file. A command exits with 1 on a failure, unless its help says otherwise. Each command also prints\n" +
	"its part of this page:\n"

func TestReferenceIsCurrent(t *testing.T) {
	path, want := filepath.Join("..", "..", "docs", "reference", "flags.md"), flagReference(t)
	if os.Getenv("SEAWALL_UPDATE_DOCS") == "1" {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Error(`docs/reference/flags.md differs from the commands' help; run "make generate"`)
	}
}

// A flagGroup is flags that several commands take, and that the page lists once.
type flagGroup struct {
	link string
	rows []string
}

func flagReference(t *testing.T) string {
	t.Helper()
	var page strings.Builder
	page.WriteString(referenceIntroduction)
	fmt.Fprintf(&page, "\n```console\n$ seawall help version\n%s```\n", helpOf(t, "version"))

	commands := commandsUnder(newRootCommand())
	page.WriteString("\n| Command | Does |\n|---|---|\n")
	for _, cmd := range commands {
		fmt.Fprintf(&page, "| [`%s`](#%s) | %s |\n", cmd.CommandPath(), strings.ReplaceAll(cmd.CommandPath(), " ", "-"), escape(cmd.Short))
	}

	common := flagGroup{"the [common flags](#common-flags)", flagRows(new(remote).attach(new(cobra.Command), nil).Flags())}
	serve := flagGroup{"the flags of [`seawall serve`](#seawall-serve)", flagRows(newServeCommand().Flags())}
	page.WriteString("\n## Common flags\n\nEvery command that talks to a running seawall takes these.\n")
	writeFlags(&page, common.rows)
	for _, cmd := range commands {
		if cmd.Name() == "serve" {
			writeCommand(&page, cmd)
		} else {
			writeCommand(&page, cmd, common, serve)
		}
	}
	return page.String()
}

func helpOf(t *testing.T, command string) string {
	t.Helper()
	var out strings.Builder
	root := newRootCommand()
	root.SetOut(&out)
	root.SetArgs([]string{"help", command})
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func commandsUnder(parent *cobra.Command) (all []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.IsAvailableCommand() {
			all = append(append(all, cmd), commandsUnder(cmd)...)
		}
	}
	return all
}

func writeCommand(page *strings.Builder, cmd *cobra.Command, groups ...flagGroup) {
	about := cmp.Or(cmd.Long, cmd.Short+".")
	if strings.HasPrefix(cmd.CommandPath(), "seawall completion") {
		about = cmd.Short + "." // the long text is cobra's, and is not Markdown
	}
	fmt.Fprintf(page, "\n## %s\n", cmd.CommandPath())
	for paragraph := range strings.SplitSeq(about, "\n\n") {
		if strings.Contains(paragraph, "\n  ") { // laid out in columns
			fmt.Fprintf(page, "\n```\n%s\n```\n", paragraph)
		} else {
			fmt.Fprintf(page, "\n%s\n", escape(paragraph))
		}
	}
	fmt.Fprintf(page, "\n```\n%s\n", cmd.UseLine())
	if cmd.Example != "" {
		fmt.Fprintf(page, "\n%s\n", cmd.Example)
	}
	page.WriteString("```\n")

	rows := flagRows(cmd.Flags())
	for _, group := range groups {
		own := slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return slices.Contains(group.rows, row) })
		if len(rows)-len(own) == len(group.rows) {
			rows = own
			fmt.Fprintf(page, "\nIt takes %s.\n", group.link)
		}
	}
	writeFlags(page, rows)
}

func writeFlags(page *strings.Builder, rows []string) {
	if len(rows) > 0 {
		fmt.Fprintf(page, "\n| Flag | Default | Meaning |\n|---|---|---|\n%s\n", strings.Join(rows, "\n"))
	}
}

func flagRows(flags *pflag.FlagSet) (rows []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + value)
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		// A default that is worked out at run time is described at the end of the usage.
		usage, described, _ := strings.Cut(usage, " (default: ")
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s |", name, escape(cmp.Or(strings.TrimSuffix(described, ")"), defaultOf(flag))), escape(usage)))
	})
	return rows
}

func defaultOf(flag *pflag.Flag) string {
	switch value := strings.Trim(flag.DefValue, "[]"); {
	case value == "" || value == "false":
		return ""
	case strings.Contains(value, " "):
		return value
	default:
		return "`" + value + "`"
	}
}

// escape protects what Markdown would take for its own.
var escape = strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`, "$", `\$`).Replace
