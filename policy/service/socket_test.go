package service

import (
	"os"
	"strings"
	"testing"
)

func TestOnlyTheOwnerAndRootAreAdministrators(t *testing.T) {
	for uid, want := range map[int]bool{0: true, os.Geteuid(): true, os.Geteuid() + 1: false} {
		if _, err := (localAccount{uid: uid}).administrator(); (err == nil) != want {
			t.Errorf("uid %d: %v", uid, err)
		}
	}
}

func TestAPathTooLongForASocketIsNamed(t *testing.T) {
	if _, err := ListenSocket("/" + strings.Repeat("d", 120)); err == nil || !strings.Contains(err.Error(), "shorter directory") {
		t.Errorf("got %v", err)
	}
}
