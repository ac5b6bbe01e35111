package main

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

func newLogger(out io.Writer, format, level string) (*slog.Logger, error) {
	// Nothing below debug is offered: there client-go logs bodies, tokens included.
	threshold, ok := map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
	}[level]
	if !ok {
		return nil, fmt.Errorf("--log-level is %q, but must be debug, info, warn or error", level)
	}
	options := &slog.HandlerOptions{Level: threshold}
	switch format {
	case "json":
		return slog.New(slog.NewJSONHandler(out, options)), nil
	case "text":
		return slog.New(slog.NewTextHandler(out, options)), nil
	default:
		return nil, fmt.Errorf("--log-format is %q, but must be json or text", format)
	}
}

// silenceGlobalKlog stops the request parser from logging whole queries, which
// any unauthenticated client can send and which may hold a token. Seawall's own clients log
// through their context.
func silenceGlobalKlog() { klog.SetLogger(logr.Discard()) }
