package k8s

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/weir-lb/weir/ctrl/model"
)

// The types in this file are a stored format, and so do not follow the model's.
// Whatever a release has written, every later one must read. It holds no secret.
const (
	savedName    = "cluster.json"
	firstVersion = 1
	// This adds guards, elastic addresses and routes that are never announced. It is written only if there are any, since
	// an earlier release must not serve the rest without them, and can otherwise still read it.
	savedVersion = 2
)

type savedModel struct {
	Version  int            `json:"version"`
	Saved    time.Time      `json:"saved"`
	Routes   []savedRoute   `json:"routes,omitempty"`
	Peers    []savedPeer    `json:"peers,omitempty"`
	Drained  bool           `json:"drained,omitempty"`
	Failover savedFailover  `json:"failover,omitzero"`
	Services []savedService `json:"services,omitempty"`
}

type savedRoute struct {
	Prefix netip.Prefix `json:"prefix"`
	Via    netip.Addr   `json:"via"`
}

func save(dir string, s *snapshot) error {
	peers, secrets := encodePeering(s.peering)
	m := savedModel{Version: firstVersion, Saved: s.time.UTC(), Peers: peers, Drained: s.peering.drained, Failover: encodeFailover(s.peering.failover)}
	for _, r := range s.routes {
		m.Routes = append(m.Routes, savedRoute(r))
	}
	for _, service := range s.services {
		if slices.ContainsFunc(service.VIPs, func(v model.VIP) bool { return v.FlowPolicy != nil || v.IsElastic() || v.Route.Never }) {
			m.Version = savedVersion
		}
		m.Services = append(m.Services, encodeService(service))
	}
	slices.SortFunc(m.Services, func(a, b savedService) int { return cmp.Compare(a.Name, b.Name) })
	return errors.Join(write(dir, secretsName, secrets), write(dir, savedName, m))
}

type savedFile interface{ savedModel | savedSecrets }

func write[F savedFile](dir, name string, content F) error {
	file, err := renameio.NewPendingFile(filepath.Join(dir, name), renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := json.NewEncoder(file).Encode(content); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// read returns nil if there is no such file.
func read[F savedFile](dir, name string) (*F, error) {
	path := filepath.Join(dir, name)
	leftovers, _ := fs.Glob(os.DirFS(dir), "."+name+"*") // of a process that was killed while saving
	for _, leftover := range leftovers {
		_ = os.Remove(filepath.Join(dir, leftover))
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	var (
		header  struct{ Version int }
		content F
	)
	switch err := json.Unmarshal(text, &header); {
	case header.Version > savedVersion:
		return nil, fmt.Errorf("%s has version %d, from a later Weir; this one reads %d", path, header.Version, savedVersion)
	case err == nil && header.Version < firstVersion:
		return nil, fmt.Errorf("%s is damaged: it has no version", path)
	case err != nil || json.Unmarshal(text, &content) != nil:
		return nil, fmt.Errorf("%s is damaged", path) // the decoder would quote it
	}
	return &content, nil
}

// load returns nil if nothing was saved. If only the passwords are lost, it returns the rest, and an error.
func load(dir string) (*snapshot, error) {
	m, err := read[savedModel](dir, savedName)
	if m == nil {
		return nil, err
	}
	secrets, err := read[savedSecrets](dir, secretsName)
	s := &snapshot{time: m.Saved, peering: decodePeering(*m, *cmp.Or(secrets, new(savedSecrets)))}
	for _, r := range m.Routes {
		s.routes = append(s.routes, model.Route(r))
	}
	problems := model.Change{Routes: &s.routes, FlowSync: &model.FlowSync{Peers: m.Failover.SyncPeers}}.Validate()
	for _, saved := range m.Services {
		if slices.ContainsFunc(saved.VIPs, func(v savedVIP) bool { return v.Guard != "" && saved.Guards[v.Guard] == nil }) {
			return nil, fmt.Errorf("%s is damaged: a guard is missing", filepath.Join(dir, savedName))
		}
		one := decodeService(saved)
		s.services, problems = append(s.services, one), append(problems, model.Change{VIPs: one.VIPs}.Validate()...)
	}
	if len(problems) > 0 {
		return nil, fmt.Errorf("%s is damaged: %w", filepath.Join(dir, savedName), problems[0])
	}
	return s, err
}
