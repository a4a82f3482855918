package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestAStoredDrainIsReadOrRefused(t *testing.T) {
	dir := t.TempDir()
	for text, want := range map[string][2]bool{
		`{"version":1,"appliance":true}`:                                               {true, false},
		`{"version":1,"appliance":false}`:                                              {false, false},
		`{"version":1,"appliance":true,"backends":["192.0.2.11","[2001:db8::11]:80"]}`: {true, false},
		`{"version":1,"backends":["web"]}`:                                             {false, true},
		`{"version":2,"appliance":false}`:                                              {false, true},
		`{"version":1,"appli`:                                                          {false, true},
	} {
		_ = os.WriteFile(filepath.Join(dir, drainName), []byte(text), 0o600)
		if drained, err := loadDrain(dir); [2]bool{drained.appliance, err != nil} != want {
			t.Errorf("%s: got %v and %v", text, drained, err)
		}
	}
}

func TestDrainsWithoutTimesAreKeptWholeThroughASave(t *testing.T) {
	dir := t.TempDir()
	_ = os.WriteFile(filepath.Join(dir, drainName), []byte(`{"version":1,"backends":["192.0.2.11","[2001:db8::11]:80"]}`), 0o600)
	first, err := loadDrain(dir)
	if err != nil || saveDrain(dir, first) != nil {
		t.Fatal("cannot load and save", err)
	}
	second, _ := loadDrain(dir)
	if got := fmt.Sprint(drainedBackends(second.backends)); got != "[192.0.2.11 [2001:db8::11]:80]" || !second.backends.Equal(first.backends) {
		t.Errorf("%v became %v", first, second)
	}
}
