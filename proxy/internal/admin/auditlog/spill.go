package auditlog

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/klauspost/compress/s2"
)

const spillBlockSize = 64 << 10

// A spill is a temporary file of records. It has no name, so it goes with the process however that
// ends. A URI or a user's extras may hold a token, so it is encrypted with a key that is never stored.
type spill struct {
	file *os.File
	key  cipher.Block
}

// newSpill returns one with the records that produce adds.
func newSpill(produce func(add func(record []byte) error) error) (_ *spill, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot sort the log in %s, which TMPDIR sets: %w", os.TempDir(), err)
		}
	}()
	s, secret := new(spill), make([]byte, aes.BlockSize)
	_, _ = rand.Read(secret) // it never fails
	if s.key, err = aes.NewCipher(secret); err != nil {
		return nil, err
	}
	if s.file, err = os.CreateTemp("", "seawall-replay-"); err != nil {
		return nil, err
	}
	if err = os.Remove(s.file.Name()); err == nil {
		err = s.write(produce)
	}
	if err != nil {
		s.file.Close()
		return nil, err
	}
	return s, nil
}

// keystream needs no nonce, since each key encrypts one file once.
func (s *spill) keystream() cipher.Stream { return cipher.NewCTR(s.key, make([]byte, aes.BlockSize)) }

func (s *spill) write(produce func(add func(record []byte) error) error) error {
	out := s2.NewWriter(cipher.StreamWriter{S: s.keystream(), W: s.file}, s2.WriterBlockSize(spillBlockSize), s2.WriterConcurrency(1))
	var framed []byte
	err := produce(func(record []byte) error {
		framed = append(binary.AppendUvarint(framed[:0], uint64(len(record))), record...)
		_, err := out.Write(framed)
		return err
	})
	if err != nil {
		return err
	}
	return out.Close()
}

func (s *spill) source() source {
	in := s2.NewReader(cipher.StreamReader{S: s.keystream(), R: io.NewSectionReader(s.file, 0, math.MaxInt64)}, s2.ReaderMaxBlockSize(spillBlockSize))
	var record []byte
	return func() ([]byte, error) {
		size, err := binary.ReadUvarint(in)
		if err != nil {
			return nil, err
		}
		record = slices.Grow(record[:0], int(size))[:size]
		_, err = io.ReadFull(in, record)
		return record, err
	}
}

func sourcesOf(files []*spill) (sources []source) {
	for _, s := range files {
		sources = append(sources, s.source())
	}
	return sources
}

func closeAll(files []*spill) {
	for _, s := range files {
		s.file.Close()
	}
}
