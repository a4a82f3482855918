package config

import (
	"github.com/weir-lb/weir/appliance/internal/keys"
	"github.com/weir-lb/weir/ctrl/model"
)

type synLimit struct {
	model.RateLimit
	enabled bool
}

var rateLimit = keys.Draft(rateLimitKeys, func(s synLimit) model.RateLimit { return s.RateLimit })

// ownRateLimit is nil if it is left out, and points to zero if it is turned off.
var ownRateLimit = keys.Draft(rateLimitKeys, func(s synLimit) *model.RateLimit { return &s.RateLimit })

var rateLimitKeys = keys.Mapping[synLimit]{Name: "rateLimit", Finish: finishRateLimit, Keys: keys.Table[synLimit]{{
	Name: "enabled", Default: "true",
	Meaning: "false turns the limit off. On a VIP, that also exempts it from the appliance's limit.",
	Value:   keys.Field(boolean, func(s *synLimit) *bool { return &s.enabled }),
}, {
	Name:    "perSourcePacketsPerSecond",
	Meaning: "The SYNs that one source may send each second. An IPv6 source is its /64.",
	Value:   keys.Field(integer, func(s *synLimit) *int { return &s.PerSecond }),
}, {
	Name:    "burst",
	Meaning: "The SYNs that one source may send at once.",
	Value:   keys.Field(integer, func(s *synLimit) *int { return &s.Burst }),
}}}

func finishRateLimit(m keys.Fields, s *synLimit) {
	if !s.enabled {
		s.RateLimit = model.RateLimit{}
		return
	}
	m.Require("perSourcePacketsPerSecond")
	m.Require("burst")
	if s.RateLimit == (model.RateLimit{}) {
		m.Report("perSourcePacketsPerSecond", "must be above 0; for no limit, write enabled: false")
	}
}
