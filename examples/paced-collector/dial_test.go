package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTokenFileFollowsRotation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	for _, token := range []string{"first", "second"} {
		if err := os.WriteFile(path, []byte(token+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		header, err := tokenFile(path).GetRequestMetadata(t.Context())
		if err != nil || header["authorization"] != "Bearer "+token {
			t.Errorf("the header is not the file's current content; error: %v", err)
		}
	}
}
