package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const maxErrors = 100

// A Note is about one place in the input.
type Note struct {
	File string
	Line int
	Text string
	// Loss says that something is not carried over. Otherwise the note is advice.
	Loss bool
}

func (n Note) Error() string { return fmt.Sprintf("%s:%d: %s", n.File, n.Line, n.Text) }

func sorted(notes []Note) []Note {
	slices.SortFunc(notes, func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Text, b.Text))
	})
	return slices.Compact(notes)
}

func (f *field) newNote(text string, loss bool) Note {
	parts := slices.DeleteFunc([]string{f.String(), f.path, text}, func(s string) bool { return s == "" })
	return Note{File: f.file, Line: f.line, Text: strings.Join(parts, ": "), Loss: loss}
}

// fail reports an error in the input, which stops the import.
func (f *field) fail(problem string) {
	n := f.newNote(problem, true)
	if len(f.errs) < maxErrors && !slices.Contains(f.errs, n) {
		f.errs = append(f.errs, n)
	}
}

// advise tells the user what to do or know, where nothing is lost.
func (f *field) advise(text string) { f.notes = append(f.notes, f.newNote("note: "+text, false)) }

// lose reports that f is not carried over, or not exactly. Nothing within f is reported again.
func (f *field) lose(reason string) {
	f.markRead()
	f.notes = append(f.notes, f.newNote(reason, true))
}

// loseIfSet is lose, unless f says no more than its absence would.
func (f *field) loseIfSet(reason string) {
	if !f.blank() {
		f.lose(reason)
	}
}

// loseUnread reports whatever within f has not been read.
func (f *field) loseUnread() {
	for _, child := range f.children {
		switch {
		case f.read || child.read:
		case child.anyRead():
			child.loseUnread()
		default:
			child.loseIfSet(reasonFor(child))
		}
	}
}

// loseUnused reports the objects that have had no part in the result.
func loseUnused(objects []*object, reason string) {
	for _, o := range objects {
		if !o.used {
			o.spec().loseIfSet(reason)
		}
	}
}

// reportUnconverted reports the fields of o that no converter has read, or o itself if none has taken it.
func (o *object) reportUnconverted() {
	kind := strings.ToLower(o.kind)
	isContext := o.group == "" && slices.Contains([]string{"service", "pod", "namespace"}, kind)
	if o.taken {
		o.spec().loseUnread()
	} else if !isContext {
		o.root.lose(cmp.Or(kindReasons[kind], "Weir imports no such kind"))
	}
}

// printable keeps a name from the input from passing for a line of ours.
func printable(s string) string {
	s = fmt.Sprintf("%.300s", s)
	if strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}
