package policy

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	yamltree "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/validation/field"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// MaxSize bounds a policy's text. It is what a ConfigMap can hold.
const MaxSize = 1 << 20

// maxProblems is how many an error lists.
const maxProblems = 20

// An empty text is also what a half-written file looks like, so it must not clear the rules.
var errEmpty = errors.New("the policy is empty; for no rules, write apiVersion, kind and rules: []")

// Decode reads one document in YAML or JSON, and validates it. Its error names
// each field that is wrong. For several documents, see [Join].
func Decode(data []byte) (*Policy, error) {
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	document, err := onlyDocument(data)
	if err != nil {
		return nil, err
	}
	if problems := checkShape(nil, document, nil, reflect.TypeFor[Policy]()); len(problems) > 0 {
		return nil, joinProblems(problems)
	}
	policy := new(Policy)
	if err := json.Unmarshal(document, policy); err != nil {
		return nil, err
	}
	if err := policy.Validate(); err != nil {
		return nil, err
	}
	return policy, nil
}

func onlyDocument(data []byte) (only json.RawMessage, _ error) {
	text := transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop))
	documents := utilyaml.NewYAMLReader(bufio.NewReader(text))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = checkExpansion(document)
		}
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		switch {
		case err != nil:
			return nil, err
		case string(document) == "null": // only comments
		case only != nil:
			return nil, errors.New("there is more than one document; put all rules in one policy")
		default:
			only = document
		}
	}
	if only == nil {
		return nil, errEmpty
	}
	return only, nil
}

// checkExpansion refuses aliases that would multiply the text beyond reason.
func checkExpansion(document []byte) error {
	var root yamltree.Node
	if err := yamltree.Unmarshal(document, &root); err != nil {
		return err
	}
	left := 2 * MaxSize
	for pending := []*yamltree.Node{&root}; len(pending) > 0; {
		node := pending[len(pending)-1]
		pending = append(pending[:len(pending)-1], node.Content...)
		if node.Alias != nil {
			pending = append(pending, node.Alias)
		}
		left -= len(node.Value) + len(node.Content) + 1
		if left < 0 {
			return fmt.Errorf("with its aliases written out, the policy is larger than %d bytes", MaxSize)
		}
	}
	return nil
}

// checkShape finds what encoding/json would forgive or report without a path:
// unknown or miscased fields, values of the wrong type, and values left out.
func checkShape(path *field.Path, value json.RawMessage, parent, want reflect.Type) (problems field.ErrorList) {
	wrong := func(detail string) field.ErrorList {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, detail)}
	}
	if want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	// Without this, a condition with no value would match everything, and a file
	// truncated after "rules:" would have no rules.
	if string(value) == "null" || string(value) == `""` && parent == reflect.TypeFor[Match]() {
		return wrong("it has no value; give one, or remove the field")
	}
	switch want.Kind() {
	case reflect.Struct:
		var members map[string]json.RawMessage
		if json.Unmarshal(value, &members) != nil {
			return wrong("want a mapping of fields")
		}
		known := fieldsOf(want)
		for _, name := range slices.Sorted(maps.Keys(members)) {
			if memberType, ok := known[name]; ok {
				problems = append(problems, checkShape(path.Child(name), members[name], want, memberType)...)
			} else {
				problems = append(problems, field.Invalid(path, name, "unknown field; "+suggest(name, slices.Sorted(maps.Keys(known)))))
			}
		}
	case reflect.Slice:
		var items []json.RawMessage
		if json.Unmarshal(value, &items) != nil {
			return wrong("want a list, as in [a, b]")
		}
		for i, item := range items {
			problems = append(problems, checkShape(path.Index(i), item, want, want.Elem())...)
		}
	default:
		if json.Unmarshal(value, reflect.New(want).Interface()) != nil {
			return wrong("want " + describe(want))
		}
	}
	return problems
}

func fieldsOf(structure reflect.Type) map[string]reflect.Type {
	known := map[string]reflect.Type{}
	for member := range structure.Fields() {
		name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		known[name] = member.Type
	}
	return known
}

func describe(scalar reflect.Type) string {
	if scalar == reflect.TypeFor[Duration]() {
		return durationHint
	}
	return map[reflect.Kind]string{
		reflect.Bool:   "true or false",
		reflect.Int:    "a whole number",
		reflect.Map:    "a mapping of text to text",
		reflect.String: "text; put quotes around a number, or a word such as no",
	}[scalar.Kind()]
}

// suggest names the choice that wrong most likely meant, or else all of them.
func suggest(wrong string, choices []string) string {
	const farthest = 3
	for distance := 0; distance <= farthest && len(wrong) < 64; distance++ {
		for _, choice := range choices {
			if levenshtein.ComputeDistance(strings.ToLower(wrong), strings.ToLower(choice)) == distance && 2*distance < len(choice) {
				return fmt.Sprintf("did you mean %q?", choice)
			}
		}
	}
	return "use one of " + strings.Join(choices, ", ")
}

func joinProblems(problems field.ErrorList) error {
	var lines []error
	for _, problem := range problems[:min(len(problems), maxProblems)] {
		if problem.Field == "<nil>" {
			problem.Field = "policy"
		}
		lines = append(lines, problem)
	}
	if len(problems) > maxProblems {
		lines = append(lines, fmt.Errorf("and %d more", len(problems)-maxProblems))
	}
	return errors.Join(lines...)
}
