package synckey

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	ct "github.com/weir-lb/weir/k8s/internal/controller/controllertest"
)

func TestTheKeyIsValidAndChangesOnlyWhenItsSecretIsDeleted(t *testing.T) {
	c := ct.New()
	ref := v1alpha1.FlowSyncKey()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "weir-system", Name: ref.Name}}
	create := func() string {
		if err := Create(t.Context(), c.Client(), secret.Namespace); err != nil {
			t.Fatal(err)
		}
		return ct.Latest(c, secret).StringData[ref.Key]
	}
	first := create()
	if _, err := model.ParseSyncKey(first); err != nil {
		t.Fatal(err)
	}
	if again := create(); again != first {
		t.Fatal("the key has changed")
	}
	c.Delete(secret)
	if next := create(); next == first {
		t.Fatal("the key is the same")
	}
}
