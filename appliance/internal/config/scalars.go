package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/ctrl/model"
)

const maxQuoted = 60

// quote makes a user's text safe, and short enough, for a message.
func quote(text string) string {
	if len(text) > maxQuoted {
		return strconv.Quote(text[:maxQuoted]) + "..."
	}
	return strconv.Quote(text)
}

// into returns a reader of a single value. Quotes and the spaces around a value never matter.
func into[T comparable](target *T, parse func(string) (T, error)) func(value) {
	return func(v value) {
		if v.node.Kind != yaml.ScalarNode {
			v.fail("must be a single value, not a list or a mapping; quote it if it starts with [ or {")
			return
		}
		text := strings.TrimSpace(v.node.Value)
		parsed, err := parse(text)
		if err != nil {
			v.fail(quote(text) + " " + err.Error())
			return
		}
		*target = parsed
	}
}

// listInto returns a reader of a list of distinct values.
func listInto[T comparable](target *[]T, parse func(string) (T, error)) func(value) {
	return func(v value) {
		seen := make(map[T]bool)
		v.items(func(item value) {
			var element T
			if into(&element, parse)(item); seen[element] {
				item.fail(fmt.Sprintf("%v is listed twice", element))
			}
			*target, seen[element] = append(*target, element), true
		})
	}
}

func text(s string) (string, error) {
	if strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return "", errors.New("has a character that cannot be printed")
	}
	return s, nil
}

func absolutePath(s string) (string, error) {
	if _, err := text(s); err != nil || !filepath.IsAbs(s) {
		return "", errors.New("is not a path that begins with /")
	}
	return filepath.Clean(s), nil
}

// word leaves it to the model to say which words are right.
func word[T ~string](s string) (T, error) {
	if len(s) > maxQuoted {
		return "", errors.New("is too long")
	}
	return T(strings.ToLower(s)), nil
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(s string) (T, error) {
		if i := slices.IndexFunc(choices, func(choice T) bool { return strings.EqualFold(string(choice), s) }); i >= 0 {
			return choices[i], nil
		}
		return "", fmt.Errorf("is not one of %v", choices)
	}
}

func boolean(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("is not true or false")
}

// integer is decimal, leading zeros or not. It also takes 80.0, as some JSON writers have it.
func integer(s string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSuffix(s, ".0"), 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		return 0, errors.New("is far out of range")
	}
	if err != nil {
		return 0, errors.New("is not a whole number; write only digits")
	}
	return int(n), nil
}

func between(least, most int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := integer(s)
		if err == nil && (n < least || n > most) {
			err = fmt.Errorf("is outside %d-%d", least, most)
		}
		return n, err
	}
}

// positive refuses zero, which might mean "none" as well as "no limit".
func positive[N int | time.Duration](parse func(string) (N, error)) func(string) (N, error) {
	return func(s string) (N, error) {
		n, err := parse(s)
		if err == nil && n <= 0 {
			err = errors.New("must be above 0; for the default, remove the key")
		}
		return n, err
	}
}

func port(s string) (uint16, error) {
	n, err := between(1, math.MaxUint16)(s)
	return uint16(n), err
}

// seconds also takes a bare number, as Kubernetes writes it.
func seconds(s string) (time.Duration, error) {
	if n, err := integer(s); err == nil {
		return time.Duration(n) * time.Second, nil
	}
	return model.ParseDuration(s)
}

var address, subnet = model.ParseAddr, model.ParsePrefix

func mac(s string) ([6]byte, error) {
	parsed, err := net.ParseMAC(s)
	if err != nil || len(parsed) != 6 || [6]byte(parsed) == [6]byte{} {
		return [6]byte{}, errors.New("is not a MAC address such as 02:00:5e:10:00:01")
	}
	return [6]byte(parsed), nil
}

func statusRange(s string) (model.StatusRange, error) {
	return model.ParseStatusRange(strings.TrimSuffix(s, ".0"))
}

func interfaceName(s string) (string, error) {
	if _, err := text(s); err != nil || s == "" || len(s) >= unix.IFNAMSIZ || strings.ContainsAny(s, " /,") {
		return "", errors.New("is not the name of an interface; for several, write interfaces: [eth0, eth1]")
	}
	return s, nil
}

// listenAddress takes a bare port too, and off for none.
func listenAddress(s string) (string, error) {
	if on, err := boolean(s); s == "" || err == nil && !on {
		return "", nil
	}
	if !strings.Contains(s, ":") {
		s = ":" + s
	}
	host, number, _ := net.SplitHostPort(s)
	addr, notAddr := address(host)
	if notAddr == nil {
		host = addr.String()
	}
	n, err := port(number)
	if err != nil || notAddr != nil && host != "" && !strings.EqualFold(host, "localhost") {
		return "", errors.New(`is not an address such as ":9871" or 127.0.0.1:9871, or off`)
	}
	return net.JoinHostPort(strings.ToLower(host), strconv.Itoa(int(n))), nil
}

// server leaves the port zero if there is none.
func server(s string) (netip.AddrPort, error) {
	if both, err := netip.ParseAddrPort(s); err == nil && both.Port() == 0 {
		return both, errors.New("has 0, which is no port; leave that out")
	} else if err == nil {
		return netip.AddrPortFrom(both.Addr().Unmap(), both.Port()), nil
	}
	addr, err := address(s)
	return netip.AddrPortFrom(addr, 0), err
}

func dnsServer(s string) (netip.AddrPort, error) {
	both, err := server(s)
	return netip.AddrPortFrom(both.Addr(), cmp.Or(both.Port(), 53)), err
}
