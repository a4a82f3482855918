package k8s

import (
	"errors"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	api "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// clients has one for each API group. The generated clientset would bring in all the other groups too.
type clients struct {
	core, discovery, weir, gateway *rest.RESTClient
	authentication, authorization  *rest.RESTClient
}

func newClients(config *rest.Config) (c clients, err error) {
	scheme := runtime.NewScheme()
	http, err := rest.HTTPClientFor(config)
	errs := []error{
		err, corev1.AddToScheme(scheme), discoveryv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), api.Install(scheme),
		authenticationv1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme),
	}
	client := func(path string, group schema.GroupVersion, content string) *rest.RESTClient {
		own := *config
		own.APIPath, own.GroupVersion, own.ContentType, own.QPS, own.UserAgent = path, &group, content, -1, fieldManager
		own.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		client, err := rest.RESTClientForConfigAndClient(&own, http)
		errs = append(errs, err)
		return client
	}
	c.core = client("/api", corev1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	c.discovery = client("/apis", discoveryv1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	c.weir = client("/apis", v1alpha1.GroupVersion, runtime.ContentTypeJSON)
	c.gateway = client("/apis", schema.GroupVersion(api.GroupVersion), runtime.ContentTypeJSON)
	c.authentication = client("/apis", authenticationv1.SchemeGroupVersion, runtime.ContentTypeJSON)
	c.authorization = client("/apis", authorizationv1.SchemeGroupVersion, runtime.ContentTypeJSON)
	return c, errors.Join(errs...)
}
