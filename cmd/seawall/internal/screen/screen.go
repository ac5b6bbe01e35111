// Package screen keeps a full-screen view on a terminal, and leaves the terminal
// as it found it.
package screen

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"
)

const (
	// The alternate screen, without a cursor or line wrapping.
	enter = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leave = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	ctrlC = 3
)

// A Frame lays itself out for a size. Its lines must be safe to print.
type Frame func(width, height int) []string

// Terminal returns the file behind out, if that is a terminal.
func Terminal(out io.Writer) (*os.File, bool) {
	file, ok := out.(*os.File)
	return file, ok && term.IsTerminal(int(file.Fd()))
}

// Size returns a terminal's columns and rows.
func Size(terminal *os.File) (width, height int) {
	width, height, err := term.GetSize(int(terminal.Fd()))
	if err != nil || width == 0 || height == 0 { // as on a serial console
		return 80, 24
	}
	return width, height
}

// Show draws the latest of frames until ctx ends, or q or Ctrl-C is pressed.
func Show(ctx context.Context, keyboard io.Reader, terminal *os.File, frames <-chan Frame) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	if keys, ok := keyboard.(*os.File); ok && term.IsTerminal(int(keys.Fd())) {
		before, err := term.MakeRaw(int(keys.Fd()))
		if err != nil {
			return err
		}
		defer term.Restore(int(keys.Fd()), before) //nolint:errcheck // fails only if the terminal is gone
		go func() {
			awaitQuitKey(keys)
			quit()
		}()
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)

	fmt.Fprint(terminal, enter)
	defer fmt.Fprint(terminal, leave)
	frame := Frame(func(int, int) []string { return nil })
	for {
		select {
		case <-ctx.Done():
			return nil
		case frame = <-frames:
		case <-resized:
		}
		if err := draw(terminal, frame); err != nil {
			return err
		}
	}
}

func awaitQuitKey(keys io.Reader) {
	var key [1]byte
	for key[0] != 'q' && key[0] != 'Q' && key[0] != ctrlC {
		if _, err := keys.Read(key[:]); err != nil {
			return
		}
	}
}

// draw replaces every row in one write, which does not flicker.
func draw(terminal *os.File, frame Frame) error {
	width, height := Size(terminal)
	lines := frame(width, height)
	var update strings.Builder
	for row := range height {
		fmt.Fprintf(&update, "\x1b[%d;1H\x1b[2K", row+1)
		if row < len(lines) {
			update.WriteString(lines[row])
		}
	}
	_, err := terminal.WriteString(update.String())
	return err
}
