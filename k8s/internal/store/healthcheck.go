package store

import (
	"time"

	"github.com/weir-lb/weir/ctrl/model"
)

type savedProbe struct {
	Type      model.ProbeType `json:"type"`
	Port      uint16          `json:"port,omitempty"`
	Path      string          `json:"path,omitempty"`
	Host      string          `json:"host,omitempty"`
	Status    [2]int          `json:"status,omitzero"`
	Service   string          `json:"service,omitempty"`
	Send      []byte          `json:"send,omitempty"`
	Expect    []byte          `json:"expect,omitempty"`
	Direct    bool            `json:"direct,omitempty"`
	Proxied   bool            `json:"proxied,omitempty"`
	ProxyPort uint16          `json:"proxyPort,omitempty"`
	Implicit  bool            `json:"implicit,omitempty"`
	savedTiming
}

type savedTiming struct {
	Interval         time.Duration `json:"interval"`
	Timeout          time.Duration `json:"timeout"`
	FailThreshold    int           `json:"failThreshold"`
	SuccessThreshold int           `json:"successThreshold"`
}

func encodeHealthCheck(h model.HealthCheck) savedProbe {
	return savedProbe{
		Type:        h.Type,
		Port:        h.Port,
		Path:        h.Path,
		Host:        h.Host,
		Status:      [2]int{h.ExpectStatus.First, h.ExpectStatus.Last},
		Service:     h.Service,
		Send:        []byte(h.Send),
		Expect:      []byte(h.Expect),
		Direct:      h.Direct,
		Proxied:     h.Proxied,
		ProxyPort:   h.ProxyPort,
		Implicit:    h.Implicit,
		savedTiming: savedTiming(h.Timing),
	}
}

func decodeHealthCheck(p savedProbe) model.HealthCheck {
	return model.HealthCheck{
		Type:         p.Type,
		Port:         p.Port,
		Path:         p.Path,
		Host:         p.Host,
		ExpectStatus: model.StatusRange{First: p.Status[0], Last: p.Status[1]},
		Service:      p.Service,
		Send:         string(p.Send),
		Expect:       string(p.Expect),
		Direct:       p.Direct,
		Proxied:      p.Proxied,
		ProxyPort:    p.ProxyPort,
		Implicit:     p.Implicit,
		Timing:       model.Timing(p.savedTiming),
	}
}
