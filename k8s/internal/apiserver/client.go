// Package apiserver is an appliance's connection to the API server: its credentials, its REST clients, its rights, and
// the health of the connection. It knows nothing of what the objects mean.
package apiserver

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

const (
	// UserAgent also names the appliance as a field manager.
	UserAgent = "weir"
	// RequestTimeout bounds any request that is not a list or a watch.
	RequestTimeout = 5 * time.Second
)

// A Client has a REST client for each API group. The generated clientset would bring in all the other groups too.
type Client struct {
	Host      string
	Namespace string // of the Secrets

	Core, Discovery, Weir, Gateway *rest.RESTClient
	authentication, authorization  *rest.RESTClient
}

// New reads the credentials, and does not use them yet.
// An empty kubeconfig stands for the pod's account, and an empty namespace for the account's.
func New(kubeconfig, namespace string) (*Client, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil)
	config, err := restConfig(kubeconfig, loaded)
	if err != nil {
		return nil, err
	}
	if namespace == "" {
		namespace, _, err = loaded.Namespace()
		if err != nil {
			return nil, err
		}
	}
	return forConfig(config, namespace)
}

func restConfig(kubeconfig string, loaded clientcmd.ClientConfig) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("kubernetes: %w; outside a pod, set kubernetes.kubeconfig", err)
		}
		return config, nil
	}
	config, err := loaded.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("kubernetes.kubeconfig: %w", err)
	}
	followToken(config, kubeconfig)
	return config, nil
}

// forConfig returns a Client whose groups share one HTTP client.
func forConfig(config *rest.Config, namespace string) (*Client, error) {
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	errs := []error{
		corev1.AddToScheme(scheme),
		discoveryv1.AddToScheme(scheme),
		v1alpha1.AddToScheme(scheme),
		gw.Install(scheme),
		authenticationv1.AddToScheme(scheme),
		authorizationv1.AddToScheme(scheme),
	}
	forGroup := func(path string, group schema.GroupVersion, contentType string) *rest.RESTClient {
		own := *config
		own.APIPath = path
		own.GroupVersion = &group
		own.ContentType = contentType
		own.QPS = -1 // the API server's priority and fairness does the rate limiting
		own.UserAgent = UserAgent
		own.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		c, err := rest.RESTClientForConfigAndClient(&own, shared)
		errs = append(errs, err)
		return c
	}
	c := &Client{
		Host:           config.Host,
		Namespace:      namespace,
		Core:           forGroup("/api", corev1.SchemeGroupVersion, runtime.ContentTypeProtobuf),
		Discovery:      forGroup("/apis", discoveryv1.SchemeGroupVersion, runtime.ContentTypeProtobuf),
		Weir:           forGroup("/apis", v1alpha1.GroupVersion, runtime.ContentTypeJSON),
		Gateway:        forGroup("/apis", schema.GroupVersion(gw.GroupVersion), runtime.ContentTypeJSON),
		authentication: forGroup("/apis", authenticationv1.SchemeGroupVersion, runtime.ContentTypeJSON),
		authorization:  forGroup("/apis", authorizationv1.SchemeGroupVersion, runtime.ContentTypeJSON),
	}
	return c, errors.Join(errs...)
}

// WithoutURL drops the part of a request's error that differs every time.
func WithoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
