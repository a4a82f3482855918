package gateway

import (
	"fmt"
	"testing"

	gw "sigs.k8s.io/gateway-api/apis/v1"
)

// resolve returns the one backend of a TCPRoute in namespace shop.
func resolve(c cluster, ref string) Backend {
	object := parse[gw.TCPRoute](c.t, "metadata: {namespace: shop}, spec: {rules: [{backendRefs: [{"+ref+"}]}]}")
	return TCP(object).Resolve(c)[0]
}

func TestABackendIsAServiceWithThePort(t *testing.T) {
	for ref, want := range map[string]string{
		"name: db, port: 5432":            "",
		"name: db, port: 53":              "BackendNotFound",
		"name: missing, port: 5432":       "BackendNotFound",
		"name: alias, port: 5432":         "InvalidKind",
		"name: db, port: 5432, kind: Pod": "InvalidKind",
		// Without a grant, the answer must not tell what another namespace has.
		"name: db, namespace: bank, port: 5432":      "RefNotPermitted",
		"name: missing, namespace: bank, port: 5432": "RefNotPermitted",
	} {
		got := resolve(cluster{t: t}, ref)
		if got.Fault.Reason != want || (got.Service != nil) != (want == "") || got.Weight != 1 {
			t.Errorf("%s: got %+v", ref, got)
		}
	}
}

func TestAGrantMustNameBothTheRouteAndTheService(t *testing.T) {
	for _, c := range []struct {
		from, to string
		want     bool
	}{
		{"kind: TCPRoute, namespace: shop", "kind: Service", true},
		{"kind: TCPRoute, namespace: shop", "kind: Service, name: db", true},
		{"kind: TCPRoute, namespace: shop", "kind: Service, name: web", false},
		{"kind: TCPRoute, namespace: shop", "kind: Secret", false},
		{"kind: UDPRoute, namespace: shop", "kind: Service", false},
		{"kind: TCPRoute, namespace: blog", "kind: Service", false},
	} {
		grant := parse[gw.ReferenceGrant](t,
			fmt.Sprintf("spec: {from: [{group: %s, %s}], to: [{%s}]}", gw.GroupName, c.from, c.to))
		got := resolve(cluster{t, []*gw.ReferenceGrant{grant}}, "name: db, namespace: bank, port: 5432")
		if got.Fault.OK() != c.want {
			t.Errorf("from %s to %s: got %+v", c.from, c.to, got.Fault)
		}
	}
}
