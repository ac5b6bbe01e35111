// Package apf turns the objects of API Priority and Fairness into a policy.
package apf

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	flowcontrolv1beta2 "k8s.io/api/flowcontrol/v1beta2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// MaxSize bounds one file.
const MaxSize = 8 << 20

const wanted = "want the output of: kubectl get flowschemas,prioritylevelconfigurations -o yaml"

// Objects are those of one cluster, by name. The zero Objects has none.
type Objects struct {
	schemas map[string]*flowcontrolv1.FlowSchema
	levels  map[string]*flowcontrolv1.PriorityLevelConfiguration
}

// Add reads documents in YAML or JSON, each an object or a list of them.
func (o *Objects) Add(content []byte) error {
	if len(content) > MaxSize {
		return fmt.Errorf("it is larger than %d MiB", MaxSize>>20)
	}
	if o.schemas == nil {
		o.schemas, o.levels = map[string]*flowcontrolv1.FlowSchema{}, map[string]*flowcontrolv1.PriorityLevelConfiguration{}
	}
	documents := yaml.NewYAMLOrJSONDecoder(transform.NewReader(bytes.NewReader(content), unicode.BOMOverride(transform.Nop)), 4096)
	for {
		var document json.RawMessage
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := o.addDocument(document); err != nil {
			return err
		}
	}
}

func (o *Objects) addDocument(document json.RawMessage) error {
	if len(document) == 0 || string(document) == "null" {
		return nil
	}
	var list struct {
		metav1.TypeMeta
		Items []json.RawMessage `json:"items"`
	}
	if json.Unmarshal(document, &list) != nil {
		return errors.New("this is no Kubernetes object; " + wanted)
	}
	listed, isList := strings.CutSuffix(list.Kind, "List")
	if !isList {
		return o.addObject(document, "")
	}
	for _, item := range list.Items {
		if err := o.addObject(item, listed); err != nil {
			return err
		}
	}
	return nil
}

// addObject takes the kind of its list, since the API's own lists leave that of their items out.
func (o *Objects) addObject(object json.RawMessage, listed string) error {
	head := metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{Kind: listed}}
	err := json.Unmarshal(object, &head)
	switch {
	case err != nil:
	case head.Kind == "FlowSchema":
		o.schemas[head.Name] = new(flowcontrolv1.FlowSchema)
		err = json.Unmarshal(object, o.schemas[head.Name])
	case head.Kind == "PriorityLevelConfiguration":
		o.levels[head.Name], err = decodeLevel(object)
	default:
		return fmt.Errorf("an object has the kind %.60q; %s", head.Kind, wanted)
	}
	if err != nil {
		return fmt.Errorf("%s %.60q: %w", head.Kind, head.Name, err)
	}
	return nil
}

// decodeLevel also reads assuredConcurrencyShares, the shares' name up to v1beta2.
func decodeLevel(object json.RawMessage) (*flowcontrolv1.PriorityLevelConfiguration, error) {
	level, beta := new(flowcontrolv1.PriorityLevelConfiguration), new(flowcontrolv1beta2.PriorityLevelConfiguration)
	if err := cmp.Or(json.Unmarshal(object, level), json.Unmarshal(object, beta)); err != nil {
		return nil, err
	}
	if limited := beta.Spec.Limited; limited != nil && limited.AssuredConcurrencyShares != 0 {
		level.Spec.Limited.NominalConcurrencyShares = &limited.AssuredConcurrencyShares
	}
	return level, nil
}
