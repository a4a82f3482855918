package ipam

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAPinIsAnAddressInAnyUsualSpelling(t *testing.T) {
	for text, valid := range map[string]bool{
		"192.0.2.1": true, "[192.0.2.1]": true, "192.0.2.1/32": true, "::ffff:192.0.2.1": true,
		"]192.0.2.1[": false, "[192.0.2.1": false, "192.0.2.0/24": false, "192.0.2.01": false,
	} {
		s := new(corev1.Service)
		s.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
		s.Spec.LoadBalancerIP = " " + text + " "
		r := readRequest(s)
		if got := r.invalid == nil; got != valid {
			t.Errorf("%q: %v", text, r.invalid)
		} else if valid && r.pins[0].String() != "192.0.2.1" {
			t.Errorf("%q pins %v", text, r.pins)
		}
	}
}
