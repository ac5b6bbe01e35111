// Package rulename names the rules that commands write.
package rulename

import (
	"cmp"
	"fmt"
	"strings"
)

// Taken counts the uses of each name.
type Taken map[string]int

// Next returns a valid name that is made of the words, and has not been returned before.
func (taken Taken) Next(words ...string) string {
	plain := strings.FieldsFunc(strings.ToLower(strings.Join(words, " ")), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	base := cmp.Or(strings.Join(plain, "-"), "rule")
	base = strings.TrimRight(base[:min(len(base), 56)], "-")
	name := base
	for taken[name] > 0 {
		taken[base]++
		name = fmt.Sprint(base, "-", taken[base])
	}
	taken[name] = 1
	return name
}
