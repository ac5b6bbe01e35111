package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"go.etcd.io/bbolt"
)

// verify reads the whole file with no means to change it.
func verify(path string) (err error) {
	// bbolt maps the file, and follows what it finds there.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its pages cannot be read (%v)", cause)
		}
	}()
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return errors.New("it is empty")
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: lockWait})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return fmt.Errorf("it has %d of its %d bytes", info.Size(), tx.Size())
		}
		if err := verifyRecords(tx); err != nil {
			return err
		}
		if err := verifyPageLengths(tx); err != nil {
			return err
		}
		var first error
		for problem := range tx.Check() {
			first = cmp.Or(first, problem)
		}
		return first
	})
}

// verifyPageLengths comes before bbolt's check, which cannot be stopped, and takes
// hours over a page that claims to be billions of pages long.
func verifyPageLengths(tx *bbolt.Tx) error {
	const metaPages = 2
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := metaPages; id < pages; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type != "free" {
			id += page.OverflowCount
		}
		if id >= pages {
			return fmt.Errorf("its page %d runs past its end", page.ID)
		}
	}
	return nil
}

func verifyRecords(tx *bbolt.Tx) error {
	meta, stored := tx.Bucket(metaBucket), tx.Bucket(recordBucket)
	if meta == nil || meta.Get(formatKey) == nil {
		return errors.New("it has no format version")
	}
	if found := meta.Get(formatKey); string(found) != format {
		return fmt.Errorf("it has format %.20q, not %q: %w", found, format, errNewerFormat)
	}
	if stored == nil {
		return errors.New("its records are missing")
	}
	var sum checksum
	for key, value := range scan(stored, "") {
		sum.toggle(key, value)
	}
	if !bytes.Equal(sum[:], meta.Get(checksumKey)) {
		return errors.New("its checksum is wrong")
	}
	return nil
}
