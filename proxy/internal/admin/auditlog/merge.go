package auditlog

import (
	"context"
	"fmt"
	"slices"
)

// batchSize is how many events pass between goroutines at once.
const batchSize = 256

// A feed is one file, decoded beside the others.
type feed struct {
	batches chan []event
	batch   []event
	// These may be read once batches is closed.
	gaps   []string
	events int
	err    error
}

func startFeed(ctx context.Context, file File) *feed {
	f := &feed{batches: make(chan []event, 1)}
	go func() {
		defer close(f.batches)
		var batch []event
		flush := func() error {
			select {
			case f.batches <- batch:
				batch = make([]event, 0, batchSize)
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		f.gaps, f.err = decode(file, func(e *event) error {
			if batch, f.events = append(batch, *e), f.events+1; len(batch) == batchSize {
				return flush()
			}
			return nil
		})
		if f.err != nil {
			f.err = fmt.Errorf("%s: %w", file.Name, f.err)
		} else if len(batch) > 0 {
			f.err = flush()
		}
	}()
	return f
}

// fill reports whether there is an event to take.
func (f *feed) fill(ctx context.Context) (bool, error) {
	if len(f.batch) > 0 {
		return true, nil
	}
	select {
	case batch, open := <-f.batches:
		if f.batch = batch; !open {
			return false, f.err
		}
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// merge passes on the events of all files in the order of their writing, so that the files may be
// rotations of one log, or the logs of several apiservers, in any order.
func merge(ctx context.Context, files []File, each func(*event)) (gaps []string, _ error) {
	var all, open []*feed // open is sorted by the next event
	enter := func(f *feed) error {
		more, err := f.fill(ctx)
		if more {
			i, _ := slices.BinarySearchFunc(open, f, func(a, b *feed) int { return a.batch[0].written.Compare(b.batch[0].written) })
			open = slices.Insert(open, i, f)
		}
		return err
	}
	for _, file := range files {
		all = append(all, startFeed(ctx, file))
		if err := enter(all[len(all)-1]); err != nil {
			return nil, err
		}
	}
	for len(open) > 0 {
		f := open[0]
		each(&f.batch[0])
		f.batch, open = f.batch[1:], slices.Delete(open, 0, 1)
		if err := enter(f); err != nil {
			return nil, err
		}
	}
	for _, f := range all {
		gaps = append(gaps, f.gaps...)
	}
	if !slices.ContainsFunc(all, func(f *feed) bool { return f.events > 0 }) {
		return nil, errNoEvent
	}
	return gaps, nil
}
