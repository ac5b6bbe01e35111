// Package credential turns secrets into values that are safe to keep.
package credential

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"strings"
	"time"
	"unsafe"
)

// A Digest stands for a secret or a question. It is keyed for the life of the
// process, so it cannot be used to test guesses, nor aimed at a table's slot.
type Digest [sha256.Size]byte

var key = rand.Text()

// Sum digests a purpose and its fields. Fields are length-prefixed, so no two
// lists share a digest.
func Sum(purpose string, fields ...string) Digest {
	hash := sha256.New()
	var scratch [64]byte
	head := append(binary.AppendUvarint(append(scratch[:0], key...), uint64(len(purpose))), purpose...)
	for _, field := range fields {
		hash.Write(binary.AppendUvarint(head, uint64(len(field))))
		hash.Write(unsafe.Slice(unsafe.StringData(field), len(field))) // only read, so a token is never copied
		head = head[:0]
	}
	hash.Write(head)
	return Digest(hash.Sum(scratch[:0]))
}

// OfToken digests a bearer token.
func OfToken(token string) Digest { return Sum("token", token) }

type claims struct {
	Expiry  json.Number `json:"exp"`
	Subject string      `json:"sub"`
}

// claimsOf returns what it can read of a JWT.
func claimsOf(token string) (c claims) {
	if parts := strings.SplitN(token, ".", 4); len(parts) == 3 {
		if payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "=")); err == nil {
			_ = json.Unmarshal(payload, &c) // a claim of the wrong type leaves the others
		}
	}
	return c
}

// TokenSubject returns whose a JWT claims to be, if it does. The claim is
// unverified, so it may only have that token refused.
func TokenSubject(token string) string { return claimsOf(token).Subject }

// TokenExpiry returns the expiry that a JWT claims, or zero. The claim is
// unverified, so it may only shorten a lifetime.
func TokenExpiry(token string) time.Time {
	seconds, err := claimsOf(token).Expiry.Float64()
	if err != nil {
		return time.Time{}
	}
	const farFuture = 1 << 40
	return time.Unix(int64(min(max(seconds, 0), farFuture)), 0)
}

// Lapsed reports whether an expiry, zero for none, has been reached.
func Lapsed(expires, now time.Time) bool {
	return !expires.IsZero() && !now.Before(expires)
}
