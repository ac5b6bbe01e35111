package storm

import (
	"strings"
	"time"
)

// An Owner is the controller of a storm's pods, or else one such pod. It never changes.
type Owner struct {
	Kind, Namespace, Name string
	// Images are those of its pods that storm. OtherImages are those that only its other pods have.
	Images, OtherImages []string
	// Since is when the first of the pods that storm was created.
	Since time.Time
}

// ImagesInWords says which of its images storm.
func (o *Owner) ImagesInWords() string {
	words := "They run " + strings.Join(o.Images, ", ") + "."
	if len(o.OtherImages) > 0 {
		words += " The pods that run " + strings.Join(o.OtherImages, ", ") + " do not."
	}
	return words
}
