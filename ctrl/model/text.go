package model

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// ParseStatusRange reads N or N-M. Whether those are statuses is for the validator to say.
func ParseStatusRange(s string) (StatusRange, error) {
	from, to, isRange := strings.Cut(strings.ReplaceAll(s, " ", ""), "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.Atoi(from)
	last, err2 := strconv.Atoi(to)
	if err1 != nil || err2 != nil || first < 1 {
		return StatusRange{}, errors.New("is not a status such as 200, or a range such as 200-299")
	}
	return StatusRange{first, last}, nil
}

// ParseDuration minds neither spaces nor letter case.
func ParseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(s, " ", "")))
	if err != nil {
		return 0, errors.New("is not a duration with a unit, such as 3s or 500ms")
	}
	return d, nil
}

// ParseSecret drops what editors and shells put around a password. Its errors do not quote it.
func ParseSecret(s string) (Secret, error) {
	switch s = strings.TrimSpace(strings.TrimPrefix(s, "\ufeff")); {
	case s == "":
		return "", errors.New("is empty")
	case strings.ContainsFunc(s, unicode.IsControl):
		return "", errors.New("has several lines, or a control character; write one line of UTF-8")
	case len(s) > MaxPassword:
		return "", fmt.Errorf("is longer than TCP MD5 allows, which is %d bytes", MaxPassword)
	}
	return Secret(s), nil
}

// ParsePayload reads text, or bytes in hexadecimal after 0x.
func ParsePayload(s string) (string, error) {
	s = strings.TrimSpace(s)
	digits, isHex := strings.CutPrefix(strings.ToLower(s), "0x")
	if !isHex {
		return s, nil
	}
	bytes, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	if err != nil {
		return "", errors.New("starts with 0x, but is not pairs of hexadecimal digits")
	}
	return string(bytes), nil
}
