package drain

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
)

var (
	written = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	wholeV4 = netip.MustParseAddrPort("192.0.2.11:0")
	portV6  = netip.MustParseAddrPort("[2001:db8::11]:80")
)

const withTimes = `{"version":1,"appliance":true,"backends":["192.0.2.11"],"orders":[` +
	`{"backend":"192.0.2.11","drained":true,"at":"2026-03-01T11:00:00Z"},` +
	`{"backend":"[2001:db8::11]:80","drained":false,"at":"2026-03-01T11:30:00Z"}]}`

var withTimesState = State{appliance: true, backends: model.Drains{
	{Backend: wholeV4, Drained: true, At: written.Add(-time.Hour)},
	{Backend: portV6, Drained: false, At: written.Add(-30 * time.Minute)},
}}

// store returns a state folder whose file has the text, and was written at the time written.
func store(t *testing.T, text string) string {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, fileName)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(path, written, written); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestEachStoredFormIsReadWhole(t *testing.T) {
	for text, want := range map[string]State{
		`{"version":1,"appliance":false}`: {},
		`{"version":1,"appliance":true}`:  {appliance: true},
		`{"version":1,"backends":["192.0.2.11","[2001:db8::11]:80"]}`: {backends: model.Drains{
			{Backend: wholeV4, Drained: true, At: written},
			{Backend: portV6, Drained: true, At: written},
		}},
		withTimes: withTimesState,
	} {
		got, err := Load(store(t, text))
		if err != nil || got.appliance != want.appliance || !got.backends.Equal(want.backends) {
			t.Errorf("%s:\ngot  %v, %v\nwant %v", text, got, err, want)
		}
	}
}

func TestADamagedOrLaterFileIsRefused(t *testing.T) {
	for _, text := range []string{`{"version":1,"backends":["web"]}`, `{"version":2}`, `{"version":1,"appli`, ``} {
		if _, err := Load(store(t, text)); !strings.Contains(fmt.Sprint(err), "is damaged, or from a later Weir") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestTheStoredFormatStaysAsItIs(t *testing.T) {
	dir := t.TempDir()
	if err := withTimesState.write(dir); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(filepath.Join(dir, fileName)); string(got) != withTimes {
		t.Errorf("got  %s, %v\nwant %s", got, err, withTimes)
	}
}
