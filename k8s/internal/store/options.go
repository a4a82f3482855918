package store

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
)

// fixedFields are the fields of model.VIP that have a place of their own in the format.
//
// Any other field is saved among a VIP's options, under its Go name and as encoding/json writes it. So a new option
// needs no code here. Once a release has written it, its name and type are part of the format.
var fixedFields = []string{
	"Key", "Mode", "Algorithm", "MaxConnections", "RefusedShare", "Timeouts", "HealthCheck", "RateLimit", "Group",
	"Origin", "Affinity", "SourceRanges", "Route", "Backends", "FlowPolicy", "Egress", "VRRPGroup",
}

// optionFields holds the other fields' indexes, by their names.
var optionFields = func() map[string]int {
	fields := make(map[string]int)
	for field := range reflect.TypeFor[model.VIP]().Fields() {
		if !slices.Contains(fixedFields, field.Name) {
			fields[field.Name] = field.Index[0]
		}
	}
	return fields
}()

// savedOptions is a VIP of which only the optionFields are read and written.
type savedOptions struct{ vip model.VIP }

// set returns the options that are not zero, by their names.
func (o savedOptions) set() map[string]any {
	set := make(map[string]any)
	for name, i := range optionFields {
		if field := reflect.ValueOf(o.vip).Field(i); !field.IsZero() {
			set[name] = field.Interface()
		}
	}
	return set
}

func (o savedOptions) IsZero() bool { return len(o.set()) == 0 }

func (o savedOptions) MarshalJSON() ([]byte, error) { return json.Marshal(o.set()) }

// An unknownOptionError has the name of an option that only a later version can have written.
type unknownOptionError string

func (e unknownOptionError) Error() string {
	return fmt.Sprintf("has the option %.60q, from a later Weir", string(e))
}

// UnmarshalJSON refuses an option that it does not know, since the VIP must not be served without it.
func (o *savedOptions) UnmarshalJSON(text []byte) error {
	var set map[string]json.RawMessage
	if err := json.Unmarshal(text, &set); err != nil {
		return err
	}
	for name, value := range set {
		i, known := optionFields[name]
		if !known {
			return unknownOptionError(name)
		}
		field := reflect.ValueOf(&o.vip).Elem().Field(i)
		if err := json.Unmarshal(value, field.Addr().Interface()); err != nil {
			return err
		}
	}
	return nil
}
