package main

import (
	"errors"
	"io"
	"log/slog"

	"github.com/spf13/cobra"
)

// errLogged stands for an error that is in the log already.
var errLogged = errors.New("see the log")

func logFormatFlag(cmd *cobra.Command) *string {
	return choiceFlag(cmd, "log-format", "", "text", jsonFormat)
}

func newLogger(w io.Writer, format string) *slog.Logger {
	if format == jsonFormat {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return slog.New(slog.NewTextHandler(w, nil))
}
