package main

import (
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"seawall.dev/seawall/cmd/seawall/internal/encode"
)

// A format is a value of --output.
type format string

const (
	plainFormat format = ""
	jsonFormat  format = "json"
	yamlFormat  format = "yaml"
	htmlFormat  format = "html"
)

// An outputFlag is --output. It is checked as flags are parsed, so a bad value changes nothing.
type outputFlag struct {
	format format
	// ofReport allows HTML too.
	ofReport bool
}

func (o *outputFlag) String() string { return string(o.format) }
func (o *outputFlag) Type() string   { return "format" }

func (o *outputFlag) Set(value string) error {
	if _, inWords, formats := o.choices(); !slices.Contains(formats, value) {
		return errors.New("it must be " + inWords)
	}
	o.format = format(value)
	return nil
}

func (o *outputFlag) choices() (subject, inWords string, formats []string) {
	if o.ofReport {
		return "report", "json, yaml or html", []string{"json", "yaml", "html"}
	}
	return "result", "json or yaml", []string{"json", "yaml"}
}

func (o *outputFlag) addTo(cmd *cobra.Command) {
	subject, inWords, formats := o.choices()
	cmd.Flags().VarP(o, "output", "o", "print the "+subject+" as "+inWords)
	completeFlag(cmd, "output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
}

// Zero values are included, so that a script finds every list and number.
var messageEncoding = protojson.MarshalOptions{EmitDefaultValues: true}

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
