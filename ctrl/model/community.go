package model

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A Community is a standard one (RFC 1997), which has no Function, or a large one (RFC 8092).
type Community struct {
	Large                bool
	ASN, Function, Value uint32
}

// The well-known communities to which Weir gives a meaning of its own.
var (
	GracefulShutdown = Community{ASN: 65535, Value: 0}
	Blackhole        = Community{ASN: 65535, Value: 666}
)

var wellKnown = map[string]Community{
	"graceful-shutdown":   GracefulShutdown,
	"blackhole":           Blackhole,
	"no-export":           {ASN: 65535, Value: 65281},
	"no-advertise":        {ASN: 65535, Value: 65282},
	"no-export-subconfed": {ASN: 65535, Value: 65283},
	"no-peer":             {ASN: 65535, Value: 65284},
}

// ParseCommunity also takes the spellings of routers' manuals: NO_EXPORT, (65001, 7) and large:1:2:3.
func ParseCommunity(s string) (Community, error) {
	s = strings.NewReplacer(" ", "", "_", "-", ",", ":", "(", "", ")", "").Replace(strings.ToLower(s))
	if c, ok := wellKnown[s]; ok {
		return c, nil
	}
	parts := strings.Split(strings.TrimPrefix(s, "large:"), ":")
	c := Community{Large: len(parts) == 3}
	size := 16
	fields := []*uint32{&c.ASN, &c.Value}
	if c.Large {
		size = 32
		fields = []*uint32{&c.ASN, &c.Function, &c.Value}
	}
	if len(parts) != len(fields) {
		return Community{}, errors.New("is not a community such as 65001:7, 65001:1:7 or no-export")
	}
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, size)
		if err != nil {
			return Community{}, errors.New("is not a community: " +
				"two numbers up to 65535, as in 65001:7, or three up to 4294967295")
		}
		*fields[i] = uint32(n)
	}
	return c, nil
}

func (c Community) String() string {
	for name, known := range wellKnown {
		if c == known {
			return name
		}
	}
	if c.Large {
		return fmt.Sprintf("%d:%d:%d", c.ASN, c.Function, c.Value)
	}
	return fmt.Sprintf("%d:%d", c.ASN, c.Value)
}

// MarshalText is String.
func (c Community) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText is ParseCommunity.
func (c *Community) UnmarshalText(text []byte) (err error) {
	*c, err = ParseCommunity(string(text))
	return err
}

// Compare puts standard communities before large ones.
func (c Community) Compare(other Community) int {
	switch {
	case c.Large && !other.Large:
		return +1
	case !c.Large && other.Large:
		return -1
	}
	return cmp.Or(
		cmp.Compare(c.ASN, other.ASN),
		cmp.Compare(c.Function, other.Function),
		cmp.Compare(c.Value, other.Value))
}
