package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	yamltree "go.yaml.in/yaml/v3"
)

// write returns p as one document, with the comments of those that it was made of.
// Where those would change its meaning or make it too large, it does without.
func write(p *Policy, parts []Source) (string, error) {
	plain, err := json.Marshal(p)
	if err != nil {
		return "", err
	}
	document := commented(plain, parts)
	if again, err := Decode(document); err == nil {
		if meaning, _ := json.Marshal(again); bytes.Equal(meaning, plain) {
			return string(document), nil
		}
	}
	if _, err := Decode(plain); err != nil {
		return "", fmt.Errorf("the documents cannot be written as one: %w", err)
	}
	return string(plain), nil
}

// commented returns nil if it fails.
func commented(plain []byte, parts []Source) []byte {
	var root yamltree.Node
	if yamltree.Unmarshal(plain, &root) != nil {
		return nil
	}
	whole, joined := root.Content[0], outline{}
	useBlockStyle(whole)
	for _, part := range parts {
		var document yamltree.Node
		if yamltree.Unmarshal(part.Text, &document) != nil {
			return nil
		}
		// What heads a document goes with its first rule, or else to the top.
		top := document.Content[0]
		heading, place := lines(document.HeadComment, top.HeadComment, top.Content[0].HeadComment), whole.Content[0]
		top.Content[0].HeadComment = ""
		if _, rules := joined.entry(top, "rules"); rules != nil && len(rules.Content) > 0 {
			place = rules.Content[0]
		}
		place.HeadComment = lines(heading, place.HeadComment)
		root.FootComment = lines(root.FootComment, top.FootComment, document.FootComment)
		joined.annotateChildren(whole, top)
	}
	var text bytes.Buffer
	encoder := yamltree.NewEncoder(&text)
	encoder.SetIndent(2)
	if encoder.Encode(&root) != nil || encoder.Close() != nil {
		return nil
	}
	return text.Bytes()
}

func useBlockStyle(node *yamltree.Node) {
	if node.Kind != yamltree.ScalarNode {
		node.Style = 0
	} else if node.Tag == "!!str" {
		_ = node.Encode(node.Value) // quotes only where needed; on failure they stay
	}
	for _, child := range node.Content {
		useBlockStyle(child)
	}
}

// An outline has, for each collection, where its entries are by name.
type outline map[*yamltree.Node]map[string]int

// entry finds a mapping's key and value, or a list's item and nil.
func (o outline) entry(collection *yamltree.Node, name string) (first, value *yamltree.Node) {
	if o[collection] == nil {
		o[collection] = map[string]int{}
		for i := 0; i < len(collection.Content); i += entrySize(collection) {
			o[collection][nameOf(collection.Content[i])] = i
		}
	}
	i, found := o[collection][name]
	switch {
	case !found:
		return nil, nil
	case collection.Kind == yamltree.MappingNode:
		return collection.Content[i], collection.Content[i+1]
	default:
		return collection.Content[i], nil
	}
}

func entrySize(collection *yamltree.Node) int {
	if collection.Kind == yamltree.MappingNode {
		return 2
	}
	return 1
}

// nameOf tells an entry from its neighbors: by its field "name", or else by its text.
func nameOf(node *yamltree.Node) string {
	var texts []string
	for i := 0; i < len(node.Content); i += entrySize(node) {
		switch {
		case node.Kind != yamltree.MappingNode:
			texts = append(texts, node.Content[i].Value)
		case node.Content[i].Value == "name":
			return node.Content[i+1].Value
		default:
			texts = append(texts, node.Content[i].Value+nameOf(node.Content[i+1]))
		}
	}
	slices.Sort(texts)
	return node.Value + strings.Join(texts, ",")
}

func (o outline) annotateChildren(to, from *yamltree.Node) {
	for i := 0; i < len(from.Content) && to.Kind == from.Kind; i += entrySize(from) {
		first, value := o.entry(to, nameOf(from.Content[i]))
		if first != nil {
			o.annotate(first, from.Content[i])
		}
		if value != nil {
			o.annotate(value, from.Content[i+1])
		}
	}
}

func (o outline) annotate(to, from *yamltree.Node) {
	to.HeadComment, to.FootComment = lines(to.HeadComment, from.HeadComment), lines(to.FootComment, from.FootComment)
	to.LineComment = strings.TrimSpace(to.LineComment + " " + from.LineComment)
	if to.Kind == from.Kind && len(to.Content) == len(from.Content) {
		to.Style |= from.Style & yamltree.FlowStyle
	}
	o.annotateChildren(to, from)
}

func lines(comments ...string) string {
	return strings.Join(slices.DeleteFunc(comments, func(comment string) bool { return comment == "" }), "\n")
}
