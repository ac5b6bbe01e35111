package main

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"seawall.dev/seawall/cmd/seawall/internal/encode"
	"seawall.dev/seawall/cmd/seawall/internal/text"
)

// A format is the value of --output. It is checked as flags are parsed, so a bad
// one changes nothing.
type format string

const (
	plainFormat format = ""
	jsonFormat  format = "json"
	yamlFormat  format = "yaml"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	*f = format(value)
	if *f != jsonFormat && *f != yamlFormat {
		return errors.New("it must be json or yaml")
	}
	return nil
}

func addOutputFlag(cmd *cobra.Command, output *format) {
	cmd.Flags().VarP(output, "output", "o", "print the result as json or yaml")
	completeFlag(cmd, "output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

// Zero values are included, so that a script finds every list and number.
var messageEncoding = protojson.MarshalOptions{EmitDefaultValues: true}

// printMessage prints message in the format of --output, or else plain.
func printMessage(out io.Writer, output format, message proto.Message, plain text.Page) error {
	document, err := messageEncoding.Marshal(message)
	if err != nil {
		return err
	}
	return printAs(out, output, json.RawMessage(document), plain.String())
}

// printAs prints result in the format of --output, or else plain.
func printAs[T any](out io.Writer, output format, result T, plain string) (err error) {
	printed := plain
	if output != plainFormat {
		if printed, err = marshal(output, result); err != nil {
			return err
		}
	}
	_, err = io.WriteString(out, printed)
	return err
}

func marshal[T any](output format, result T) (string, error) {
	document, err := json.Marshal(result)
	switch {
	case err != nil:
		return "", err
	case output == yamlFormat:
		return encode.YAML(document)
	default:
		return encode.JSON(document)
	}
}
