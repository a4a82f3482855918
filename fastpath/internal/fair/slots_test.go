package fair

import (
	"testing"
	"time"
)

// Other workers add and evict a service's flows while its victims are compared.
func TestOfOneServicesFlowsAHarmlessOneYieldsFirst(t *testing.T) {
	forged := victim{owner: 1, ownerHeld: 1000, harmless: true}
	drained := victim{owner: 1, ownerHeld: 1001, idle: time.Hour}
	if drained.yieldsBefore(&forged) || !forged.yieldsBefore(&drained) {
		t.Error("the flow that the hash would not find again yields first")
	}
	drained.owner = 2
	if !drained.yieldsBefore(&forged) {
		t.Error("the service that holds less yields first")
	}
}
