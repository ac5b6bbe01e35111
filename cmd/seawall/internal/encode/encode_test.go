package encode

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"sigs.k8s.io/yaml"

	"seawall.dev/seawall/cmd/seawall/internal/text"
)

func FuzzFaithfulAndSafe(f *testing.F) {
	for _, seed := range []string{
		"", "no", "~", "1e3", "0x10", "12:30", "<<", " a: b #", "2026-01-01T00:00:00Z", "\n a\n", "日本😀",
		"\x00\x1b\x7f\u0085\u009b\u2028\u202e\ufeff\U000e0001", strings.Repeat("long  text ", 30) + "\u202e",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		document, err := json.Marshal(map[string]string{"key": value})
		if err != nil || !utf8.ValidString(value) {
			t.Skip()
		}
		for name, encode := range map[string]func([]byte) (string, error){"JSON": JSON, "JSONLine": JSONLine, "YAML": YAML} {
			encoded, err := encode(document)
			if err != nil || text.Lines(encoded) != encoded {
				t.Fatalf("%s = %q, %v", name, encoded, err)
			}
			asJSON := []byte(encoded)
			if name == "YAML" {
				asJSON, _ = yaml.YAMLToJSON(asJSON)
			}
			var decoded map[string]string
			if err := json.Unmarshal(asJSON, &decoded); err != nil || decoded["key"] != value {
				t.Errorf("%s = %q, which decodes to %q, %v", name, encoded, decoded, err)
			}
		}
	})
}
