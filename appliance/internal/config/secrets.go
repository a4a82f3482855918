package config

import (
	"cmp"
	"fmt"
	"os"

	"github.com/weir-lb/weir/appliance/internal/keys"
	"github.com/weir-lb/weir/ctrl/model"
)

var password = keys.Secret(model.ParseSecret)

// checkPassword checks a mapping's keys password and passwordFile.
func checkPassword(m keys.Fields, secret model.Secret, file string) {
	const empty = "is empty; quote a value that starts with a symbol, or remove the key"
	if m.Written("password") && secret == "" {
		m.Report("password", empty)
	}
	if m.Written("passwordFile") && file == "" {
		m.Report("passwordFile", empty)
	}
	if m.Has("password") && m.Has("passwordFile") {
		m.Report("passwordFile", "cannot stand beside password; keep one")
	}
}

// LoadFor reads a file as one appliance uses it: with that appliance's name, only its own BGP peers, and the secrets of
// the files that the file names. Unless name is empty, it overrides the file's, which overrides the host name.
func LoadFor(path, name string) (*File, error) {
	f, err := Load(path)
	if err != nil {
		return nil, err
	}
	hostname, _ := os.Hostname() // a machine without one has no name to show
	f.Name = cmp.Or(name, f.Name, hostname)
	f.Cluster.Name = f.Name
	if err := checkName(f.Name); err != nil && f.Kubernetes.Enabled {
		return nil, fmt.Errorf("name: %w", err)
	}
	if err := f.specialise(f.Name); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// specialise keeps only the BGP peers of the named appliance, and reads the secrets that the appliance needs.
func (f *File) specialise(name string) error {
	f.Model.Peers = nil
	for i, p := range f.bgp.peers {
		if !p.isOn(name) {
			continue
		}
		if err := loadSecret(&p.Password, p.passwordFile, model.ParseSecret); err != nil {
			return fmt.Errorf("bgp.peers[%d].passwordFile: %w", i, err)
		}
		f.Model.Peers = append(f.Model.Peers, p.Peer)
	}
	for i, g := range f.groups {
		if err := loadSecret(&f.Model.Groups[i].Password, g.passwordFile, model.ParseSecret); err != nil {
			return fmt.Errorf("vrrpInstances[%d].passwordFile: %w", i, err)
		}
	}
	if err := loadSecret(&f.Model.FlowSync.Key, f.flowSync.keyFile, model.ParseSyncKey); err != nil {
		return fmt.Errorf("flowSync.keyFile: %w", err)
	}
	return f.Credentials.load(f.API)
}

// maxSecretFile is more than any parser takes, so a file that is cut off there is still refused.
const maxSecretFile = 1 << 20

// loadSecret leaves the target alone if path is empty.
func loadSecret(target *model.Secret, path string, parse func(string) (model.Secret, error)) error {
	if path == "" {
		return nil
	}
	content, err := readAtMost(path, maxSecretFile)
	if err != nil {
		return err
	}
	*target, err = parse(model.SecretText(content))
	if err != nil {
		return fmt.Errorf("%s %w", path, err)
	}
	return nil
}
