package policy

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	yamltree "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// A Source is text with one or more documents, such as a file's.
type Source struct {
	// Name is for errors. It may be empty.
	Name string
	Text []byte
}

func (s Source) nameIn(err error) error {
	if err == nil || s.Name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", s.Name, err)
}

var errTooLarge = fmt.Errorf("the policy is larger than %d bytes", MaxSize)

// Join makes one policy of all documents, with their rules in order. It also
// returns that as one document in UTF-8, which is what [Decode] reads. A lone
// document keeps its text.
func Join(sources ...Source) (_ *Policy, document string, _ error) {
	var documents []Source
	var text []byte
	size := 0
	for _, source := range sources {
		size += len(source.Text)
		if size > MaxSize {
			return nil, "", source.nameIn(errTooLarge)
		}
		var err error
		if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), source.Text); err != nil {
			return nil, "", source.nameIn(err)
		}
		found, err := documentsOf(Source{source.Name, text})
		if err != nil {
			return nil, "", err
		}
		documents = append(documents, found...)
	}
	switch len(documents) {
	case 0:
		return nil, "", errEmpty
	case 1:
		text = withoutSurrogates(text)
		p, err := Decode(text)
		return p, string(text), sources[0].nameIn(err)
	}
	joined, err := merge(documents)
	if err != nil {
		return nil, "", err
	}
	document, err = write(joined, documents)
	return joined, document, err
}

// documentsOf leaves out those that have only comments, and numbers the rest if
// there are several.
func documentsOf(source Source) (documents []Source, _ error) {
	chunks := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(source.Text)))
	for {
		chunk, err := chunks.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, source.nameIn(err)
		}
		for _, text := range jsonValuesOf(chunk) {
			blank, err := isBlank(text)
			if err != nil && len(documents) > 0 {
				source.Name = numbered(source.Name, len(documents))
			}
			if err != nil {
				return nil, source.nameIn(err)
			}
			if !blank {
				documents = append(documents, Source{source.Name, text})
			}
		}
	}
	if len(documents) == 0 {
		return nil, source.nameIn(errEmpty)
	}
	if len(documents) > 1 {
		for i := range documents {
			documents[i].Name = numbered(source.Name, i)
		}
	}
	return documents, nil
}

func numbered(source string, index int) string {
	if source == "" {
		return fmt.Sprintf("document %d", index+1)
	}
	return fmt.Sprintf("%s, document %d", source, index+1)
}

// jsonValuesOf splits JSON values that follow one another. Other text stays whole.
func jsonValuesOf(text []byte) (values [][]byte) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF):
			return values
		case err != nil:
			return [][]byte{text}
		}
		values = append(values, withoutSurrogates(value))
	}
}

var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\.`)

// withoutSurrogates spells out what JSON escapes as a pair, as Python does an emoji. YAML has
// no such escape. Other text stays as it is.
func withoutSurrogates(text []byte) []byte {
	if !json.Valid(text) {
		return text
	}
	return jsonEscape.ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		if len(escape) == len(`\n`) || json.Unmarshal([]byte(`"`+string(escape)+`"`), &character) != nil {
			return escape
		}
		return []byte(character)
	})
}

// isBlank fails if more follows the document, which a parser would drop in silence.
func isBlank(text []byte) (bool, error) {
	decoder := yamltree.NewDecoder(bytes.NewReader(text))
	for blank := true; ; {
		var document yamltree.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return blank, nil
		case err != nil:
			return false, err
		case document.Content[0].Tag == "!!null":
		case !blank:
			return false, fmt.Errorf("line %d: another document starts here; put --- before it, and end lines with a line feed", document.Line)
		default:
			blank = false
		}
	}
}
