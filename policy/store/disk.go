package store

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	// FileName is the store's file in the data directory.
	FileName = "state.db"
	format   = "1"
	lockWait = 200 * time.Millisecond
)

var (
	metaBucket, recordBucket = []byte("meta"), []byte("records")
	formatKey, checksumKey   = []byte("format"), []byte("checksum")

	errNewerFormat = errors.New("a later version of seawall wrote it; run that version")
)

// records maps keys to JSON. In a write, nil deletes.
type records map[string][]byte

// A disk is one bbolt file. bbolt does not checksum data, so a sum over all
// records is kept beside them.
type disk struct{ db *bbolt.DB }

func openDisk(path string) (*disk, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path); err != nil {
			return nil, fmt.Errorf("create %s: %w", path, err)
		}
	}
	var db *bbolt.DB
	err := verify(path)
	if err == nil {
		db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockWait})
	}
	_, unreadable := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return &disk{db}, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("another seawall is using %s; stop it, or give this one its own directory", path)
	case unreadable:
		return nil, err
	case errors.Is(err, errNewerFormat):
		return nil, fmt.Errorf("%s: %w", path, err)
	default:
		return nil, damaged(path, err)
	}
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged, and was left as it is: %w. Restore it from a backup, "+
		"or move it away to start with no policy history and no blocks", path, cause)
}

// create makes the file appear whole, so that an empty one always means damage.
func create(path string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), FileName+".new*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	draft.Close()
	db, err := bbolt.Open(draft.Name(), 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		meta, metaErr := tx.CreateBucket(metaBucket)
		_, recordErr := tx.CreateBucket(recordBucket)
		if err := errors.Join(metaErr, recordErr); err != nil {
			return err
		}
		return errors.Join(meta.Put(formatKey, []byte(format)), meta.Put(checksumKey, new(checksum)[:]))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link cannot replace the file of a seawall that won a race.
	if err := os.Link(draft.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	directory, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer directory.Close()
	return directory.Sync()
}

type checksum [sha256.Size]byte

// toggle adds a record to the sum, or takes it out again.
func (c *checksum) toggle(key string, value []byte) {
	if value != nil {
		digest := sha256.Sum256(append([]byte(key+"\x00"), value...))
		subtle.XORBytes(c[:], c[:], digest[:])
	}
}

// scan yields the records under prefix in order. Values last until tx ends.
func scan(bucket *bbolt.Bucket, prefix string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		cursor := bucket.Cursor()
		key, value := cursor.Seek([]byte(prefix))
		for key != nil && bytes.HasPrefix(key, []byte(prefix)) && yield(string(key), value) {
			key, value = cursor.Next()
		}
	}
}

// A view is the records at one moment.
type view struct{ bucket *bbolt.Bucket }

func (v view) get(key string) []byte { return v.bucket.Get([]byte(key)) }

func (v view) keys(prefix string) (keys []string) {
	for key := range scan(v.bucket, prefix) {
		keys = append(keys, key)
	}
	return keys
}

func (d *disk) read(f func(view) error) error {
	return d.db.View(func(tx *bbolt.Tx) error { return f(view{tx.Bucket(recordBucket)}) })
}

// write applies what each step returns, and returns once all of it is on disk.
// A step sees the work of those before it, and its error undoes them.
func (d *disk) write(steps ...func(view) (records, error)) error {
	return d.db.Update(func(tx *bbolt.Tx) error {
		meta, stored := tx.Bucket(metaBucket), tx.Bucket(recordBucket)
		sum := checksum(meta.Get(checksumKey))
		for _, step := range steps {
			changes, err := step(view{stored})
			for key, value := range changes {
				sum.toggle(key, stored.Get([]byte(key)))
				sum.toggle(key, value)
				if value == nil {
					err = errors.Join(err, stored.Delete([]byte(key)))
				} else {
					err = errors.Join(err, stored.Put([]byte(key), value))
				}
			}
			if err != nil {
				return err
			}
		}
		return meta.Put(checksumKey, sum[:])
	})
}

// seal makes an empty commit. If the last commit's header is damaged, bbolt silently
// falls back to the one before, which then has every change too.
func (d *disk) seal() error { return d.db.Update(func(*bbolt.Tx) error { return nil }) }
