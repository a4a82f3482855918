package model

import (
	"errors"
	"strconv"
	"strings"
	"time"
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
