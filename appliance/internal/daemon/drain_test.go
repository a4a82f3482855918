package daemon

import (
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
		if drained, err := loadDrain(dir); [2]bool{drained.Appliance, err != nil} != want {
			t.Errorf("%s: got %v and %v", text, drained, err)
		}
	}
}
