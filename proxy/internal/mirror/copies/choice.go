package copies

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A Choice says which resources are copied. The zero Choice has none.
type Choice struct {
	// Auto opens copies on demand, and Listed are always open.
	Auto   bool
	Listed []schema.GroupResource
}

// ParseChoice takes any of "auto" and resources such as "deployments.apps". A last "off" overrides
// them, as when a flag is added to a command line.
func ParseChoice(words []string) (choice Choice, _ error) {
	if len(words) > 0 && words[len(words)-1] == "off" {
		return choice, nil
	}
	for _, word := range words {
		word = strings.TrimSpace(word)
		switch resource := schema.ParseGroupResource(word); {
		case word == "auto":
			choice.Auto = true
		case word == "off", len(validation.IsDNS1123Subdomain(word)) > 0:
			return Choice{}, fmt.Errorf("%q is not auto, off by itself, or a resource such as pods or deployments.apps", word)
		case Barred(resource):
			return Choice{}, fmt.Errorf("%s are never mirrored", word)
		case !choice.Lists(resource):
			choice.Listed = append(choice.Listed, resource)
		}
	}
	if len(choice.Listed) > mostListed {
		return Choice{}, fmt.Errorf("it lists %d resources, and the most is %d", len(choice.Listed), mostListed)
	}
	return choice, nil
}

// Off reports whether nothing is copied.
func (c Choice) Off() bool { return !c.Auto && len(c.Listed) == 0 }

// Lists reports whether a resource is named.
func (c Choice) Lists(resource schema.GroupResource) bool { return slices.Contains(c.Listed, resource) }

// Barred reports whether a resource may never be copied. Events have no watch cache to send
// bookmarks, and expire many at one revision.
func Barred(resource schema.GroupResource) bool {
	return slices.Contains([]schema.GroupResource{{Resource: "secrets"}, {Resource: "events"}, {Group: "events.k8s.io", Resource: "events"}}, resource)
}
