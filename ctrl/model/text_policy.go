package model

import (
	"errors"
	"math"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

var quantity = regexp.MustCompile(`^(?i)(\d*\.?\d+)(?:([kmgt]i?)(bits?|bits?/s|bps|b|b/s)?)?$`)

var scales = map[string]float64{
	"": 1e6, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
}

// ParseBits reads megabits, or a quantity such as 1G or 500kbit/s.
func ParseBits(s string) (int64, error) {
	parts := quantity.FindStringSubmatch(strings.Join(strings.Fields(s), ""))
	if parts == nil {
		return 0, errors.New("is not a number of megabits such as 100 or 0.5, " +
			"or a quantity of bits such as 500k, 100M or 1G")
	}
	number, scale, unit := parts[1], parts[2], parts[3]
	saysBits := strings.HasPrefix(strings.ToLower(unit), "bit")
	if unit == "b" || strings.HasPrefix(unit, "B") && !saysBits {
		return 0, errors.New("could mean bytes; write it in bits, as in 100M")
	}
	n, _ := strconv.ParseFloat(number, 64) // one that is too large is infinite
	n *= scales[strings.ToLower(scale)]
	if n == 0 {
		return 0, errors.New("must be above 0; for no limit, remove the key")
	}
	return int64(min(math.Ceil(n), 1<<62)), nil
}

var protocolNames = map[string]IPProtocol{
	"any": 0, "all": 0, "icmp": 1, "icmpv6": 1, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "sctp": 132,
}

// ParseIPProtocol reads a name or a number.
func ParseIPProtocol(s string) (IPProtocol, error) {
	s = strings.ToLower(strings.TrimSpace(s))
	if p, named := protocolNames[s]; named {
		return p, nil
	}
	n, err := strconv.ParseUint(s, 10, 8)
	if err != nil || n == 0 {
		return 0, errors.New("is not tcp, udp, icmp, sctp, gre, esp, any, or a number from 1 to 255")
	}
	return IPProtocol(n), nil
}

// ParseAction reads allow as true, and drop as false.
func ParseAction(s string) (bool, error) {
	action := strings.ToLower(strings.TrimSpace(s))
	if action != "allow" && action != "drop" {
		return false, errors.New("is not allow or drop")
	}
	return action == "allow", nil
}

// ParsePortRange reads N or N-M.
func ParsePortRange(s string) (PortRange, error) {
	from, to, isRange := strings.Cut(s, "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.ParseUint(strings.TrimSuffix(strings.TrimSpace(from), ".0"), 10, 16)
	last, err2 := strconv.ParseUint(strings.TrimSuffix(strings.TrimSpace(to), ".0"), 10, 16)
	if err1 != nil || err2 != nil || first == 0 || last < first {
		return PortRange{}, errors.New("is not a rising range of ports within 1-65535, such as 30000-30100, or one port")
	}
	return PortRange{uint16(first), uint16(last)}, nil
}

var hostNames = idna.New(idna.MapForLookup(), idna.VerifyDNSLength(true))

// ParseName returns a DNS name in lower-case ASCII, without a final dot.
func ParseName(s string) (string, error) {
	s = strings.TrimSuffix(strings.TrimSpace(s), ".")
	if _, err := netip.ParseAddr(s); err == nil {
		return "", errors.New("is an address; list it under sources or destinations")
	}
	if strings.Contains(s, "*") {
		return "", errors.New("has a wildcard, which cannot be looked up; list each name")
	}
	name, err := hostNames.ToASCII(s)
	switch {
	case err != nil || !utf8.ValidString(s) || strings.HasSuffix(s, "."):
		return "", errors.New("is not a DNS name such as api.example.org")
	case name != s: // wide digits and dots have only now become plain ones
		return ParseName(name)
	}
	return name, nil
}
