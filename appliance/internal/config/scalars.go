package config

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weir-lb/weir/appliance/internal/keys"
	"github.com/weir-lb/weir/ctrl/model"
)

var (
	text    = keys.Scalar(keys.AnyScalar, parseText)
	boolean = keys.Scalar(keys.Boolean, parseBoolean)
	// inverted is for a key whose field says the opposite.
	inverted = keys.Draft(boolean, func(on bool) bool { return !on })
	integer  = keys.Scalar(keys.Integer, parseInteger)
	duration = keys.Scalar(keys.String, model.ParseDuration)
	seconds  = keys.Scalar(keys.Quantity, parseSeconds)
)

func parseText(s string) (string, error) {
	if !printable(s) {
		return "", errors.New("has a character that cannot be printed")
	}
	return s, nil
}

func printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) })
}

var fileName = keys.Scalar(keys.AnyScalar, func(s string) (string, error) {
	if s == "" {
		return "", errors.New("is empty; name a file, or leave the key out")
	}
	return parseText(s)
})

var absolutePath = keys.Scalar(keys.String, func(s string) (string, error) {
	if !printable(s) || !filepath.IsAbs(s) {
		return "", errors.New("is not a path that begins with /")
	}
	return filepath.Clean(s), nil
})

// word takes any word, because the model's validator says which are right. The choices are only for the schema.
func word[W ~string](choices ...W) keys.Type[W] {
	return keys.Scalar(keys.Choice(choices...), func(s string) (W, error) {
		if len(s) > keys.MaxQuoted {
			return "", errors.New("is too long")
		}
		return W(strings.ToLower(s)), nil
	})
}

// oneOf takes one of the choices, in any letter case.
func oneOf[W ~string](choices ...W) keys.Type[W] {
	return keys.Scalar(keys.Choice(choices...), func(s string) (W, error) {
		for _, choice := range choices {
			if strings.EqualFold(string(choice), s) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("is not one of %v", choices)
	})
}

func parseBoolean(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("is not true or false")
}

// parseInteger reads a decimal number, even after leading zeros. It also takes 80.0, as some JSON writers have it.
func parseInteger(s string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSuffix(s, ".0"), 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		return 0, errors.New("is far out of range")
	}
	if err != nil {
		return 0, errors.New("is not a whole number; write only digits")
	}
	return int(n), nil
}

var unsigned = keys.Scalar(keys.Integer, func(s string) (uint32, error) {
	n, err := strconv.ParseUint(strings.TrimSuffix(s, ".0"), 10, 32)
	if err != nil {
		return 0, errors.New("is not a whole number up to 4294967295")
	}
	return uint32(n), nil
})

// between is for a range that the model's validator cannot check: the value is not in the model, or the model reads
// zero as a key that is left out.
func between(least, most int) keys.Type[int] {
	return keys.Scalar(keys.Range(least, most), func(s string) (int, error) { return parseBetween(s, least, most) })
}

func parseBetween(s string, least, most int) (int, error) {
	n, err := parseInteger(s)
	if err == nil && (n < least || n > most) {
		return 0, fmt.Errorf("is outside %d-%d", least, most)
	}
	return n, err
}

var port = keys.Scalar(keys.Range(1, math.MaxUint16), parsePort)

func parsePort(s string) (uint16, error) {
	n, err := parseBetween(s, 1, math.MaxUint16)
	return uint16(n), err
}

// positive refuses zero, which might mean "none" as well as "no limit".
func positive[N int | time.Duration](form keys.Schema, parse func(string) (N, error)) keys.Type[N] {
	return keys.Scalar(form, func(s string) (N, error) {
		n, err := parse(s)
		if err == nil && n <= 0 {
			return 0, errors.New("must be above 0; for the default, remove the key")
		}
		return n, err
	})
}

// parseSeconds reads a duration or, as Kubernetes writes it, a bare number of seconds.
func parseSeconds(s string) (time.Duration, error) {
	if n, err := parseInteger(s); err == nil {
		return time.Duration(n) * time.Second, nil
	}
	return model.ParseDuration(s)
}
