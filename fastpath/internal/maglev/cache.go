package maglev

import (
	"encoding/binary"
	"runtime"
	"sync"
	"weak"
)

// A Cache lets equal sets of backends share one Table for as long as any of
// them uses it. Its zero value is ready.
type Cache struct {
	tables sync.Map // description to weak.Pointer[Table]
}

// Get is New, without the work and the memory if an equal table is in use.
func (c *Cache) Get(backends []Backend, size int) *Table {
	Sort(backends)
	description := binary.AppendUvarint(nil, uint64(size))
	for _, b := range backends {
		description = append(b.Addr.AppendTo(description), ' ')
		description = binary.AppendUvarint(description, uint64(b.Weight))
	}
	key := string(description)

	if known, ok := c.tables.Load(key); ok {
		if t := known.(weak.Pointer[Table]).Value(); t != nil {
			return t
		}
	}
	t := New(backends, size)
	pointer := weak.Make(t)
	c.tables.Store(key, pointer)
	runtime.AddCleanup(t, func(key string) { c.tables.CompareAndDelete(key, pointer) }, key)
	return t
}
