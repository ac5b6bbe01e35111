package reload

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestValueFollowsItsFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "current")
		// Each version stays in place, as when a certificate tool swaps a link.
		publish := func(content string) {
			version, err := os.CreateTemp(dir, "")
			if err != nil {
				t.Fatal(err)
			}
			_, err = version.WriteString(content)
			if err = errors.Join(err, version.Close(), os.Symlink(version.Name(), path+".new"), os.Rename(path+".new", path)); err != nil {
				t.Fatal(err)
			}
		}
		publish("first")
		watcher := NewWatcher(slog.New(slog.DiscardHandler), prometheus.NewRegistry())
		current, err := Add(watcher, "test", func(files Files) (*string, error) {
			text, err := files.ReadText(path)
			if string(text) == "broken" {
				err = errors.New("broken")
			}
			return new(string(text)), err
		})
		if err != nil {
			t.Fatal(err)
		}
		go watcher.Run(t.Context())
		first := current()
		if time.Sleep(3 * Interval); current() != first {
			t.Error("an unchanged file was rebuilt")
		}
		for _, step := range []struct {
			content, want string
			failing       float64
		}{
			{"second", "second", 0},
			{"broken", "second", 1},
			{"\xef\xbb\xbfmarked", "marked", 0},
			{"\xff\xfew\x00i\x00d\x00e\x00", "wide", 0},
		} {
			synctest.Wait()
			publish(step.content)
			time.Sleep(Interval)
			synctest.Wait()
			if got, failing := *current(), testutil.ToFloat64(watcher.failing); got != step.want || failing != step.failing {
				t.Errorf("after %q: %q, failing %v; want %q, %v", step.content, got, failing, step.want, step.failing)
			}
		}
	})
}
