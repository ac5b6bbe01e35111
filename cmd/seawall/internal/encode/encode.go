// Package encode lays out JSON as JSON or YAML. Control and bidirectional
// characters become escapes, which decode to the same values and are safe to
// print.
package encode

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"

	"seawall.dev/seawall/cmd/seawall/internal/text"
)

// JSON indents document.
func JSON(document []byte) (string, error) {
	var indented bytes.Buffer
	err := json.Indent(&indented, document, "", "  ")
	return escapeHidden(indented.String(), jsonEscape) + "\n", err
}

// JSONLine puts document on one line.
func JSONLine(document []byte) (string, error) {
	var compact bytes.Buffer
	err := json.Compact(&compact, document)
	return escapeHidden(compact.String(), jsonEscape) + "\n", err
}

// YAML converts document, and keeps the order of its fields.
func YAML(document []byte) (string, error) { return toYAML(document, func(*yaml.Node) {}) }

// CompactYAML puts each list of plain values on one line, as people write a policy.
func CompactYAML(document []byte) (string, error) { return toYAML(document, foldLists) }

func foldLists(node *yaml.Node) {
	if node.Kind == yaml.SequenceNode && !slices.ContainsFunc(node.Content, func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode }) {
		node.Style = yaml.FlowStyle
	}
	for _, child := range node.Content {
		foldLists(child)
	}
}

func toYAML(document []byte, restyle func(*yaml.Node)) (string, error) {
	var root yaml.Node
	// JSON is YAML, once the characters that only JSON allows raw are escaped.
	if err := yaml.Unmarshal([]byte(escapeHidden(string(document), yamlEscape)), &root); err != nil {
		return "", err
	}
	if err := useBlockStyle(&root); err != nil {
		return "", err
	}
	restyle(&root)
	var converted strings.Builder
	encoder := yaml.NewEncoder(&converted)
	encoder.SetIndent(2)
	if err := encoder.Encode(&root); err != nil {
		return "", err
	}
	err := encoder.Close()
	return escapeHidden(converted.String(), yamlEscape), err
}

// useBlockStyle leaves in double quotes the strings that need escapes.
func useBlockStyle(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		node.Style = 0
	} else if node.Tag == "!!str" && node.Value != "<<" && !strings.ContainsFunc(node.Value, text.IsHidden) {
		return node.Encode(node.Value) // quotes only where needed, as for "no"
	}
	for _, child := range node.Content {
		if err := useBlockStyle(child); err != nil {
			return err
		}
	}
	return nil
}

func escapeHidden(document string, escape func(rune) string) string {
	var safe strings.Builder
	for _, r := range document {
		if r != '\n' && text.IsHidden(r) {
			safe.WriteString(escape(r))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func jsonEscape(r rune) (escaped string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		escaped += fmt.Sprintf(`\u%04x`, unit)
	}
	return escaped
}

func yamlEscape(r rune) string {
	if r > 0xffff {
		return fmt.Sprintf(`\U%08x`, r)
	}
	return fmt.Sprintf(`\u%04x`, r)
}
