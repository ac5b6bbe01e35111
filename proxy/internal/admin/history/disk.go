package history

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// Format 1 is a directory of files, each named after its first record. A record is a History
// message of one minute, with its length before it, in a gzip member of its own. A file is
// never added to after a restart or a failure, so a record that was torn is its last.
const (
	nameLayout, nameSuffix = "2006-01-02T150405.000000000Z", ".v1.pb.gz"
	maxRecordSize          = 16 << 20

	// Kept is how far back history goes.
	Kept = 7 * 24 * time.Hour
	// A file takes an hour, or this part of the size for all, so that little goes at once.
	fileTime, filesAtLeast = time.Hour, 16
	// spareBytes are left on the disk, so that a block can still be stored.
	spareBytes = 64 << 20
)

// A disk is written by one goroutine, and may be read by any.
type disk struct {
	dir     string
	maxSize int64

	current     string
	began       time.Time
	currentSize int64
}

type file struct {
	path  string
	began time.Time
	size  int64
}

// files returns them oldest first, and leaves out whatever else is there.
func (d *disk) files() (files []file, _ error) {
	entries, err := os.ReadDir(d.dir)
	for _, entry := range entries {
		name, ours := strings.CutSuffix(entry.Name(), nameSuffix)
		began, nameErr := time.Parse(nameLayout, name)
		if info, err := entry.Info(); ours && nameErr == nil && err == nil {
			files = append(files, file{filepath.Join(d.dir, entry.Name()), began, info.Size()})
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return files, err
}

func sizeOf(files []file) (total int64) {
	for _, f := range files {
		total += f.size
	}
	return total
}

func (d *disk) write(record *policyv1.History) error {
	var member bytes.Buffer
	packer := gzip.NewWriter(&member)
	if _, err := protodelim.MarshalTo(packer, record); errors.Join(err, packer.Close()) != nil {
		return fmt.Errorf("encode a minute: %w", err)
	}
	from, size := record.From.AsTime(), int64(member.Len())
	if d.current == "" || from.Sub(d.began).Abs() >= fileTime || d.currentSize >= d.maxSize/filesAtLeast {
		d.current, d.began, d.currentSize = filepath.Join(d.dir, from.Format(nameLayout)+nameSuffix), from, 0
	}
	err := d.makeRoom(size, from)
	if err == nil {
		err = appendTo(d.current, member.Bytes())
	}
	if d.currentSize += size; err != nil {
		d.current = ""
	}
	return err
}

func (d *disk) makeRoom(needed int64, now time.Time) error {
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	files, err := d.files()
	total := needed + sizeOf(files)
	for ; len(files) > 0 && err == nil && (total > d.maxSize || now.Sub(files[0].began) > Kept+fileTime); files = files[1:] {
		total, err = total-files[0].size, os.Remove(files[0].path)
	}
	var space syscall.Statfs_t
	if err := errors.Join(err, syscall.Statfs(d.dir, &space)); err != nil {
		return err
	}
	if free := space.Bavail * uint64(space.Bsize); free < spareBytes {
		return fmt.Errorf("%s has only %d MiB free, and the last %d are left for blocks and policies", d.dir, free>>20, spareBytes>>20)
	}
	return nil
}

func appendTo(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}

// read passes on the records that reach past a moment, in order, and tells miss what it cannot read.
func (d *disk) read(ctx context.Context, since time.Time, each func(*policyv1.History), miss func(string)) error {
	files, err := d.files()
	if err != nil {
		miss("Earlier minutes cannot be read: " + err.Error())
	}
	if len(files) > 0 && files[0].began.After(since) && sizeOf(files) > d.maxSize-2*d.maxSize/filesAtLeast {
		miss(fmt.Sprintf("--history-max-size had no room for what came before %s.", files[0].began.Format(time.RFC3339)))
	}
	for _, f := range files {
		if ctx.Err() != nil {
			break
		}
		if since.Sub(f.began) > fileTime+time.Minute {
			continue
		}
		err := readFile(f.path, func(record *policyv1.History) {
			if record.GetUntil().AsTime().After(since) {
				each(record)
			}
		})
		// A short file is being written or was cut by a crash. A missing one was just deleted for its age.
		if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, fs.ErrNotExist) {
			miss(fmt.Sprintf("Up to an hour from %s on cannot be read: %v", f.began.Format(time.RFC3339), err))
		}
	}
	return ctx.Err()
}

// readFile passes on a record only once its member's checksum has held.
func readFile(path string, each func(*policyv1.History)) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	packed, member := bufio.NewReader(f), new(gzip.Reader)
	for {
		if err := member.Reset(packed); err == io.EOF { //nolint:errorlint // it is returned bare
			return nil
		} else if err != nil {
			return err
		}
		member.Multistream(false)
		encoded, err := io.ReadAll(io.LimitReader(member, maxRecordSize))
		record := new(policyv1.History)
		if err == nil {
			err = protodelim.UnmarshalOptions{MaxSize: maxRecordSize}.UnmarshalFrom(bytes.NewReader(encoded), record)
		}
		if err != nil {
			return err
		}
		each(record)
	}
}
