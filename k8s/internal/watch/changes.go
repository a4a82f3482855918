package watch

// Changes names what has changed, however often it has.
type Changes struct {
	// Origins has the Services, ElasticIPs and Gateways that have changed, or whose slices, policies or routes have.
	Origins Set
	Nodes   Set
	Pools   bool
	// Peering stands for any BGPPeer, Appliance or KeepalivedInstance.
	Peering bool
	// Attachment stands for any ReferenceGrant or Namespace, which may affect every Gateway.
	Attachment bool
}

// A Set holds names. The zero Set is empty.
type Set map[string]bool

// Add adds one name.
func (s *Set) Add(name string) {
	if *s == nil {
		*s = make(Set)
	}
	(*s)[name] = true
}

// AddAll adds the names of another Set.
func (s *Set) AddAll(other Set) {
	for name := range other {
		s.Add(name)
	}
}

// These say what a change of an object with some key amounts to.
func noteOrigin(c *Changes, origin string) { c.Origins.Add(origin) }
func noteNode(c *Changes, name string)     { c.Nodes.Add(name) }
func notePools(c *Changes, _ string)       { c.Pools = true }
func notePeering(c *Changes, _ string)     { c.Peering = true }
func noteAttachment(c *Changes, _ string)  { c.Attachment = true }

// TakeChanges adds to into what has changed since the last call.
func (c *Cache) TakeChanges(into *Changes) {
	c.mu.Lock()
	taken := c.changes
	c.changes = Changes{}
	c.mu.Unlock()

	into.Origins.AddAll(taken.Origins)
	into.Nodes.AddAll(taken.Nodes)
	into.Pools = into.Pools || taken.Pools
	into.Peering = into.Peering || taken.Peering
	into.Attachment = into.Attachment || taken.Attachment
}
