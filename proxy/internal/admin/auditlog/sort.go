package auditlog

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
)

// A sorter is an external merge sort of records, by their bytes. It holds two batches in memory,
// and writes all but the last to temporary files.
type sorter struct {
	// batchSize is in bytes.
	batchSize int
	// fanIn files of one size are merged into one, so that few are ever open.
	fanIn int

	bySize [][]*spill
	last   [][]byte
}

// A source returns a record that is good until its next call, and io.EOF after the last.
type source func() ([]byte, error)

// fill takes the records that produce adds. That runs beside the sorting, and may be left behind
// in a read when ctx ends.
func (s *sorter) fill(ctx context.Context, produce func(add func(record []byte) error) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	full, done := make(chan [][]byte), make(chan error, 1)
	var batch [][]byte
	go func() {
		size := 0
		done <- produce(func(record []byte) error {
			if batch, size = append(batch, bytes.Clone(record)), size+len(record); size < s.batchSize {
				return nil
			}
			select {
			case full <- batch:
				batch, size = nil, 0
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	for {
		select {
		case records := <-full:
			if err := s.store(ctx, 0, []source{sortedSource(records)}); err != nil {
				return err
			}
		case err := <-done:
			s.last = batch
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// store merges sources into a new file of a size class.
func (s *sorter) store(ctx context.Context, class int, sources []source) error {
	file, err := newSpill(func(add func([]byte) error) error { return merge(ctx, sources, add) })
	if err != nil {
		return err
	}
	if class == len(s.bySize) {
		s.bySize = append(s.bySize, nil)
	}
	if s.bySize[class] = append(s.bySize[class], file); len(s.bySize[class]) < s.fanIn {
		return nil
	}
	files := s.bySize[class]
	s.bySize[class] = nil
	defer closeAll(files)
	return s.store(ctx, class+1, sourcesOf(files))
}

// each passes all records on in order.
func (s *sorter) each(ctx context.Context, take func(record []byte) error) error {
	return merge(ctx, append(sourcesOf(slices.Concat(s.bySize...)), sortedSource(s.last)), take)
}

func (s *sorter) close() { closeAll(slices.Concat(s.bySize...)) }

func sortedSource(records [][]byte) source {
	slices.SortFunc(records, bytes.Compare)
	return func() (record []byte, _ error) {
		if len(records) == 0 {
			return nil, io.EOF
		}
		record, records = records[0], records[1:]
		return record, nil
	}
}

func merge(ctx context.Context, sources []source, take func(record []byte) error) error {
	type head struct {
		record []byte
		next   source
	}
	var heads []head // the least is last
	advance := func(next source) error {
		record, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		i, _ := slices.BinarySearchFunc(heads, record, func(h head, record []byte) int { return bytes.Compare(record, h.record) })
		heads = slices.Insert(heads, i, head{record, next})
		return ctx.Err()
	}
	for _, next := range sources {
		if err := advance(next); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		least := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		if err := take(least.record); err != nil {
			return err
		}
		if err := advance(least.next); err != nil {
			return err
		}
	}
	return nil
}
