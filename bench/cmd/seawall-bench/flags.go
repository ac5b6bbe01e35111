package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// A boundedFlag refuses values outside its range, which keeps every run finite.
type boundedFlag[T int | time.Duration] struct {
	target      *T
	least, most T
	kind        string
	parse       func(string) (T, error)
}

func (f boundedFlag[T]) Set(text string) error {
	value, err := f.parse(text)
	if err != nil || value < f.least || value > f.most {
		return fmt.Errorf("want a %s from %v to %v", f.kind, f.least, f.most)
	}
	*f.target = value
	return nil
}

func (f boundedFlag[T]) String() string { return fmt.Sprint(*f.target) }
func (f boundedFlag[T]) Type() string   { return f.kind }

func (f boundedFlag[T]) addTo(cmd *cobra.Command, name string, initial T, usage string) {
	*f.target = initial
	cmd.Flags().Var(f, name, fmt.Sprintf("%s; %v to %v", usage, f.least, f.most))
}

func countFlag(cmd *cobra.Command, target *int, name string, initial, least, most int, usage string) {
	boundedFlag[int]{target, least, most, "count", strconv.Atoi}.addTo(cmd, name, initial, usage)
}

func durationFlag(cmd *cobra.Command, target *time.Duration, name string, initial, least, most time.Duration, usage string) {
	boundedFlag[time.Duration]{target, least, most, "duration", time.ParseDuration}.addTo(cmd, name, initial, usage)
}

// A choicesFlag takes a comma-separated list of known names, or "all".
type choicesFlag struct {
	target *[]string
	known  []string
}

func (f choicesFlag) Set(text string) error {
	if text == "all" {
		*f.target = f.known
		return nil
	}
	names := strings.Split(text, ",")
	for _, name := range names {
		if !slices.Contains(f.known, name) {
			return fmt.Errorf("want %s", f.choices())
		}
	}
	*f.target = names
	return nil
}

func (f choicesFlag) String() string  { return strings.Join(*f.target, ",") }
func (f choicesFlag) Type() string    { return "list" }
func (f choicesFlag) choices() string { return "all, or any of " + strings.Join(f.known, ",") }

func listFlag(cmd *cobra.Command, target *[]string, name string, initial, known []string, usage string) {
	*target = initial
	flag := choicesFlag{target, known}
	cmd.Flags().Var(flag, name, usage+"; "+flag.choices())
}
