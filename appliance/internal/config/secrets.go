package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-lb/weir/ctrl/model"
)

// readSecret is like into, but never quotes the value.
func readSecret(v value) model.Secret {
	secret, err := model.ParseSecret(v.node.Value)
	if v.node.Kind != yaml.ScalarNode || strings.HasPrefix(v.node.Tag, "!") && !strings.HasPrefix(v.node.Tag, "!!") {
		err = errors.New("starts with a symbol that means something in YAML; quote it")
	}
	if err != nil {
		v.fail(err.Error())
	}
	return secret
}

func checkPassword(v value, given map[string]bool, password model.Secret, file string) {
	for key, empty := range map[string]bool{"password": password == "", "passwordFile": file == ""} {
		if _, named := given[key]; named && empty {
			v.report(v.key(key), "is empty; quote a value that starts with a symbol, or remove the key")
		}
	}
	if given["password"] && given["passwordFile"] {
		v.report(v.key("passwordFile"), "cannot stand beside password; keep one")
	}
}

// Place keeps only the BGP peers of the named appliance, and reads the files that hold secrets.
func (f *File) Place(name string) (err error) {
	load := func(secret *model.Secret, key, path string, parse func(string) (model.Secret, error)) {
		if path != "" && err == nil {
			if *secret, err = readSecretFile(path, parse); err != nil {
				err = fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	var peers []model.Peer
	for i, p := range f.Model.Peers {
		if place := f.placements[i]; place.overlaps(placement{nodes: []string{strings.ToLower(name)}}) {
			load(&p.Password, fmt.Sprintf("bgp.peers[%d].passwordFile", i), place.passwordFile, model.ParseSecret)
			peers = append(peers, p)
		}
	}
	f.Model.Peers, f.placements = peers, make([]placement, len(peers))
	for i, path := range f.groupPasswords {
		load(&f.Model.Groups[i].Password, fmt.Sprintf("vrrpInstances[%d].passwordFile", i), path, model.ParseSecret)
	}
	load(&f.Model.FlowSync.Key, "flowSync.keyFile", f.keyFile, model.ParseSyncKey)
	if load(&f.Credentials.Token, "apiTokenFile", f.API.TokenFile, parseToken); err == nil {
		f.Credentials.Certificate, err = f.API.loadCertificate()
	}
	return err
}

func readSecretFile(path string, parse func(string) (model.Secret, error)) (model.Secret, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, 1<<20)) // more than any parser takes
	if err != nil {
		return "", err
	}
	secret, err := parse(model.SecretText(text))
	if err != nil {
		return "", fmt.Errorf("%s %w", path, err)
	}
	return secret, nil
}
